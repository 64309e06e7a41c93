import textwrap

import pytest

from pipelines.results.logs import explain_log

STAMP = "2027-01-02T03:04:05.1234567Z "


def on_actions(output, status=1):
    """A job's log around one step's output, with a script and a teardown that mention errors."""
    lines = [
        "##[group]Run ./check.sh",
        "\x1b[36;1m./check.sh || echo 'a.c:1:1: error: echoed'\x1b[0m",
        "shell: /usr/bin/bash -e {0}",
        "env:",
        "  HINT: Segmentation fault",
        "##[endgroup]",
        *output.rstrip("\n").split("\n"),
        *([f"##[error]Process completed with exit code {status}."] if status else []),
        "Post job cleanup.",
        "fatal: No url found for submodule path 'x' in .gitmodules",
        "Cleaning up orphan processes",
    ]
    return "\ufeff" + "".join(f"{STAMP}{line}\n" for line in lines)


@pytest.fixture(scope="session")
def explain(tmp_path_factory):
    """Explains a text: as it is, or as the output of a step that ended with `status`."""
    path = tmp_path_factory.mktemp("logs") / "job.log"

    def run(text, status=None, **options):
        if isinstance(text, str):
            text = textwrap.dedent(text).lstrip("\n")
            text = (text if status is None else on_actions(text, status)).encode()
        path.write_bytes(text)
        return explain_log(path, **options)

    return run
