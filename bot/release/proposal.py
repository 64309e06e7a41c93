"""Keeps the one release pull request current."""

from __future__ import annotations

from collections.abc import Sequence

from bot.git.origin import Origin
from bot.github import GitHub, Pull, read_mark, with_mark
from bot.release.changelog import Changelog, Section
from bot.release.outcome import Outcome, Status, up_to_date
from bot.release.project import BRANCH, REQUEST_TRAILER, Project
from bot.release.versions import Request
from pipelines.cache import digest

_MARK = "release"


class Proposal:
    def __init__(
        self, project: Project, github: GitHub, origin: Origin, pulls: Sequence[Pull]
    ) -> None:
        """`pulls` are those of the release branch, newest first."""
        self._project, self._github, self._origin = project, github, origin
        self._open = next((pull for pull in pulls if pull.is_open), None)
        self._closed = None if self._open else next(iter(pulls), None)
        self._head = origin.branch(BRANCH)
        # A closed pull request keeps its commits, so its branch may be used again.
        spent = self._closed and self._closed.head_sha == self._head
        self._live_head = None if spent else self._head

    def standing_request(self) -> Request:
        """What an earlier run was asked for, which holds until that is released or closed."""
        project, head = self._project, self._live_head
        if not head:
            return Request()
        section = Changelog(project.checkout.tree(head), project.changelog.path).newest
        last = project.last
        if not section or (last and section.version <= last.version):
            return Request()
        trailer = f"--format=%(trailers:key={REQUEST_TRAILER},valueonly)"
        asked = project.git.run("rev-list", "--no-commit-header", trailer, head, f"^{project.tip}")
        return Request.parse(next(iter(asked.split()), ""))

    def update(self, given: Request, *, dry_run: bool, why: str = "") -> Outcome:
        project, request = self._project, given or self.standing_request()
        edited = self._live_head and project.has_peoples_commits(self._live_head)
        section = project.propose(request)
        if section is None:
            if self._open and not (dry_run or edited):
                body = "Nothing is left to release."
                self._github.pulls.close(self._github.pulls.update(self._open, body=body))
            return up_to_date(project)
        project.check_free(section.version)
        version, tag = section.version, project.tags.name(section.version)

        def outcome(status: Status, message: str, pull: Pull | None) -> Outcome:
            url = pull.url if pull else None
            return Outcome(status, why + message, version, tag, section.notes, pull=pull, url=url)

        if edited:
            message = f"{BRANCH} has commits by people, so it stays as it is. Merge it, or delete"
            return outcome("held", f"{message} the branch to have {tag} proposed anew.", self._open)
        closed = self._closed
        if closed and not (closed.merged or request) and _state(closed) == _state_for(section):
            message = f"#{closed.number} proposed {tag} and was closed. A new change, or --version,"
            return outcome("held", f"{message} proposes it again.", closed)
        if dry_run:
            return outcome("would-propose", f"The next release is {tag}.", self._open)
        commit = project.commit(section, request)
        if not (self._live_head and project.same_commit(commit, self._live_head)):
            self._origin.push(commit, f"refs/heads/{BRANCH}")
        pull = self._describe(section, tag, why)
        return outcome("proposed", f"#{pull.number} proposes {tag}. Merge it to release.", pull)

    def _describe(self, section: Section, tag: str, why: str) -> Pull:
        title, state, pulls = f"Release {section.version}", _state_for(section), self._github.pulls
        text = (
            f"{why}Merge this to release **{tag}**. Once the merged commit is green, the bot tags "
            f"it and publishes the release. To change the notes, commit to this branch."
        )
        body = with_mark(f"{text}\n\n{section.notes}", _MARK, state)
        if not self._open:
            return pulls.create(branch=BRANCH, base=self._origin.main, title=title, body=body)
        # A title that a person gave it stays for as long as the version does.
        same_version = _state(self._open).get("version") == state["version"]
        return pulls.update(self._open, title=None if same_version else title, body=body)


def _state_for(section: Section) -> dict[str, str]:
    return {"version": str(section.version), "notes": digest(section.notes)}


def _state(pull: Pull) -> dict[str, str]:
    mark = read_mark(pull.body, _MARK)
    return mark.state if mark and isinstance(mark.state, dict) else {}
