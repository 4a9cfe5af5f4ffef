"""Tidies a language model's answers."""

import re

from dvcray.text.sentences import sentence_spans

_THINKING = re.compile(r"<think>.*?(</think>|$)", re.DOTALL)
_PREAMBLE = re.compile(r"\A(?:[-*#.\s]+|\d+[.)]\s|(?:Sure|Certainly|Okay)[!.,]|[^\n]*:\s*\n)*+")
_ENDS = ".!?\u3002\uff01\uff1f\u0964"
_ENDS_IN_QUOTE = re.compile(rf'[{_ENDS}]"\Z')
_LINK = (
    r"(?:an?|the|his|her|its|their|in|on|at|to|into|onto|with|by|near|from|of|for|over|under|"
    r"up|down|around|through|towards?|away|behind|next|and)\b"
)
# English alone: "is", a verb in -s that follows a singular subject, or a posture.
_HAS_VERB = re.compile(
    rf"\b(?:is|are|has|standing|sitting|lying)\b|\AAn? (?:(?!{_LINK})[\w-]+ ){{1,3}}\w+[^\Ws']s\b"
)
_NO_PARTICIPLE = (
    r"(?:\w*thing|[^\Waeiouy]+ing|during|including|ceiling|building|painting|drawing|railing|"
    r"earring|awning|bedding|lighting|flooring|icing|frosting|dressing|pudding|morning|evening)\b"
)
_AFTERTHOUGHT = re.compile(
    rf"(?!{_NO_PARTICIPLE})(?:(?:hold|wear|carry)ing .*|[a-z]+ing(?: (?!and\b){_LINK}.*)?)"
)


def first_sentence(answer: str) -> str:
    """Gives an answer's first sentence, with no markup and with a full stop."""
    answer = _THINKING.sub("", answer[:4000]).replace("**", "").replace("\ufffd", "")
    line = " ".join(_PREAMBLE.sub("", answer.strip()).partition("\n")[0].split())
    text = next((line[:after] for _, after in sentence_spans(line)), "").strip(",;: ")
    # A quotation keeps its marks unless the sentence ends within it.
    text = text.replace('"', "") if text.count('"') % 2 or _ENDS_IN_QUOTE.search(text) else text
    return with_full_stop(text.rstrip(f"{_ENDS}* "))


def without_afterthought(sentence: str) -> str:
    """Drops last clauses such as ", holding a phone", which a small model mostly invents.

    What stays must have a verb of its own, so "A man, wearing a hat, riding a bike." is kept whole.
    """
    parts = sentence.removesuffix(".").split(", ")
    count = len(parts)
    while count > 1 and _AFTERTHOUGHT.fullmatch(parts[count - 1]):
        count -= 1
    kept = ", ".join(parts[:count])
    return with_full_stop(kept) if count < len(parts) and _HAS_VERB.search(kept) else sentence


def with_full_stop(text: str) -> str:
    return (
        text
        if not text or text[-1] in _ENDS
        else text + ("\u3002" if "\u3040" <= text[-1] <= "\u9fff" else ".")
    )
