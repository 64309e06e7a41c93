"""What an admin has set up for the bot."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from bot.github.api import Api
from bot.github.errors import ignoring


@dataclass(frozen=True)
class Settings:
    """Each is False where the token may not see it."""

    actions_may_open_pulls: bool = False
    limits_actions: bool = False
    forks_need_approval: bool = False
    has_app: bool = False


def read_settings(api: Api) -> Settings:
    def read(path: str) -> dict[str, Any]:
        with ignoring(403, 404, 422):
            return api.request("GET", f"actions/{path}")
        return {}

    actions, workflow = read("permissions"), read("permissions/workflow")
    approval = read("permissions/fork-pr-contributor-approval").get("approval_policy")
    return Settings(
        actions_may_open_pulls=workflow.get("can_approve_pull_request_reviews", False),
        limits_actions=bool(actions) and actions.get("allowed_actions") != "all",
        forks_need_approval=approval == "all_external_contributors",
        has_app=bool(read("variables/BOT_APP_CLIENT_ID") and read("secrets/BOT_APP_PRIVATE_KEY")),
    )
