"""Splits a sentence into words, and joins them again, in any script."""

import re
import unicodedata
from collections.abc import Sequence

_SEPARATORS = re.compile(r'\\n|[,:!_;\-.?/"\\]')
_CURLY_APOSTROPHES = "\u2018\u2019"
# Catalan's middle dot, and Hebrew's geresh and gershayim.
_WITHIN_WORDS = "\u00b7\u05f3\u05f4"
# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words.
_UNSPACED = "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"


def split_words(sentence: str) -> list[str]:
    """PDVC's tokenisation: lower case, with apostrophes and brackets kept.

    In a script that has no spaces, each character is a word.
    """
    if not sentence.isascii():
        sentence = "".join(map(_plain, unicodedata.normalize("NFC", sentence)))
        sentence = re.sub(_UNSPACED, r" \g<0> ", sentence)
    return _SEPARATORS.sub(" ", sentence).lower().split()


def _plain(character: str) -> str:
    if character in _CURLY_APOSTROPHES:
        return "'"
    is_mark = not character.isascii() and unicodedata.category(character).startswith("P")
    return " " if is_mark and character not in _WITHIN_WORDS else character


def join_words(words: Sequence[str]) -> str:
    """Joins words into a sentence, which ends in a full stop unless it is empty."""
    text = re.sub(f"(?<={_UNSPACED}) (?={_UNSPACED})", "", " ".join(words))
    return text and text + ("\u3002" if "\u3040" <= text[-1] <= "\u9fff" else ".")
