"""The repository that an event is about, and the verdict on one of its pull requests."""

from __future__ import annotations

from dataclasses import dataclass

from bot.bump.existing import name_suspects
from bot.ci.pull_request import Triaged, judge_pull_request
from bot.config import Config, load_config
from bot.events import plan
from bot.git.authors import has_peoples_commits
from bot.git.checkout import Checkout
from bot.github import GitHub, Pull, connect
from bot.github.identity import ACTIONS_LOGIN
from bot.triage.report import Report

_HELD = (
    "GitHub holds the workflows of a pull request that GITHUB_TOKEN opened or updated. Press "
    '"Approve workflows to run". With an App token nothing waits.'
)


@dataclass(frozen=True)
class Repository:
    checkout: Checkout
    config: Config
    github: GitHub

    @classmethod
    def here(cls) -> Repository:
        checkout = Checkout.here()
        return cls(checkout, load_config(checkout.root), connect(checkout))

    def triage(self, number: int, *, publish: bool = True) -> Triaged:
        judged = judge_pull_request(self.github, number, self.config, publish=publish)
        report = name_suspects(self.config, judged.report, judged.pull)
        self._explain(report, judged.pull)
        return judged.publish(self.github, report)

    def has_peoples_commits(self, pull: Pull) -> bool:
        self.checkout.fetch(pull.head_sha)
        return has_peoples_commits(self.checkout, pull.head_sha, self.checkout.tree().commit)

    def _explain(self, report: Report, pull: Pull) -> None:
        waiting = (problem for problem in report.problems if problem.pending)
        if pull.author == ACTIONS_LOGIN and any("approve" in p.what or not p.job for p in waiting):
            report.notes.append(_HELD)
        absent = {problem.job for problem in report.problems} - set(report.head.jobs)
        for job in self.config.job.values():
            if not plan.is_asked_for(job, list(pull.labels)):
                continue
            if not plan.runner_of(job, self.config):
                report.notes.append(plan.no_runner(job))
            elif job.name in absent and pull.from_fork and plan.is_self_hosted(job, self.config):
                report.notes.append(plan.held_for_fork(job))
