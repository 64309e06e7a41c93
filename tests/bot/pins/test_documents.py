"""Each scalar's span holds that scalar, however the document is written."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from bot.pins.documents import Unreadable, read_toml, read_yaml

words = st.text("abé#.=-:[] 😀1", min_size=1, max_size=6).map(lambda text: f"x{text}x")
tables = st.dictionaries(
    words,
    st.recursive(
        words,
        lambda inner: st.lists(inner, min_size=1) | st.dictionaries(words, inner, min_size=1),
        max_leaves=5,
    ),
    min_size=1,
    max_size=3,
)


def value_of(node, text):
    if node.kind == "scalar":
        return text[slice(*node.span)]
    values = [value_of(child, text) for child in node.children]
    names = [child.name for child in node.children]
    return values if node.kind == "list" else dict(zip(names, values, strict=True))


@given(tables, st.booleans())
def test_yaml(table, is_flow):
    text = yaml.dump(table, default_flow_style=is_flow, allow_unicode=True, width=9999)
    assert value_of(read_yaml(text), text) == [table]


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(key)} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", # 'a\"\n".join(map(toml, value)) + "]"
    quote = ["'", '"'][len(value) % 2]
    return quote + value + quote


@given(tables)
def test_toml(table):
    text = "\n".join(f"[a.{toml(key)}]\nb = {toml(item)}" for key, item in table.items())
    assert value_of(read_toml(text), text) == {"a": {k: {"b": item} for k, item in table.items()}}


@pytest.mark.parametrize(("read", "start"), [(read_yaml, ""), (read_toml, "a = ")])
def test_endless_nesting_is_refused(read, start):
    with pytest.raises(Unreadable):
        read(start + "[" * 100_000 + json.dumps("a") + "]" * 100_000)
