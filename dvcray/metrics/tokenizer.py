"""Penn Treebank tokenisation."""

import re

_TOKEN = re.compile(r"\w+?(?=n't\b)|n't|'(?:s|re|ll|ve|d|m)\b|\w+(?:[-/.]\w+)*|[^\s\w]")


def tokenize(sentence: str) -> str:
    text = re.sub(r"[^\x00-\x7f]", " ", sentence).lower()
    return " ".join(token for token in _TOKEN.findall(text) if token not in "\"'`.?!,:-;")
