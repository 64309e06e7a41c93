import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.render import changelog
from bot.upstream.compare import compare
from bot.upstream.spec import diff_specs, spec_of_files
from pipelines.errors import UserError
from pipelines.revision import Revision
from tests.support.cli import run_bot
from tests.support.repos import Repo
from tests.support.upstream import schema

EDITS = {
    "Clip-11": schema(),
    "Inverse-11": schema(),
    "Inverse-12": schema(),
    "ai.onnx.ml.Binarizer-1": schema(),
    "Clip-6": schema("Reworded."),
    "Div-7": schema(types=["float", "int8"]),
    "Resize-10": None,
}
EDITED_SPEC = {
    "opset": [10, 12],
    "ir_version": [5, 10],
    "added": ["Inverse-11", "ai.onnx.ml::Binarizer-1"],
    "new_version": ["Clip-11", "Inverse-12"],
    "edited": ["Clip-6", "Div-7"],
    "removed": ["Resize-10"],
    "altered": {"Div-7": ["T loses double", "T gains int8"]},
    "prose_only": ["Clip-6"],
    "unreleased": [],
}


def subjects(commits):
    return [commit.subject for commit in commits]


def test_the_command_works_outside_a_repository(onnx, tmp_path):
    sha = onnx.change_spec("Édit (#12)", EDITS, opset=12, ir_version=10)
    found = run_bot(
        "changes", onnx.first, "main", "--upstream", "onnx", "--json", cwd=tmp_path
    ).json
    assert [(c["sha"], c["subject"], c["author"]) for c in found["commits"]] == [
        (sha, "Édit (#12)", "Test")
    ]
    assert found["spec"] == EDITED_SPEC
    assert found["impact"] == []
    refused = run_bot("changes", "nope", "main", "--upstream", "onnx", cwd=tmp_path, status=2)
    assert "has no commit, branch, tag or version 'nope'" in refused.stderr


def test_the_command_reads_upstream_from_the_submodule(onnx, tmp_path):
    sha = onnx.commit("Drop mapping", {"onnx/mapping.py": None})
    project = Repo.create(tmp_path / "project", {"src/io.py": "\n\nfrom onnx import mapping\n"})
    project.pin_submodule("third_party/onnx", onnx.url, onnx.first)
    printed = run_bot("-C", project.path / "src", "changes", onnx.first, "main").stdout
    assert f"onnx.mapping was removed ({sha[:8]}); you use it at src/io.py:3" in printed


def test_two_wheels_stand_in_for_an_unreachable_upstream(onnx, reader, index, tmp_path):
    onnx.release("1.0.0", index)
    onnx.change_spec("Edit", EDITS, opset=12, ir_version=10)
    onnx.release("1.1.0", index)
    onnx.git("tag", "-d", "v1.1.0")
    reasons = {
        onnx.url: "upstream has no tag for 1.1.0",
        (tmp_path / "gone").as_uri(): "upstream could not be reached",
    }
    for url, reason in reasons.items():
        changes = compare(reader(url), Revision("release", "1.0.0"), Revision("release", "1.1.0"))
        assert changes.spec.to_json() == EDITED_SPEC
        assert f"The commit list is unavailable: {reason}." in changelog.markdown(changes)


def test_a_wheel_that_cannot_be_read_is_said_to_be_so(reader, index):
    for version in ("1.0.0", "1.1.0"):
        index.add("onnx", version, {"onnx/__init__.py": "raise ImportError('no protobuf')"})
    changes = compare(reader(), Revision("release", "1.0.0"), Revision("release", "1.1.0"))
    assert "operator changes are unavailable" in changelog.plain(changes)
    assert "no protobuf" in changes.spec_unavailable


def test_between_releases_that_are_not_on_main(onnx, changes_of):
    base = onnx.commit("Shared")
    fixes = {"onnx/a.py": "a = 1\n", "onnx/b.py": "b = 1\n"}
    picks = [("Cherry-pick fixes\n\n#101 and #102", fixes), ("Hotfix", {"onnx/c.py": ""})]
    onnx.release("1.1.0", picks=picks)
    onnx.commit("Fix a (#101)", {"onnx/a.py": "a = 2\n"})
    onnx.commit("Fix b (#102)", {"onnx/b.py": "b = 2\n"})
    onnx.commit("Feature (#103)", {"onnx/d.py": ""})
    onnx.release("1.2.0")
    changes = changes_of("1.1", "1.2")
    assert [(c.subject, c.paths, c.backported) for c in changes.steps()] == [
        ("Fix a (#101)", ["onnx/a.py"], True),
        ("Fix b (#102)", ["onnx/b.py"], True),
        ("Feature (#103)", ["onnx/d.py"], False),
        ("Set the version to 1.2.0", ["VERSION_NUMBER"], False),
    ]
    assert subjects(changes.only_in_old) == ["Set the version to 1.1.0", "Hotfix"]
    assert (changes.merge_base, changes.backwards, changes.rewritten) == (base, False, False)
    assert changes_of("1.2", "1.1").backwards


def test_backwards_and_empty_ranges(onnx, changes_of):
    onnx.change_spec("Add", {"Inverse-10": schema()})
    changes = changes_of("main", onnx.first)
    assert (changes.backwards, changes.commits, subjects(changes.only_in_old)) == (
        True,
        [],
        ["Add"],
    )
    assert changes.spec.to_json()["removed"] == ["Inverse-10"]
    assert "They are the same commit." in changelog.plain(changes_of("main", "main"))


def test_rewritten_history(onnx, reader, changes_of):
    lost = onnx.commit("Lost", {"onnx/a.py": ""})
    onnx.git("reset", "-q", "--hard", onnx.first)
    onnx.commit("Instead", {"onnx/b.py": ""})
    changes = changes_of(lost)
    assert (changes.rewritten, subjects(changes.only_in_old)) == (True, ["Lost"])
    gone = compare(reader(), Revision("commit", commit="1" * 40), reader().resolve("main"))
    assert "history was rewritten" in changelog.plain(gone)
    assert gone.commits_unavailable == "upstream has no commit 1111111111"


def test_a_shallow_upstream_is_refused_rather_than_misread(onnx, reader, tmp_path):
    onnx.release("1.1.0")
    onnx.commit("Next")
    onnx.git("clone", "-q", "--bare", "--depth=1", "--no-single-branch", onnx.url, tmp_path / "cut")
    for url in (str(tmp_path / "cut"), (tmp_path / "cut").as_uri()):
        upstream = reader(url)
        with pytest.raises(UserError, match="shallow"):
            compare(upstream, upstream.resolve("1.1.0"), upstream.resolve("main"))


def test_steps_follow_first_parents_through_a_merge(onnx, changes_of):
    onnx.git("switch", "-q", "-c", "side")
    onnx.commit("Side", {"onnx/side.py": ""})
    onnx.git("switch", "-q", "main")
    onnx.git("merge", "-q", "--no-ff", "-m", "Merge", "side")
    changes = changes_of()
    assert subjects(changes.commits) == ["Merge", "Side"]
    assert [(c.subject, c.paths) for c in changes.steps()] == [("Merge", ["onnx/side.py"])]


def test_a_commit_and_its_revert_cancel_out(onnx, changes_of):
    onnx.commit("Try (#1)", {"onnx/a.py": "1"})
    onnx.commit('Revert "Try (#1)" (#2)', {"onnx/a.py": None})
    kept = onnx.commit("Keep", {"onnx/b.py": "1"})
    undone = onnx.commit(f"Back out\n\nThis reverts commit {kept}.", {"onnx/b.py": None})
    onnx.commit(f"Reland\n\nThis reverts commit {undone}.", {"onnx/b.py": "1"})
    onnx.commit("Half", {"onnx/c.py": "1\n2\n"})
    onnx.commit('Revert "Half"', {"onnx/c.py": "1\n"})
    standing = [commit for commit in changes_of().commits if not commit.cancelled_by]
    assert subjects(standing) == ['Revert "Half"', "Half", "Keep"]


def test_operators_in_no_release_are_flagged(onnx, changes_of):
    onnx.change_spec("Released", {"Clip-11": schema()})
    onnx.release("1.1.0")
    onnx.change_spec("Not yet", {"Inverse-12": schema()})
    assert changes_of().spec.to_json()["unreleased"] == ["Inverse-12"]
    assert changes_of(new="1.1.0").spec.unreleased == []


SECTION = """
### <a name="Pad-2"></a>**Pad-2**</a>
#### Attributes
<dt><tt>mode</tt> : string (default is constant)</dt>
#### Inputs
<dt><tt>data</tt> (differentiable) : T</dt>
#### Type Constraints
<dt><tt>T</tt> : {}</dt>
"""
TYPES = ["tensor(float)", "tensor(int8)", "map(int64, float)", "map(string, float)"]


def diff_sections(old, new):
    return diff_specs(*(spec_of_files({"docs/Changelog.md": text.encode()}) for text in (old, new)))


@given(st.permutations(TYPES), st.sampled_from(["\n", "\r\n"]))
def test_order_of_types_and_line_ends_are_no_change(types, line_end):
    after = SECTION.format(", ".join(types)).replace("\n", line_end)
    assert diff_sections(SECTION.format(", ".join(TYPES)), after).to_json()["edited"] == []


def test_what_counts_as_more_than_prose():
    before = SECTION.format(", ".join(TYPES))

    def altered(old, new):
        return diff_sections(before, before.replace(old, new)).to_json()["altered"].get("Pad-2")

    assert altered("**</a>", "** (deprecated)</a>") == ["deprecated"]
    assert altered(", map(string, float)", "") == ["T loses map(string, float)"]
    assert altered("(differentiable)", "(optional)") == ["input 1: T → optional T"]
    assert altered("mode", "kind") == ["attribute mode removed", "attribute kind added"]
    assert altered("is constant", "is edge") == [
        "attribute mode: string (default is constant) → string (default is edge)"
    ]
    assert altered("<tt>data</tt> (differentiable)", "<tt>X</tt>") is None
