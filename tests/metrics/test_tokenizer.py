import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dvcray.metrics.tokenizer import tokenize

JAVA_TOKENS = json.loads((Path(__file__).parent / "data" / "java_tokens.json").read_bytes())


@pytest.mark.parametrize("line", JAVA_TOKENS, ids=lambda line: line[:24])
def test_tokens_equal_the_java_tools(line):
    assert tokenize(line) == JAVA_TOKENS[line]


@pytest.mark.parametrize(
    ("sentence", "tokens"),
    [
        ("Sauté it 🔥 well", "saut it well"),
        ("one\r\ntwo\tthree\x0cfour\x00five", "one two three four five"),
        ("", ""),
        (" ... ", ""),
        ("lone \ud83d surrogate", "lone surrogate"),
    ],
    ids=["non-ascii", "breaks", "empty", "punctuation", "surrogate"],
)
def test_awkward_characters_are_spaces(sentence, tokens):
    assert tokenize(sentence) == tokens


def test_a_final_initial_is_read_as_if_the_next_line_opened_like_this_one():
    assert tokenize("The man takes vitamin C.") == "the man takes vitamin c"
    assert tokenize("add vitamin c.") == "add vitamin c."


@given(st.text() | st.text("aAn't1 .,-/&;<>@:()", max_size=20))
def test_any_text_gives_lower_case_tokens_with_single_spaces(text):
    tokens = tokenize(text)
    assert tokens == tokens.lower()
    assert not tokens or all(tokens.split(" "))
