"""The command that shows a failure again."""

from __future__ import annotations

import re
import shlex
from itertools import takewhile

from pipelines.results.model import COLLECTION_FAILURE, WHOLE_JOB, Fault, JobResult, junit_id

_GITHUB_JOB = re.compile(r"/actions/runs/(\d+)/job/(\d+)$")
_PYTHON = re.compile(r'\.py(?::\d|", line)|^E {3}|^(?:\w+(?:Error|Exception)\b|assert )', re.M)
_GOOGLETEST = re.compile(r"\.(?:cc|cpp|cxx|cu):\d+\n")


def reproduce(job: JobResult, test: str, fault: Fault) -> str:
    if job.record:
        pin = ["--onnx", job.record.pin] if job.record.pin else []
        if job.record.dependency != "onnx":
            pin = ["--dependency", job.record.dependency, "--to", *pin[1:]] if pin else []
        whole = test == WHOLE_JOB or fault.message == COLLECTION_FAILURE
        only = [] if whole else ["--only", junit_id(test)]
        return shlex.join(["bot", "test", *pin, "--job", job.record.name, *only])
    group, _, name = test.partition("::")
    if name and _GOOGLETEST.search(fault.message):
        return shlex.join(["ctest", "-R", f"{group}.{name}"])
    if name and any(map(_PYTHON.search, (fault.message, fault.text, f"{group}:1"))):
        target = _pytest_target(group, name, fault)
        if not target[-1].startswith(("-", "@")):  # pytest would take it for options
            return shlex.join(["python", "-m", "pytest", *target])
    if on_github := _GITHUB_JOB.search(fault.url or job.url or ""):
        return f"gh run rerun --job {on_github[2]}"
    return ""


def _pytest_target(classname: str, name: str, fault: Fault) -> list[str]:
    if fault.message == COLLECTION_FAILURE:
        return [f"{classname}.{name}".strip(".").replace(".", "/") + ".py"]
    if classname.endswith(".py"):
        return [f"{classname}::{name}"]
    names = classname.split(".")
    module = list(takewhile(lambda part: part and not part[0].isupper(), names))
    if not module:
        return ["-k", name]
    return ["::".join(["/".join(module) + ".py", *names[len(module) :], name])]
