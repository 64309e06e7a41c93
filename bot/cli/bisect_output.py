"""The outcome of a bisect, for a terminal and as JSON."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import asdict

from bot.bisect.answer import Bisected
from bot.cli.bump_output import bump_json, bump_text
from bot.github import Pull
from bot.render.json_report import report_to_json
from bot.render.screen import Row, paragraphs
from bot.render.summary import headline, short
from bot.sync.request import Outcome
from bot.text import one_line, plural

_LISTED = 10


def bisect_json(found: Bisected, pull: Pull | None, retreat: Outcome | None) -> dict[str, object]:
    answer = found.answer
    return {
        "from": found.old,
        "to": found.new,
        "failures": list(map(asdict, answer.findings)),
        "culprits": list(answer.culprits),
        "last_good": answer.last_good or None,
        "environments": answer.environments,
        "git_bisect_steps": answer.git_bisect_steps,
        "seconds": answer.seconds,
        "pull_request": pull and pull.number,
        "triage": report_to_json(found.report) if found.report else {},
        "retreat": retreat and bump_json(retreat),
    }


def bisect_text(found: Bisected, pull: Pull | None, retreat: Outcome | None) -> list[Row]:
    answer = map(Row, _answer(found, pull, retreat).splitlines())
    return paragraphs(answer, bump_text(retreat) if retreat else [])


def _answer(found: Bisected, pull: Pull | None, retreat: Outcome | None) -> str:
    answer, report = found.answer, found.report
    published = [f"The answer is on {pull.url}"] if pull else []
    if report is None:
        return "".join(published) or "No open pull request proposes the update that was bisected."
    if not answer.findings:
        problems = [f"  {problem.job} {problem.what}" for problem in report.problems[:_LISTED]]
        return "\n".join([f"There is no new failure to bisect. {headline(report)}", *problems])
    commits = {s.sha: s for failure in report.failures for s in failure.suspects if s.confirmed}
    groups = defaultdict(list)
    for finding in answer.findings:
        key = (finding.culprit, finding.explanation, finding.error_changes_at)
        groups[key].append(finding.test or finding.job)
    blocks = []
    for (sha, explanation, changed), tests in groups.items():
        lines = [f"No culprit confirmed: {one_line(explanation)}"]
        if sha:
            commit = commits.get(sha)
            lines = [f"Confirmed: {sha[:10]} {one_line(commit.subject) if commit else ''}"]
            lines += [f"  {commit.url}"] if commit and commit.url else []
            lines += [f"  The error is another one until {changed[:10]}."] if changed else []
        lines += [f"  - {one_line(test.removeprefix('::'), 200)}" for test in tests[:_LISTED]]
        lines += [f"  ... and {len(tests) - _LISTED:,} more"] if tests[_LISTED:] else []
        blocks.append("\n".join(lines))
    ending = [
        f"Used {plural(answer.environments, 'environment')} and {answer.seconds:,.0f} s; "
        f"git bisect needs {plural(answer.git_bisect_steps, 'step')} for each culprit.",
        *published,
    ]
    if answer.last_good and not retreat:
        ending.append(f"Last good: {short(answer.last_good)}. `bot bisect --retreat` moves there.")
    elif answer.culprits and not answer.last_good:
        ending.append("No state between the pins is known to be good, so there is no retreat.")
    return "\n\n".join([*blocks, "\n".join(ending)])
