import re

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bot.text import code, escape, fenced, one_line
from pipelines.progress import printable

PIECES = ["`", "```", "*", "_", "[", "](", ")", "<b>", "<!--", "&lt;", "\\", "|", "\n", "\r", " "]
PIECES += ["#1", "@a", "a", "1.", "-", "~~", "::", "##[", "\x1b[31m", "https://a.b", "GH-1", "!"]
TEXT = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)
markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@given(TEXT)
def test_escaped_text_reads_the_same_and_does_nothing(text):
    _, inline, _ = markdown.parse(escape(text + "z"))
    assert [child.type for child in inline.children] == ["text"]
    shown = inline.children[0].content
    assert shown.replace("\u200b", "") == one_line(text + "z")
    assert not re.search(r"@\w|#\d|GH-\d|://", shown)


@given(TEXT)
def test_code_stays_code(text):
    assert [token.type for token in markdown.parse(fenced(text))] == ["fence"]
    _, inline, _ = markdown.parse("see " + code(text + "z"))
    assert [child.type for child in inline.children] == ["text", "code_inline"]
    assert "<!--" not in fenced(text) + code(text)


@given(TEXT)
def test_printed_text_is_no_command_to_a_runner_or_terminal(text):
    assert not re.search(r"^\s*::|##\[|\x1b|\r", printable(text), re.MULTILINE)
