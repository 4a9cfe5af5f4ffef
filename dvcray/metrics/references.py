"""Puts reference files in a form that does not depend on how they were ordered or spelled."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from hashlib import sha256
from typing import Any, TypeVar

from dvcray.events import Event, bare_id, match_ids
from dvcray.metrics.cider import Frequencies
from dvcray.metrics.ngrams import Items
from dvcray.runtime.groups import within_budget

_Entry = TypeVar("_Entry")
_CHARACTERS_PER_PART = 500_000
_WORD = re.compile(r"[a-zA-Z]+")


class References:
    """The true events and paragraphs. Without `paragraphs`, they are the sentences, joined."""

    def __init__(
        self,
        files: Sequence[Mapping[str, Sequence[Event]]],
        paragraphs: Sequence[Mapping[str, str]],
    ) -> None:
        ordered_files, self.fingerprint = _in_fixed_order(files, _scored_content)
        self.files = with_shared_ids(ordered_files)
        self.video_ids = frozenset(key for file in self.files for key in file)
        joined = ({key: join_sentences(file[key]) for key in file} for file in self.files)
        ordered_texts, fingerprint = _in_fixed_order(paragraphs or joined, str)
        self.paragraphs_fingerprint = fingerprint if paragraphs else None
        self.paragraphs: dict[str, list[str]] = {}
        for file in with_shared_ids(ordered_texts, self.video_ids):
            for video_id, text in file.items():
                self.paragraphs.setdefault(video_id, []).append(letters_only(text))

    @cached_property
    def paragraph_frequencies(self) -> Frequencies:
        """CIDEr's document frequencies, which come from every video's paragraphs."""
        references = list(self.paragraphs.values())
        sizes = [sum(map(len, texts)) for texts in references]
        parts = (references[part] for part in within_budget(sizes, _CHARACTERS_PER_PART))
        return Frequencies.of(Items([""] * len(part), part) for part in parts)


def join_sentences(events: Iterable[Event]) -> str:
    return " ".join(event.sentence for event in events)


def letters_only(text: str) -> str:
    return " ".join(_WORD.findall(text)).lower()


def _in_fixed_order(
    files: Iterable[Mapping[str, _Entry]], content: Callable[[_Entry], Any]
) -> tuple[list[Mapping[str, _Entry]], str]:
    """Sorts files by number of videos and then by length, largest first, and fingerprints them.

    Order shows in one place: when no paragraph of a video matches at all, METEOR counts the first
    one's length. This order is the one in which ActivityNet's files are given in published work.
    """

    def rank(file: Mapping[str, _Entry]) -> tuple[int, int, str]:
        entries = sorted(json.dumps([bare_id(key), content(entry)]) for key, entry in file.items())
        text = "".join(entries)
        return -len(file), -len(text), sha256(text.encode()).hexdigest()

    ranked = sorted(((rank(file), file) for file in files), key=lambda pair: pair[0])
    digests = "".join(digest for (_, _, digest), _ in ranked)
    return [file for _, file in ranked], sha256(digests.encode()).hexdigest()[:12]


def _scored_content(events: Sequence[Event]) -> list[tuple[float, float, str]]:
    return [(float(e.start_seconds), float(e.end_seconds), e.sentence) for e in events]


def with_shared_ids(
    files: Iterable[Mapping[str, _Entry]], known_ids: Iterable[str] = ()
) -> list[dict[str, _Entry]]:
    """Gives each video one id in all the files, though only some may give it a `v_` prefix."""
    known, renamed = set(known_ids), []
    for file in files:
        spellings = match_ids(sorted(file), known)
        renamed.append({spellings.get(key, key): entry for key, entry in file.items()})
        known.update(renamed[-1])
    return renamed
