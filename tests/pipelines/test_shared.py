from pipelines.git import Git
from pipelines.progress import printable
from pipelines.secrets import environment_without_secrets, without_credentials
from tests.support.repos import Repo


def test_any_text_can_be_printed():
    assert printable("caf\udce9 é") == "caf? é"


def test_credentials_go_and_an_ssh_user_stays():
    urls = "https://token@a/b ssh://git:secret@a/b git+ssh://git@a/b"
    assert without_credentials(urls) == "https://a/b ssh://a/b git+ssh://git@a/b"


def test_objects_are_read_whatever_their_names(tmp_path):
    repo = Repo.create(tmp_path / "repo", {"a b": "1", "c\nd": "2"})
    read = Git(repo.path).read_objects
    assert read(["HEAD:no such", "HEAD:a b"]) == {"HEAD:a b": b"1"}
    assert read(["HEAD:c\nd", "HEAD:a b"]) == {"HEAD:c\nd": b"2", "HEAD:a b": b"1"}


def test_a_submodule_has_no_content_in_newer_git_either(tmp_path):
    class NewerGit(Git):
        def raw(self, *_, **__):
            return b"%b submodule\n%b blob 1\n1\n" % (b"a" * 40, b"b" * 40)

    assert NewerGit(tmp_path).read_objects(["HEAD:onnx", "HEAD:a"]) == {"HEAD:a": b"1"}


def test_a_placeholder_token_takes_no_path_with_it(monkeypatch):
    for name, value in (("GH_TOKEN", "test"), ("WHEELS", "/tmp/pytest"), ("URL", "x:test@host")):
        monkeypatch.setenv(name, value)
    assert environment_without_secrets().keys() & {"GH_TOKEN", "WHEELS", "URL"} == {"WHEELS"}
