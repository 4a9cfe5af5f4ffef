"""The shapes of Penn Treebank tokens in ASCII text, as Stanford's tokeniser 3.4.1 is seen to cut.

At each place the longest match wins, and the earlier rule wins a tie. A group named `token` marks
the part to take, when the rest is only context; the context counts towards the length.
"""

import html
import re
from collections.abc import Callable
from typing import NamedTuple


class Rule(NamedTuple):
    pattern: re.Pattern[str]
    spelling: Callable[[str], str]


def _rule(pattern: str, spelling: Callable[[str], str] = str) -> Rule:
    return Rule(re.compile(pattern, re.ASCII), spelling)


def _any_of(words: str) -> str:
    longest_first = sorted(words.split(), key=len, reverse=True)
    return f"(?i:{'|'.join(map(re.escape, longest_first))})"


def _capitalised(words: str) -> str:
    return "|".join(f"{word[0]}(?i:{re.escape(word[1:])})" for word in words.split())


def _name_brackets(token: str) -> str:
    return token.replace("(", "-lrb-").replace(")", "-rrb-")


def _plain_ampersand(token: str) -> str:
    return token.replace("&amp;", "&")


def _dropped(token: str) -> str:
    return ""


# These keep their dot: the first kind only before a number, and the last even before a letter.
_NUMBERING = "art ca fig figs no nos op pp prop"
_TITLES = """adj adm adv alex assoc asst atty attys ave brig capt cf cie cmdr col comdr cpl dept det
    dr drs elec ens ft gen gov govs hon insp invt jos lieut lt maj messrs mlle mme mr mrs ms msgr mt
    natl pfc ph pres prof profs pvt rep reps rev sen sens sfc sgt spc st ste supt supts treas vs
    wm"""
_ENDINGS = """al ala apr ariz assn aug bancorp bhd bldg blvd bros calif co colo conn corp cos ct dak
    dec ed.d esq est etc ext feb fla fri ga inc ind intl jan jr jul jun kan kans ky ltd mar md mich
    minn mo mon mont neb nev nov oct okla penn ph.d plc rd rt sep sept seq sq sr sys tel tenn thu
    thurs tue tues univ va vt wed wis wisc wyo"""
_STATES_THAT_ARE_WORDS = "Ark Az Del Ill La Mass Miss Ore Pa Tex Wash"
_SENTENCE_OPENERS = """A About According Additionally After An As At But Earlier He Her Here However
    If In It Last Many More Mr. Ms. Now Once One Other Our She Since So Some Such That The Their
    Then There These They This We What When While Yet You"""
_FILE_TYPES = """bat bmp c cgi class cpp dll doc docx exe gif gz h htm html jar java jpeg jpg mov
    mp3 pdf php pl png ppt ps py sql tar txt wav x xml zip"""
_RUN_TOGETHER = {"cannot": 3, "gonna": 3, "wanna": 3, "gotta": 3, "lemme": 3, "gimme": 3}
SPLIT_WORDS = {word: f"{word[:cut]} {word[cut:]}" for word, cut in _RUN_TOGETHER.items()}
_SYMBOLS = {"[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-", "(": "-lrb-", ")": "-rrb-"}

_LETTER = r"(?:[A-Za-z]|&[aeiouAEIOU](?i:acute|grave|uml);)"
_WORD = rf"{_LETTER}(?:{_LETTER}|\d)*(?:[.!?]{_LETTER}(?:{_LETTER}|\d)*)*"
_QUOTE = r"(?:'|&apos;)"
_ANY_QUOTE = r"(?:['`]|&apos;)"
_CLITIC = rf"{_QUOTE}(?i:[msd]|re|ve|ll)"
_NOT = rf"[nN]{_ANY_QUOTE}[tT]"
_INITIALS = r"[A-Za-z](?:\.[A-Za-z])+"
_PART = rf"(?:[dDoOlL]{_ANY_QUOTE}[A-Za-z0-9])?[A-Za-z0-9]+"
_COMPOUND = rf"{_PART}(?:[-_]{_PART})*"
_DOTTED_COMPOUND = rf"[A-Za-z0-9][A-Za-z0-9.,]*(?:-(?:{_INITIALS}\.|[A-Za-z0-9]+))+"
_SLASH_PART = r"[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}"
_FIRM = r"[A-Z]+(?:(?:&amp;|[+&])[A-Z]+)+"
_ENDING = rf"(?:{_any_of(_ENDINGS)}|{_capitalised(_STATES_THAT_ARE_WORDS)}|(?i:pp?t)[ey][sS]?)\."
_TITLE = rf"(?:{_INITIALS}|{_any_of(_TITLES)}|[mM][ft][gG]|[A-Za-z])\."
_NAME = r"[A-Za-z][A-Za-z0-9_:.-]*"
_TAG = (
    rf"""<(?:[!?][A-Za-z-][^>\n]*|{_NAME}(?: +{_NAME}(?: *= *(?:'[^']*'|"[^"]*"))?)* */?"""
    rf"|/{_NAME}) *>"
)
_URL_END = r"""[^\s"<>|.!?(){},-]"""
_URL_PATH = rf"""(?:/[^\s"<>|()]+{_URL_END})?"""
_EYE = r"[-^x=~<>']"

ABBREVIATION = re.compile(rf"{_ENDING}|{_TITLE}|{_any_of(_NUMBERING)}\.")
SENTENCE_OPENER = re.compile(rf"\s*(?:{_capitalised(_SENTENCE_OPENERS)}|{_TAG})\s")

RULES = (
    _rule(r"(?i:c\+\+|[cf]#)"),
    _rule(r"(?i:(?P<token>can(?=not)|gon(?=na)|wan(?=na)|got(?=ta)|(?:lem|gim)(?=me))(?:not|..))"),
    _rule(r"(?i:(?P<token>'t)(?:is|was))"),
    _rule(_TAG),
    _rule(r"&(?i:mdash|ndash|md|nbsp);|&quot;", _dropped),
    _rule(r"&(?i:amp|lt|gt);", lambda token: html.unescape(token.lower())),
    _rule(r"&(?:(?i:ht|tl|ur|lr|qc|ql|qr|odq|cdq)|#\d+);"),
    # Words, and what is cut off them.
    _rule(rf"(?P<token>{_WORD}){_CLITIC}"),
    _rule(rf"(?P<token>[A-Za-z]*[A-MO-Za-mo-z]){_NOT}"),
    _rule(_WORD),
    # Words that keep an apostrophe.
    _rule(rf"{_QUOTE}(?i:n{_QUOTE}|em|till?|cause|[2-9]0s)|(?i:dunkin|somethin|ol|[ldj]){_QUOTE}"),
    _rule(r"(?P<token>'[nN])\s|&apos;[nN]"),
    _rule(rf"[A-HJ-XZn]{_ANY_QUOTE}[A-Za-z]{{2,}}"),
    _rule(rf"[A-Za-z]+[aeiouyAEIOUY]{_ANY_QUOTE}[aeiouA-Z][A-Za-z]*"),
    _rule(
        _any_of("cont'd. nor'easter c'mon e'er s'mores ev'ry li'l nat'l") + f"|[oO]{_ANY_QUOTE}[oO]"
    ),
    _rule(rf"(?P<token>[yY]{_QUOTE})[A-Za-z]"),
    # Addresses and handles.
    _rule(rf"""(?i:https?)://[^\s"<>|(){{}}]+{_URL_END}"""),
    _rule(rf"""(?i:www)\.(?:[^\s"<>|.!?(){{}},]+\.)+[A-Za-z]{{2,4}}{_URL_PATH}"""),
    _rule(rf"(?:[a-z#%&*+~]+\.)+(?i:com|net|org|edu){_URL_PATH}"),
    _rule(r"""(?:<|&lt;)?[A-Za-z0-9][^\s"<>|(){}]*@(?:[^\s"<>|(){}.]+\.)*[^\s"<>|(){}.]+>?"""),
    _rule(rf"@[A-Za-z_]\w*|#{_LETTER}+"),
    _rule(rf"(?P<token>{_CLITIC})[^A-Za-z]", html.unescape),
    _rule(rf"{_NOT}|(?=&){_CLITIC}", html.unescape),
    # Dates, numbers and fractions.
    _rule(r"\d{1,2}[-/]\d{1,2}[-/]\d{2,4}"),
    _rule(r"[-+]?(?:\d*(?:[.:,]\d+)+|\d+)"),
    _rule(r"(?:\d{1,4}[- ])?\d{1,4}\\?/\d{1,4}"),
    _rule(r"(?i:-[lr][rcs]b-|c\.d\.s|pro-|anti-|s&p-500|s&ls|cap'n|c'est)"),
    _rule(rf"{_SLASH_PART}(?:\\?/{_SLASH_PART}){{1,2}}"),
    _rule(r"[A-Z]*\$"),
    # Abbreviations, and anything with a dot that plainly does not end the sentence.
    _rule(rf"(?P<token>[A-Za-z])\.\s{SENTENCE_OPENER.pattern}"),
    _rule(rf"(?P<token>{_ENDING})[\s\S]{{0,2}}"),
    _rule(_TITLE),
    _rule(rf"(?P<token>{_any_of(_NUMBERING)}\.)\s?\d"),
    _rule(rf"(?P<token>{_QUOTE}\d\d)\s"),
    _rule(rf"(?P<token>[A-Za-z0-9]+(?:\.[A-Za-z0-9]+)*\.{_any_of(_FILE_TYPES)})[\s.?!,]"),
    _rule(rf"(?P<token>(?:{_DOTTED_COMPOUND}|{_WORD}|{_COMPOUND})\.)[,;:]"),
    _rule(rf"(?P<token>{_FIRM}\.)[,;:]", _plain_ampersand),
    _rule(
        r"(?:\(\d{2,3}\) ?|\+{0,2}(?:\d{2,4}[- ])?\d{2,4}[- ])\d{3,4}[- ]?\d{3,5}"
        r"|(?:\+{0,2}\d{2,4}\.)?\d{2,4}\.\d{3,4}\.\d{3,5}",
        _name_brackets,
    ),
    # Smileys and punctuation.
    _rule(r"(?P<token>[<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]])[^A-Za-z0-9]", _name_brackets),
    _rule(rf"{_EYE}_{_EYE}|\({_EYE}[_.]?{_EYE}\)|\([\^x=~<>']-[\^x=~<>'`]\)", _name_brackets),
    _rule(r"-{5,}|[?!]{2,}|\*+|(?:\\\*){1,3}|@+|#+|_+|<<|>>"),
    _rule(r"\.{3,5}|(?:\. ){2,4}\.|-{1,4}|''|``|&apos;|[\"'`.?!,:;]", _dropped),
    _rule(_DOTTED_COMPOUND),
    _rule(_COMPOUND),
    _rule(_FIRM, _plain_ampersand),
    _rule(r"[!-~]", lambda token: _SYMBOLS.get(token, token)),
)
