"""What a branch's rulesets and protection ask for, as far as the token may see."""

from __future__ import annotations

from dataclasses import dataclass
from urllib.parse import quote

from bot.github.api import Api
from bot.github.errors import ignoring

# REST shows the older kind of protection to admins only.
_PROTECTION = """query($owner: String!, $name: String!, $branch: String!) {
  repository(owner: $owner, name: $name) {
    mergeQueue(branch: $branch) { id }
    ref(qualifiedName: $branch) { refUpdateRule { requiresSignatures } }
  }
}"""


@dataclass(frozen=True)
class Rules:
    #: The kinds of rule as rulesets name them, such as "merge_queue".
    kinds: frozenset[str]

    @property
    def signed_commits(self) -> bool:
        return "required_signatures" in self.kinds

    @property
    def merge_queue(self) -> bool:
        return "merge_queue" in self.kinds


def read_rules(api: Api, branch: str) -> Rules:
    """Read both kinds of rule: rulesets, and branch protection."""
    kinds: set[str] = set()
    with ignoring(403, 404):  # a plan or a server without rulesets
        listed = api.request("GET", f"rules/branches/{quote(branch, safe='')}?per_page=100")
        kinds.update(rule["type"] for rule in listed)
    with ignoring(403, 404, 422):
        if api.repo.get_branch(branch).protected:
            kinds.update(_protection(api, branch))
    return Rules(frozenset(kinds))


def _protection(api: Api, branch: str) -> list[str]:
    repository = api.about_repository(_PROTECTION, branch=branch)
    rule = repository["ref"]["refUpdateRule"] or {}
    found = {
        "merge_queue": repository["mergeQueue"],
        "required_signatures": rule.get("requiresSignatures"),
    }
    return [kind for kind, is_set in found.items() if is_set]
