"""`bot triage` with no argument, and `bot test --uncommitted`."""

import shlex

from tests.support.forked import fork_bot

BRANCH = "bot/bump-onnx"
USES_TABLE = """
def test_fine(): pass

def test_types():
    from table import TYPES
    assert TYPES
"""
PROJECT = {"tests/test_it.py": USES_TABLE, "table.py": "from onnx.mapping import TYPES\n"}


def triage(repo, *options, status):
    return fork_bot("triage", "--json", *options, cwd=repo, status=status)


def test_a_fix_on_the_bots_branch_is_judged_before_it_is_committed(world):
    repo = world.project(PROJECT)
    fork_bot("bump-onnx", "--no-test", cwd=repo)
    repo.git("switch", "-q", BRANCH)
    (failure,) = triage(repo, status=1).json["failures"]
    assert (failure["category"], failure["suspects"][0]) == ("new", world.culprit)

    repo.write({"table.py": "from own_table import TYPES\n", "own_table.py": "TYPES = [1]\n"})
    before = repo.git("status", "--porcelain", "--branch")
    mended = triage(repo, status=0)
    assert (mended.json["base"]["pin"], mended.json["head"]["pin"]) == ("1.1.0", "1.2.0")
    assert "Running unit with onnx 1.1.0" not in mended.stderr
    assert "Running" not in triage(repo, status=0).stderr
    assert repo.git("status", "--porcelain", "--branch") == before


def test_an_edit_that_breaks_a_test_is_new_and_its_command_shows_it(world):
    repo = world.project(PROJECT)
    repo.write({"table.py": None})
    (failure,) = triage(repo, status=1).json["failures"]
    assert failure["category"] == "new"
    fork_bot(*shlex.split(failure["reproduce"])[1:], cwd=repo, status=1)
    assert "pass --uncommitted" in fork_bot("test", cwd=repo).stderr


def test_a_submodule_folder_that_is_behind_does_not_bring_the_old_pin_back(world):
    repo = world.submodule_project(PROJECT)
    repo.git("submodule", "update", "-q", "--init")
    fork_bot("bump-onnx", "--no-test", cwd=repo)
    repo.git("switch", "-q", BRANCH)
    assert triage(repo, status=1).json["head"]["pin"] == world.new


def test_a_trunk_with_another_name_has_to_be_named(world):
    repo = world.project(PROJECT)
    repo.git("branch", "-m", "trunk")
    repo.git("switch", "-q", "-c", "topic")
    assert "--against" in triage(repo, status=2).stderr
    repo.commit("Break it", {"table.py": "TYPES = []\n"})
    assert triage(repo, "--against", "trunk", status=1).json["verdict"] == "fail"


def test_edits_inside_a_submodule_are_not_passed_over(world):
    repo = world.submodule_project()
    repo.git("submodule", "update", "--init", "-q")
    next(repo.path.glob("*/*/VERSION_NUMBER")).write_text("edited")
    refusal = fork_bot("test", "--uncommitted", cwd=repo, status=2).stderr
    assert "has edits that cannot be tested" in refusal
