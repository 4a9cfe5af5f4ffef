"""What spreadsheets do to text cells, and the apostrophe that stops them."""

import re

_MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    "|nov(ember)?|dec(ember)?"
)
_FORMULA_OR_BOOLEAN = re.compile(r"[\s=+\-@#\uff1d\uff0b\uff0d\uff20]|(true|false)\s*$", re.I)
_NUMBER_START = re.compile(rf"[\W\d]|{_MONTH}", re.I)
_WORD_IN_NUMBER = re.compile(rf"[etap]|[ap]m|{_MONTH}", re.I)

ERROR_VALUE = re.compile(r"#(NAME\?|VALUE!|REF!|NUM!|DIV/0!|N/A|ERROR!|SPILL!|##+)|Err:5\d\d")
"""What a spreadsheet saves in place of text that it took for a formula."""
ROUNDED_NUMBER = re.compile(r"-?\d([.,]\d+)?E\+\d{2,3}", re.I)
DATE = re.compile(rf"\d\d?-({_MONTH})(-\d\d)?|({_MONTH})-\d\d|\d\d?/\d\d?/\d{{2,4}}", re.I)
"""What a spreadsheet makes of an id such as `3-1`."""
TOTAL = re.compile(r"((.* )?(sub-?)?totals?|sum|summe|gesamt|average|mean|count) ?:?", re.I)


def escape(text: str) -> str:
    """Puts an apostrophe before text that would be taken for a formula, a number or a date."""
    return f"'{text}" if _needs_apostrophe(text) else text


def unescape(cell: str) -> str:
    """The exact inverse of `escape`."""
    return cell[1:] if cell.startswith("'") and _needs_apostrophe(cell) else cell


def _needs_apostrophe(text: str) -> bool:
    text = text.lstrip("'")
    if _FORMULA_OR_BOOLEAN.match(text):
        return True
    return bool(
        _NUMBER_START.match(text)
        and re.search(r"\d", text)
        and all(map(_WORD_IN_NUMBER.fullmatch, re.findall(r"[^\W\d]+", text)))
    )
