"""Makes a job's pytest run every test it was asked for, and report on each."""

from __future__ import annotations

import json
import os
import re
import zlib
from pathlib import Path

import pytest

_HERE = Path(__file__).parent
_SETTINGS = json.loads((_HERE / "settings.json").read_text())
_ONLY = frozenset(_SETTINGS["only"])
#: A pytest that one of the job's tests starts is that test's business.
_NESTED = "PYTEST_CURRENT_TEST" in os.environ
_interruptions: list[object] = []


def _junit_id(node_id: str) -> str:
    address, bracket, parameters = node_id.partition("[")
    path, *names = address.split("::")
    parts = [re.sub(r"\.py$", "", path.replace("/", ".")), *names]
    return f"{'.'.join(parts[:-1])}::{parts[-1]}{bracket}{parameters}"


def _is_selected(node_id: str) -> bool:
    test, shard = _junit_id(node_id), _SETTINGS["shard"]
    # A module that fails to import is reported as one test, "::module".
    if _ONLY and test not in _ONLY and _junit_id(node_id.partition("::")[0]) not in _ONLY:
        return False
    return not shard or zlib.crc32(test.encode()) % shard[1] == shard[0] - 1


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    if _NESTED:
        return
    # Otherwise an old failure would stop the run before it reaches a new one.
    config.option.continue_on_collection_errors = True
    config.option.maxfail = 0
    if getattr(config.option, "xmlpath", "") is None:
        config.option.xmlpath = f"{_SETTINGS['results']}/pytest-{os.getpid()}.xml"


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not _NESTED and (_ONLY or _SETTINGS["shard"]):
        config.hook.pytest_deselected(items=[i for i in items if not _is_selected(i.nodeid)])
        items[:] = [item for item in items if _is_selected(item.nodeid)]


def pytest_sessionstart(session: pytest.Session) -> None:
    if not _NESTED and not hasattr(session.config, "workerinput"):
        (_HERE / f"unfinished-{os.getpid()}").touch()


def pytest_keyboard_interrupt(excinfo: object) -> None:
    _interruptions.append(excinfo)  # also pytest.exit(), which may choose status 0


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session: pytest.Session, exitstatus: int) -> None:
    stopped = session.shouldstop or session.shouldfail or _interruptions
    if exitstatus in (0, 1, 5) and not stopped:
        (_HERE / f"unfinished-{os.getpid()}").unlink(missing_ok=True)
