"""GitHub's objects, cut down to what the bot uses. Times are ISO 8601 text in UTC."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]


def _text(data: Json | None, *path: str) -> str:
    """The text at `path`, or "" where GitHub sent null or nothing, as for a deleted account."""
    value: Any = data
    for key in path:
        value = (value or {}).get(key)
    return value or ""


def _shared_with_pulls(data: Json) -> Json:
    labels = data.get("labels") or ()
    return {
        "number": data["number"],
        "title": _text(data, "title"),
        "body": _text(data, "body"),
        "is_open": data.get("state", "open") == "open",
        "author": _text(data, "user", "login"),
        "labels": tuple(label if isinstance(label, str) else label["name"] for label in labels),
        "url": _text(data, "html_url"),
        "created_at": _text(data, "created_at"),
        "closed_at": data.get("closed_at"),
    }


@dataclass(frozen=True)
class Issue:
    number: int
    title: str
    body: str
    is_open: bool
    author: str
    labels: tuple[str, ...]
    url: str
    created_at: str
    closed_at: str | None

    @classmethod
    def parse(cls, data: Json) -> Issue:
        return Issue(**_shared_with_pulls(data))

    def has_label(self, name: str) -> bool:
        """GitHub matches labels in any case."""
        return name.casefold() in map(str.casefold, self.labels)


@dataclass(frozen=True)
class Pull(Issue):
    draft: bool
    merged: bool
    head_branch: str
    head_sha: str
    #: "" if the fork was deleted.
    head_repository: str
    from_fork: bool
    base_branch: str
    #: Not proof of the base that CI tested.
    base_sha: str
    #: What landed, once merged; GitHub's trial merge before.
    merge_sha: str | None
    #: None in a listing, and until GitHub has worked it out.
    mergeable: bool | None
    mergeable_state: str
    #: "" in a listing.
    merged_by: str

    @classmethod
    def parse(cls, data: Json) -> Pull:
        head, base = data["head"], data.get("base") or {}
        ours, theirs = _text(base, "repo", "full_name"), _text(head, "repo", "full_name")
        return cls(
            **_shared_with_pulls(data),
            draft=bool(data.get("draft")),
            merged=bool(data.get("merged") or data.get("merged_at")),
            head_branch=_text(head, "ref"),
            head_sha=_text(head, "sha"),
            head_repository=theirs,
            from_fork=bool(ours) and "repo" in head and ours != theirs,
            base_branch=_text(base, "ref"),
            base_sha=_text(base, "sha"),
            merge_sha=data.get("merge_commit_sha"),
            mergeable=data.get("mergeable"),
            mergeable_state=data.get("mergeable_state") or "unknown",
            merged_by=_text(data, "merged_by", "login"),
        )


@dataclass(frozen=True)
class Comment:
    id: int
    body: str
    author: str
    url: str
    created_at: str
    updated_at: str

    @classmethod
    def parse(cls, data: Json) -> Comment:
        texts = (_text(data, name) for name in ("html_url", "created_at", "updated_at"))
        return cls(data["id"], _text(data, "body"), _text(data, "user", "login"), *texts)


@dataclass(frozen=True)
class Event:
    """Something that happened to an issue or pull request, such as "labeled" or "closed"."""

    kind: str
    actor: str
    commit: str
    label: str
    created_at: str

    @classmethod
    def parse(cls, data: Json) -> Event:
        paths = (["event"], ["actor", "login"], ["commit_id"], ["label", "name"], ["created_at"])
        return cls(*(_text(data, *path) for path in paths))


@dataclass(frozen=True)
class Commit:
    sha: str
    parents: tuple[str, ...]
    message: str
    committed_at: str

    @classmethod
    def parse(cls, data: Json) -> Commit:
        parents = tuple(parent["sha"] for parent in data.get("parents") or ())
        date = _text(data, "commit", "committer", "date")
        return cls(data["sha"], parents, _text(data, "commit", "message"), date)


@dataclass(frozen=True)
class ChangedFile:
    path: str
    status: str
    #: Unified diff hunks; "" for a binary or very large file.
    patch: str

    @classmethod
    def parse(cls, data: Json) -> ChangedFile:
        return cls(data["filename"], _text(data, "status"), _text(data, "patch"))


@dataclass(frozen=True)
class Status:
    context: str
    #: "success", "failure", "error" or "pending".
    state: str
    description: str = ""
    url: str = ""

    @classmethod
    def parse(cls, data: Json) -> Status:
        return cls(*(_text(data, key) for key in ("context", "state", "description", "target_url")))


@dataclass(frozen=True)
class Run:
    id: int
    name: str
    #: The workflow file, such as ".github/workflows/test.yml".
    path: str
    event: str
    head_sha: str
    head_branch: str
    head_repository: str
    status: str
    #: None until completed. "action_required" is a run that waits for approval.
    conclusion: str | None
    attempt: int
    url: str
    created_at: str
    updated_at: str

    @classmethod
    def parse(cls, data: Json) -> Run:
        names = ("name", "path", "event", "head_sha", "head_branch", "status")
        return cls(
            id=data["id"],
            head_repository=_text(data, "head_repository", "full_name"),
            conclusion=data.get("conclusion"),
            attempt=data.get("run_attempt") or 1,
            url=_text(data, "html_url"),
            **{name: _text(data, name) for name in (*names, "created_at", "updated_at")},
        )


@dataclass(frozen=True)
class Step:
    number: int
    name: str
    conclusion: str | None


@dataclass(frozen=True)
class Job:
    id: int
    run_id: int
    name: str
    attempt: int
    status: str
    conclusion: str | None
    started_at: str
    completed_at: str
    labels: tuple[str, ...]
    runner: str
    steps: tuple[Step, ...]
    url: str
    #: A partial re-run lists the jobs that it left alone again. They did not run again.
    copied: bool = False

    @classmethod
    def parse(cls, data: Json, run: Run) -> Job:
        steps = enumerate(data.get("steps") or (), 1)
        return cls(
            id=data["id"],
            run_id=run.id,
            name=_text(data, "name"),
            attempt=data.get("run_attempt") or run.attempt,
            status=_text(data, "status"),
            conclusion=data.get("conclusion"),
            started_at=_text(data, "started_at"),
            completed_at=_text(data, "completed_at"),
            labels=tuple(data.get("labels") or ()),
            runner=_text(data, "runner_name"),
            steps=tuple(Step(s.get("number", n), s["name"], s.get("conclusion")) for n, s in steps),
            url=_text(data, "html_url"),
        )


@dataclass(frozen=True)
class Artifact:
    id: int
    name: str
    size: int
    expired: bool
    created_at: str

    @classmethod
    def parse(cls, data: Json) -> Artifact:
        size, expired = data.get("size_in_bytes") or 0, bool(data.get("expired"))
        return cls(data["id"], data["name"], size, expired, _text(data, "created_at"))


@dataclass(frozen=True)
class Asset:
    id: int
    name: str
    size: int
    #: False for what a failed upload leaves behind.
    uploaded: bool
    #: "sha256:..." or "".
    digest: str

    @classmethod
    def parse(cls, data: Json) -> Asset:
        uploaded = data.get("state", "uploaded") == "uploaded"
        return cls(data["id"], data["name"], data.get("size") or 0, uploaded, _text(data, "digest"))


@dataclass(frozen=True)
class Release:
    id: int
    tag: str
    draft: bool
    url: str
    upload_url: str
    assets: tuple[Asset, ...]

    @classmethod
    def parse(cls, data: Json) -> Release:
        links = _text(data, "html_url"), _text(data, "upload_url").partition("{")[0]
        assets = tuple(map(Asset.parse, data.get("assets") or ()))
        return cls(data["id"], data["tag_name"], bool(data.get("draft")), *links, assets)
