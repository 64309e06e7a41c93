import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.config import Config, parse_config
from pipelines.errors import UserError

CLEAN = '[dependency.onnx]\nfiles = ["é/req.txt"]\n\n[job.unit]\nrun = """\na\nb"""\n'


@pytest.mark.parametrize(
    "saved", [CLEAN.replace("\n", "\r\n"), "\ufeff" + CLEAN, CLEAN.replace(" = ", "\t=  ")]
)
def test_it_reads_the_same_however_it_was_saved(saved):
    assert parse_config(saved.encode()) == parse_config(CLEAN.encode())


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b'[jobs.unit]\nrun = "x"', "Did you mean job?"),
        (b'[job.unit]\nRun = "x"', "Did you mean run?"),
        (b"[job.unit]", "job.unit.run is missing"),
        (b'[job.unit]\nrun = "x"\nrunner = "gpu"', "must be 'linux' or 'cuda'"),
        (b'[job.unit]\nrun = "x"\nshards = 0', "at least 1"),
        (b'[job.unit]\nrun = "x"\ndependency = "nope"', "no [dependency.nope]"),
        (b'[job."../up"]\nrun = "x"', "needs a name"),
        (b'[dependency.onnx]\nfiles = "a"', "a list in square brackets"),
        (b'[dependency.ONNX]\ntrack = "main"', "[dependency.onnx]"),
        (b"version = 2", "must be 1"),
        (b"[job", "not valid TOML"),
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
        (b"#" * (2 << 20), "larger than 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_named(content, said):
    with pytest.raises(UserError) as error:
        parse_config(content)
    assert said in str(error.value)


LINES = st.sampled_from(
    ["[job.a]", "[job]", "[dependency.onnx]", "[triage]", "[[job]]"]
) | st.builds(
    "{} = {}".format,
    st.sampled_from(["run", "files", "job", "shards", "runner", "links", "cooldown_days"]),
    st.sampled_from(['"x"', "1", "-1", "nan", "true", "[1]", "{a = 1}", '["a"]', "2020-01-01"]),
)


@given(st.lists(LINES, max_size=5))
def test_any_toml_gives_settings_or_a_message(lines):
    try:
        assert isinstance(parse_config("\n".join(lines).encode()), Config)
    except UserError as error:
        assert ".github/bot.toml" in str(error)
