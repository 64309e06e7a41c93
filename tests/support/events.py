"""The payloads that GitHub would send for things on the stand-in."""

from tests.support.github import actions, issues, pulls, views


def commented(github, issue, body, author="maintainer"):
    comment = github.comment(issue.number, body, author=author)
    return {
        "action": "created",
        "issue": issues.issue_json(github, issue),
        "comment": issues.comment_json(github, issue, comment),
        "sender": views.user(author),
    }


def finished(github, run):
    return {"action": "completed", "workflow_run": actions.run_json(github, run)}


def changed(github, pull, action="synchronize", *, label=None, sender="maintainer"):
    github.sync()
    if label:
        pull.add_label(label, sender)
    return {
        "action": action,
        "pull_request": pulls.listed_json(github, pull),
        "sender": views.user(sender),
        **({"label": views.label(label)} if label else {}),
    }
