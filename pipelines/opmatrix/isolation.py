"""Runs cases in a child process, so that a segfault or a hang costs one case."""

from __future__ import annotations

import contextlib
import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

_announce: Callable[[str], None] | None = None


class Died(Exception):
    """The child ended during a call. The message starts with the stage that it was in."""


def enter_stage(stage: str) -> None:
    """Name what the child does next, and give it the whole time limit for that."""
    if _announce:
        _announce(stage)


@contextlib.contextmanager
def untimed() -> Iterator[None]:
    """Stop the stage's clock for work that is no part of the case."""
    seconds_left = signal.alarm(0)
    try:
        yield
    finally:
        signal.alarm(seconds_left)


def _serve(pipe: Connection, parent_end: Connection, stage: Any, seconds: int) -> None:
    global _announce

    def announce(name: str) -> None:
        stage.value = name.encode()
        signal.alarm(seconds)  # its default action ends even a loop in C++

    _announce = announce
    parent_end.close()
    for number in (signal.SIGALRM, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    try:
        while True:
            function, arguments = pipe.recv()
            answer = function(*arguments)
            signal.alarm(0)
            pipe.send(answer)
    except (EOFError, ConnectionError):
        return


class Child:
    """Forked where that is safe, so that a new child after a crash imports nothing."""

    def __init__(self, *, seconds: int, uses_cuda: bool = False) -> None:
        can_fork = sys.platform == "linux" and not uses_cuda
        self._context: Any = multiprocessing.get_context("fork" if can_fork else "spawn")
        self._seconds = seconds
        self._stage = self._context.RawArray("c", 64)
        self._process: Any = None

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self._process is None:
            self._start()
        self._stage.value = b"start"
        try:
            self._pipe.send((function, arguments))
            return self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            status = self._process.exitcode
            self.close()
            raise Died(f"{self._stage.value.decode()}: {self._ending(status)}") from None

    def _start(self) -> None:
        self._pipe, theirs = self._context.Pipe()
        arguments = theirs, self._pipe, self._stage, self._seconds
        self._process = self._context.Process(target=_serve, args=arguments, daemon=True)
        self._process.start()
        theirs.close()

    def _ending(self, status: int) -> str:
        if status == -signal.SIGALRM:
            return f"hung for {self._seconds} s"
        if status < 0:
            return f"crashed with {signal.Signals(-status).name}"
        return f"ended the process with status {status}"

    def close(self) -> None:
        if self._process is not None:
            self._pipe.close()
            self._process.kill()
            self._process.join()
            self._process = None
