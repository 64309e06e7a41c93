"""Routes, replies and paging."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlencode

REPO = "/repos/{owner}/{repo}"
_ROUTES = []


@dataclass
class Call:
    """One API request, as its handler sees it."""

    url: str
    query: dict
    body: object
    login: str


@dataclass
class Reply:
    status: int
    body: object = None
    headers: dict = field(default_factory=dict)


class Refusal(Exception):
    def __init__(self, status, message, detail=None):
        errors = {"errors": [{"code": "custom", "message": detail}]} if detail else {}
        self.reply = Reply(status, {"message": message, **errors})


def invalid(detail):
    return Refusal(422, "Validation Failed", detail)


def check_length(name, text, limit):
    if len(text or "") > limit:
        raise invalid(f"{name} is too long (maximum is {limit} characters)")


def one(items):
    for item in items:
        return item
    raise Refusal(404, "Not Found")


def route(method, path):
    """Register `handler(hub, call, *path_parameters)`. "~" stands for the repository's path."""
    path = path.replace("~", REPO)

    def parameter(found):
        if found[1] in ("owner", "repo"):
            return "[^/]+"
        if found[1].endswith(("_id", "_number")) and found[1] != "workflow_id":
            return r"(?P<number_%s>\d+)" % found[1]  # noqa: UP031
        return f"(?P<{found[1]}>.+)"

    pattern = re.compile(re.sub(r"\{(\w+)\}", parameter, path))

    def register(handler):
        _ROUTES.append((method, path, pattern, handler))
        _ROUTES.sort(key=lambda entry: -entry[1].count("/"))
        return handler

    return register


def find_route(method, path):
    for route_method, template, pattern, handler in _ROUTES:
        if method == route_method and (found := pattern.fullmatch(path)):
            values = [
                int(value) if name.startswith("number_") else unquote(value)
                for name, value in found.groupdict().items()
            ]
            return f"{method} {template}", handler, values
    raise LookupError(f"the stand-in has no route for {method} {path}")


def paged(call, items, render, key=None):
    size, page = min(int(call.query.get("per_page", 30)), 100), int(call.query.get("page", 1))
    body = [render(item) for item in items[(page - 1) * size : page * size]]
    headers = {}
    if page * size < len(items):
        pages = {"next": page + 1, "last": -(-len(items) // size)}
        headers["Link"] = ", ".join(
            f'<{call.url}?{urlencode(call.query | {"page": number})}>; rel="{relation}"'
            for relation, number in pages.items()
        )
    return Reply(200, {"total_count": len(items), key: body} if key else body, headers)
