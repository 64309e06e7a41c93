"""Which jobs an event asks for, and on which runners. It needs no token and no network."""

from __future__ import annotations

import math
import sys
from contextlib import suppress
from dataclasses import dataclass, field

from bot.ci.workflows import is_standard_runner
from bot.config import CONFIG_PATH, Config, Job
from bot.events.payload import Event
from bot.git.checkout import Checkout
from bot.pins import find_pins
from pipelines.cache import digest
from pipelines.errors import UserError
from pipelines.jobs.runner import BUNDLED_MATRIX

LABEL_PREFIX = "ciflow/"
#: GitHub's limit on a matrix.
_MAX_JOBS = 256
_MINUTES_TO_BUILD = 60


@dataclass
class Plan:
    """Each field is an output of the step."""

    jobs: list[dict[str, object]] = field(default_factory=list)
    dependencies: list[dict[str, object]] = field(default_factory=list)
    #: Changes with the pins, and so names their builds.
    cache: str = ""
    #: Whether a job that no label opts in needs the bot's exporter extra.
    exporter: bool = False
    notes: list[str] = field(default_factory=list)


def plan_for(event: Event, checkout: Checkout, config: Config) -> Plan:
    jobs = list(config.job.values()) or [Job(BUNDLED_MATRIX.name, "bot matrix")]
    plan = Plan(
        cache=_cache_key(checkout, config),
        exporter=any(_needs_exporter(job) for job in jobs if not job.label),
    )
    asked = event.get("inputs.dependency", "").strip()
    for name in [asked] if asked else list(config.dependency) or ["onnx"]:
        regenerates = bool(config.dependency_named(name).regenerate)
        plan.dependencies.append({"name": name, "requirements": regenerates})
    choose = _for_pull_request if event.name == "pull_request" else _for_branch
    for job in choose(event, jobs, config, plan.notes):
        plan.jobs += _entries(job, config)
        if not runner_of(job, config):
            plan.notes.append(no_runner(job))
    if len(plan.jobs) > _MAX_JOBS:
        raise UserError(f"{CONFIG_PATH} has more than the {_MAX_JOBS} shards that GitHub will run.")
    return plan


def runner_of(job: Job, config: Config) -> list[str]:
    return config.actions.cuda_runner if job.runner == "cuda" else config.actions.linux_runner


def is_self_hosted(job: Job, config: Config) -> bool:
    return not all(map(is_standard_runner, runner_of(job, config)))


def no_runner(job: Job) -> str:
    setting = f"{job.runner}_runner under [actions] in {CONFIG_PATH}"
    return f"{job.name}: {job.runner.upper()} was not run, since no runner is set. Set {setting}."


def held_for_fork(job: Job) -> str:
    return (
        f"{job.name} waits, since it would run a fork's code on a self-hosted runner. To allow "
        f"this commit, add the label {job.label or LABEL_PREFIX + job.runner}, removing it first "
        "if it is there."
    )


def is_asked_for(job: Job, labels: list[str]) -> bool:
    return not job.label or job.label.casefold() in map(str.casefold, labels)


def _for_pull_request(event: Event, jobs: list[Job], config: Config, notes: list[str]) -> list[Job]:
    listed = event.get("pull_request.labels", list[object]())
    labels = [str(item.get("name")) for item in listed if isinstance(item, dict)]
    base, head = (event.get(f"pull_request.{side}.repo.full_name", "") for side in ("base", "head"))
    guarded = [job for job in jobs if (head != base or not head) and is_self_hosted(job, config)]
    if event.get("action", "") == "labeled":
        # The other jobs started with the commit. The event names the commit that was labelled.
        added = event.need("label.name", str).casefold()
        wanted = [job for job in jobs if job.label and job.label.casefold() == added]
        wanted += [job for job in guarded if not job.label and added == LABEL_PREFIX + job.runner]
        if event.get("sender.type", "") == "User":
            return wanted
    else:
        wanted = [job for job in jobs if is_asked_for(job, labels)]
    notes += [held_for_fork(job) for job in wanted if job in guarded]
    return [job for job in wanted if job not in guarded]


def _for_branch(event: Event, jobs: list[Job], config: Config, notes: list[str]) -> list[Job]:
    """Labelled jobs too, so that a pull request that asks for one has a base to compare with."""
    if event.name == "merge_group":
        return [job for job in jobs if not job.label]
    left_out = [job for job in jobs if job.label and not runner_of(job, config)]
    notes += map(no_runner, left_out)
    return [job for job in jobs if job not in left_out]


def _entries(job: Job, config: Config) -> list[dict[str, object]]:
    runner = runner_of(job, config)
    shared = {
        "job": job.name,
        # A standard runner says at once that it has no GPU; a missing one would queue for a day.
        "runner": runner or ["ubuntu-latest"],
        "requirements": bool(runner),
        "exporter": bool(runner) and _needs_exporter(job),
        # The bot applies the timeout to the setup and to the command, and records it.
        "minutes": math.ceil(2 * job.timeout_minutes) + _MINUTES_TO_BUILD,
    }
    if job.shards <= 1:
        return [{"name": job.name, "shard": "", "artifact": job.name, **shared}]
    shards = {index: f"{index}/{job.shards}" for index in range(1, job.shards + 1)}
    return [
        {"name": f"{job.name} ({shard})", "shard": shard, "artifact": f"{job.name}-shard-{index}"}
        | shared
        for index, shard in shards.items()
    ]


def _needs_exporter(job: Job) -> bool:
    return "bot matrix" in job.run


def _cache_key(checkout: Checkout, config: Config) -> str:
    tree, pins = checkout.tree(), set()
    for name in {"onnx", *config.dependency}:
        with suppress(UserError):  # the jobs report it
            pins |= {(name, pin.value) for pin in find_pins(tree, config.dependency_named(name))}
    return digest(sorted(pins), sys.implementation.cache_tag)
