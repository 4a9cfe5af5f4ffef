"""The Porter2 stemmer as it stood when METEOR 1.5 was released.

Snowball 3 revised it ("added" now gives "add", and then gave "ad"), so a current stemming library
would change which words match.
"""

import re
from functools import lru_cache

_IRREGULAR = {
    "skis": "ski",
    "skies": "sky",
    "dying": "die",
    "lying": "lie",
    "tying": "tie",
    "idly": "idl",
    "gently": "gentl",
    "ugly": "ugli",
    "early": "earli",
    "only": "onli",
    "singly": "singl",
} | {word: word for word in ("sky", "news", "howe", "atlas", "cosmos", "bias", "andes")}
_NOT_INFLECTED = {
    "inning",
    "outing",
    "canning",
    "herring",
    "earring",
    "proceed",
    "exceed",
    "succeed",
}
_STEP_2 = {
    "tional": "tion", "enci": "ence", "anci": "ance", "abli": "able", "entli": "ent",
    "izer": "ize", "ization": "ize", "ational": "ate", "ation": "ate", "ator": "ate",
    "alism": "al", "aliti": "al", "alli": "al", "fulness": "ful", "ousli": "ous",
    "ousness": "ous", "iveness": "ive", "iviti": "ive", "biliti": "ble", "bli": "ble",
    "ogi": "og", "fulli": "ful", "lessli": "less", "li": "",
}  # fmt: skip
_STEP_3 = {
    "tional": "tion", "ational": "ate", "alize": "al", "icate": "ic", "iciti": "ic", "ical": "ic",
    "ful": "", "ness": "", "ative": "",
}  # fmt: skip
_STEP_4 = dict.fromkeys(
    ("al", "ance", "ence", "er", "ic", "able", "ible", "ant", "ement", "ment", "ent", "ism", "ate",
     "iti", "ous", "ive", "ize", "ion"),
    "",
)  # fmt: skip
_ONLY_AFTER = {"ogi": ("l",), "li": tuple("cdeghkmnrt"), "ion": ("s", "t")}
_LONGEST_SUFFIX = 7

# A "y" that acts as a consonant is written "Y" while the word is worked on.
_CONSONANT_Y = re.compile(r"(^|[aeiouy])y")
_VOWEL = re.compile(r"[aeiouy]")
_SYLLABLE = re.compile(r"[aeiouy][^aeiouy]")
_SHORT_ENDING = re.compile(r"(?:[^aeiouy][aeiouy][^aeiouywxY]|^[aeiouy][^aeiouy])$")
_FIXED_FIRST_REGION = re.compile(r"gener|commun|arsen")
_VERB_ENDING = re.compile(r"(?:eed|ed|ing)(?:ly)?$")
_DOUBLES = ("bb", "dd", "ff", "gg", "mm", "nn", "pp", "rr", "tt")


@lru_cache(maxsize=2**16)
def stem(word: str) -> str:
    """The stem of a lower-case word."""
    if word in _IRREGULAR or len(word) < 3:
        return _IRREGULAR.get(word, word)
    word = _CONSONANT_Y.sub(r"\1Y", word.removeprefix("'"))
    fixed = _FIXED_FIRST_REGION.match(word)
    region_1 = fixed.end() if fixed else _after_syllable(word, 0)
    region_2 = _after_syllable(word, region_1)
    word = _without_plural(re.sub(r"'(?:s'?)?$", "", word) if "'" in word else word)
    if word not in _NOT_INFLECTED:
        word = _without_verb_ending(word, region_1)
        if len(word) > 2 and word[-1] in "yY" and word[-2] not in "aeiouy":
            word = word[:-1] + "i"
        word = _replace_suffix(word, _STEP_2, region_1)
        word = _replace_suffix(word, _STEP_3, region_2 if word.endswith("ative") else region_1)
        word = _replace_suffix(word, _STEP_4, region_2)
        word = _without_last_letter(word, region_1, region_2)
    return word.replace("Y", "y")


def _after_syllable(word: str, start: int) -> int:
    syllable = _SYLLABLE.search(word, start)
    return syllable.end() if syllable else len(word)


def _without_plural(word: str) -> str:
    if word.endswith("sses"):
        return word[:-2]
    if word.endswith(("ied", "ies")):
        return word[:-2] if len(word) > 4 else word[:-1]
    if word.endswith("s") and not word.endswith(("us", "ss")) and _VOWEL.search(word[:-2]):
        return word[:-1]
    return word


def _without_verb_ending(word: str, region_1: int) -> str:
    ending = _VERB_ENDING.search(word)
    if not ending:
        return word
    base = word[: ending.start()]
    if ending[0].startswith("eed"):
        return base + "ee" if len(base) >= region_1 else word
    if not _VOWEL.search(base):
        return word
    if base.endswith(_DOUBLES):
        return base[:-1]
    is_short = len(base) == region_1 and _SHORT_ENDING.search(base)
    return base + "e" if is_short or base.endswith(("at", "bl", "iz")) else base


def _replace_suffix(word: str, replacements: dict[str, str], region: int) -> str:
    """Replaces the longest matching suffix, if it lies within the region."""
    for start in range(max(0, len(word) - _LONGEST_SUFFIX), len(word) - 1):
        if (suffix := word[start:]) in replacements:
            allowed = start >= region and word[:start].endswith(_ONLY_AFTER.get(suffix, ""))
            return word[:start] + replacements[suffix] if allowed else word
    return word


def _without_last_letter(word: str, region_1: int, region_2: int) -> str:
    base = word[:-1]
    if word.endswith(("e", "ll")) and len(base) >= region_2:
        return base
    if word.endswith("e") and len(base) >= region_1 and not _SHORT_ENDING.search(base):
        return base
    return word
