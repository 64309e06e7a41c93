"""Cuts errors and patches into the same pieces, so that they can meet."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

#: A kind of evidence and its subject, such as ("removed", "mapping").
Feature = tuple[str, str]

IDENTIFIER = re.compile(r"[A-Za-z_]\w{1,80}")
_WORD = re.compile(r"[A-Z]+\d*(?![a-z])|[A-Z]?[a-z]+\d*")
_PHRASE_WORD = re.compile(r"[a-z][a-z_]*")
_PHRASE_LENGTH = 3


def operator_key(name: str) -> str:
    """The same for GroupNormalization, group_normalization and groupnormalization."""
    return name.replace("_", "").lower()


@lru_cache(maxsize=1 << 16)
def words(name: str) -> tuple[str, ...]:
    """Stems, so that `checker` meets `check_model` and `parser` meets `parsing`."""
    found = (word.lower() for word in _WORD.findall(name))
    return tuple(re.sub(r"(?<=...)(?:ers?|ing|ion|e?d|e?s|e)$", "", w) for w in found if w[2:])


def runs(name: str) -> Iterator[str]:
    """Each run of an identifier's words, as an operator key: test_reduce_sum holds reducesum."""
    parts = [word.lower() for word in _WORD.findall(name)][:16]
    for start in range(len(parts)):
        for end in range(start + 1, min(start + 5, len(parts)) + 1):
            run = "".join(parts[start:end])
            yield run
            if run[-1].isdigit():
                yield run.rstrip("0123456789")


def phrases(text: str) -> Iterator[str]:
    found = _PHRASE_WORD.findall(text.lower())
    for start in range(len(found) - _PHRASE_LENGTH + 1):
        yield " ".join(found[start : start + _PHRASE_LENGTH])
