"""Penn Treebank tokenisation, as the COCO caption tools apply it before every caption metric."""

import re
from collections.abc import Iterator
from functools import lru_cache

from dvcray.metrics.token_rules import ABBREVIATION, RULES, SENTENCE_OPENER, SPLIT_WORDS

_UNPRINTABLE = re.compile(r"[^\t -~]")
# Most of any caption is plain words, which no rule need look at.
_PLAIN_WORDS = re.compile(rf"(?:[A-Za-z]+,?\s|\s|(?!{ABBREVIATION.pattern})[A-Za-z]+\.\n)*")
_FINAL_INITIAL = re.compile(r"\b[A-Za-z]\.\s*$")


@lru_cache(maxsize=2**12)
def tokenize(sentence: str) -> str:
    """Lower-case tokens joined by spaces, without quotes and the common punctuation marks.

    Anything outside ASCII counts as a space. A space within a token, as in "1 1/2", is no-break.
    """
    line = _UNPRINTABLE.sub(" ", sentence) + "\n"
    # The Java tool reads sentences as lines of one file, and drops the dot of a final "b." if the
    # next line opens like a sentence. Going by this line instead keeps scores free of order.
    followed = _FINAL_INITIAL.search(line) and SENTENCE_OPENER.match(line)
    return " ".join(_tokens(line + "A " if followed else line, len(line))).lower()


def _tokens(text: str, end: int) -> Iterator[str]:
    place = 0
    while place < end:
        plain = _PLAIN_WORDS.match(text, place, end)
        if plain and plain.end() > place:
            for word in plain[0].replace(",", " ").replace(".", " ").lower().split():
                yield SPLIT_WORDS.get(word, word)
            place = plain.end()
        else:
            token, place = _longest_token(text, place)
            if token:
                yield token.replace(" ", "\N{NO-BREAK SPACE}")


def _longest_token(text: str, start: int) -> tuple[str, int]:
    """The token that begins at a place, and where it ends."""
    candidates = [(match, rule) for rule in RULES if (match := rule.pattern.match(text, start))]
    match, rule = max(candidates, key=lambda candidate: candidate[0].end())
    end = match.end(match.lastgroup or 0)
    return rule.spelling(text[start:end]), end
