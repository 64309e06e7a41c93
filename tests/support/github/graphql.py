"""The few GraphQL requests that the bot makes, told apart by a word in each."""

from tests.support.github import pulls
from tests.support.github.state import Protection


def answer(hub, login, query, variables):
    if "viewer" in query:
        return {"data": {"viewer": {"login": login}}}
    if "refUpdateRule" in query:
        return _protection(hub.protection.get(variables["branch"], Protection()))
    if "enqueuePullRequest" in query:
        return _enqueue(hub, hub.issues[int(variables["id"].removeprefix("PR_"))], variables)
    assert "isInMergeQueue" in query, query
    pull = hub.issues[variables["number"]]
    found = {"id": f"PR_{pull.number}", "isInMergeQueue": pull.queued}
    return {"data": {"repository": {"pullRequest": found}}}


def _protection(rules):
    rule = None if rules.ruleset else {"requiresSignatures": rules.signed_commits}
    queue = {"id": "MQ_1"} if rules.merge_queue else None
    return {"data": {"repository": {"mergeQueue": queue, "ref": {"refUpdateRule": rule}}}}


def _enqueue(hub, pull, variables):
    hub.sync()
    refusal = pulls.blocker(hub, pull)
    if variables["head"] != pull.head_sha:
        refusal = "Head branch was modified."
    elif pull.queued:
        refusal = "Pull request is already in the queue"
    if refusal:
        return {"data": None, "errors": [{"type": "UNPROCESSABLE", "message": refusal}]}
    pull.queued = True
    return {"data": {"enqueuePullRequest": {"mergeQueueEntry": {"id": "MQE_1"}}}}
