"""The version and changelog edits change nothing else."""

import pytest
from packaging.version import Version

from bot.git.checkout import Checkout
from bot.release.changelog import Changelog, Section
from bot.release.version_files import VersionFiles
from pipelines.errors import UserError
from tests.support.repos import Repo

DYNAMIC = '[project]\nname = "my-app"\ndynamic = ["version"]\n'
SECTION = Section(Version("2.0.0"), "a" * 40, "### Fixes\n\n- é")


def tree(tmp_path, files):
    return Checkout(Repo.create(tmp_path / "project", files).path).tree()


@pytest.mark.parametrize(
    "files",
    [
        {
            "pyproject.toml": "\ufeff[tool.x]\r\nversion = '1.1'\r\n[project]\r\nversion='@'#x\r\n",
            "uv.lock": 'version = 1\nversion = "1.1"\nsource = { registry = "x" }\n'
            'version = "@"\nsource = { editable = "." }\n',
            "src/app/__init__.py": 'API_VERSION = "1.1"\n__version__: str = "@"\n',
            "vendored/__init__.py": '__version__ = "0.9"\n',
        },
        {"pyproject.toml": '[tool.poetry]\nversion = "@"\n'},
        {
            "pyproject.toml": DYNAMIC + '[tool.hatch.version]\npath = "a/b/c.py"',
            "a/b/c.py": "VERSION = '@'",
        },
        {"pyproject.toml": DYNAMIC + "[tool.setuptools.dynamic]\nversion.file = 'V'", "V": "@\r\n"},
        {"pyproject.toml": DYNAMIC, "my_app/__init__.py": '__version__ = "@"'},
        {"pyproject.toml": DYNAMIC},
        {"setup.py": "setup(name='app', version='@')"},
        {"setup.cfg": "[metadata]\nversion = @\n"},
    ],
)
def test_the_version_moves_exactly_where_it_is_the_projects_own(tmp_path, files):
    found = VersionFiles(tree(tmp_path, {p: t.replace("@", "1.1") for p, t in files.items()}), [])
    expected = {p: t.replace("@", "2.0rc1").encode() for p, t in files.items() if "@" in t}
    assert found.edits(Version("2.0rc1")) == expected


def test_a_configured_file_must_hold_a_version(tmp_path):
    files = tree(tmp_path, {"app.json": '{"name": "x", "version": "0.1.0"}', "README": "Hello"})
    edits = VersionFiles(files, ["./app.json"]).edits(Version("0.2.0"))
    assert edits == {"app.json": b'{"name": "x", "version": "0.2.0"}'}
    with pytest.raises(UserError, match="names README"):
        VersionFiles(files, ["README"]).edits(Version("0.2.0"))


@pytest.mark.parametrize(("bom", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_section_goes_above_the_last_release_in_the_files_own_style(tmp_path, bom, newline):
    def saved(text):
        return (bom + text.replace("\n", newline)).encode()

    top, rest = "# History\n\n## Unreleased\n\n", "## [1.1.0] - 2026-01-01\n\n- Old\n"
    changelog = Changelog(tree(tmp_path, {"Changelog.md": saved(top + rest)}), "CHANGELOG.md")
    content = changelog.with_section(SECTION, "2027-01-01", replace_newest=False)

    assert (changelog.path, changelog.newest) == ("Changelog.md", None)
    assert content == saved(
        f"{top}## 2.0.0 (2027-01-01)\n{SECTION.mark}\n\n{SECTION.notes}\n\n{rest}"
    )
    again = Changelog(tree(tmp_path / "again", {"CHANGELOG.md": content}), "CHANGELOG.md")
    assert again.newest == SECTION
    assert again.with_section(SECTION, "2027-01-01", replace_newest=True) == content


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("NEWS.md", "1.1.0\n-----", "2.0.0 (2027-01-01)\n------------------\n<!--"),
        ("NEWS.rst", "0.3.4\n+++++", f"2.0.0 (2027-01-01)\n{'+' * 18}\n\n.. <!--"),
        ("NEWS.md", "Release v1.1\n===", f"2.0.0 (2027-01-01)\n{'=' * 18}\n<!--"),
        ("NEWS.rst", "~~~~\nv1.1\n~~~~", f"{'~' * 18}\n2.0.0 (2027-01-01)\n{'~' * 18}\n\n.. <!--"),
    ],
)
def test_underlined_headings_are_read_and_written(tmp_path, newline, path, old, new):
    top, rest = "History\n=======\n\n", f"{old}\n\n- Old\n"
    saved = (top + rest).replace("\n", newline).encode()
    content = Changelog(tree(tmp_path, {path: saved}), path).with_section(
        SECTION, "2027-01-01", replace_newest=False
    )

    text = content.decode().replace("\r\n", "\n")
    assert text.startswith(top + new) and text.endswith(f"- é\n\n{rest}")
    again = Changelog(tree(tmp_path / "again", {path: content}), path)
    assert again.newest == SECTION
    assert again.with_section(SECTION, "2027-01-01", replace_newest=True) == content
