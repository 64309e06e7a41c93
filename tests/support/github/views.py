"""JSON that several endpoints share."""

import zlib

from tests.support.github.state import PENDING


def stable_id(name):
    return zlib.crc32(name.encode())


def user(login):
    kind = "Bot" if login.endswith("[bot]") else "User"
    return {"login": login, "id": stable_id(login), "type": kind}


def label(name):
    return {"id": stable_id(name), "name": name, "color": "ededed"}


def repository(hub, fork=None):
    owner, name = hub.repository.split("/")
    full_name = f"{fork or owner}/{name}"
    return {
        "id": stable_id(full_name),
        "name": name,
        "full_name": full_name,
        "owner": user(fork or owner),
        "fork": bool(fork),
        "private": hub.private,
        "default_branch": hub.default_branch,
        "url": f"{hub.url}/repos/{full_name}",
        "html_url": f"{hub.url}/{full_name}",
    }


def progress(outcome):
    pending = outcome in PENDING
    return {
        "status": outcome if pending else "completed",
        "conclusion": None if pending else outcome,
    }


def commits(hub, *revisions):
    log = hub.bare.git("log", "-z", "--format=%H%n%P%n%T%n%an%n%ae%n%aI%n%cI%n%B", *revisions, "--")
    return [_commit(hub, *entry.split("\n", 7)) for entry in log.split("\0") if entry]


def _commit(hub, sha, parents, tree, name, email, authored, committed, message):
    return {
        "sha": sha,
        "url": f"{hub.api}/commits/{sha}",
        "html_url": f"{hub.web_url}/commit/{sha}",
        "parents": [{"sha": parent} for parent in parents.split()],
        "commit": {
            "message": message.rstrip("\n"),
            "tree": {"sha": tree},
            "author": {"name": name, "email": email, "date": authored},
            "committer": {"name": name, "email": email, "date": committed},
        },
    }


def changed_files(hub, base, head):
    options = ("diff", "--no-renames", f"{base}...{head}")
    fields = hub.bare.git(*options, "--name-status", "-z").split("\0")[:-1]
    sections = f"\n{hub.bare.git(*options)}".split("\ndiff --git ")[1:]
    files = []
    for letter, path, section in zip(fields[::2], fields[1::2], sections, strict=True):
        _, marker, hunks = section.partition("\n@@")
        added, removed = hunks.count("\n+"), hunks.count("\n-")
        status = {"A": "added", "D": "removed"}.get(letter, "modified")
        counts = {"additions": added, "deletions": removed, "changes": added + removed}
        patch = {"patch": f"@@{hunks}"} if marker else {}
        files.append({"filename": path, "status": status, **counts, **patch})
    return files
