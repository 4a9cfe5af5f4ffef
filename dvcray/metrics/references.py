"""Puts reference files in a form that does not depend on how they were ordered or spelled."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import sha256
from typing import Any, TypeVar

from dvcray.events import Event, bare_id, match_ids

_Entry = TypeVar("_Entry")


def in_fixed_order(
    files: Iterable[Mapping[str, _Entry]], content: Callable[[_Entry], Any]
) -> tuple[list[Mapping[str, _Entry]], str]:
    """The files with the most videos first, then the longest; and a fingerprint of them all.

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


def scored_content(events: Sequence[Event]) -> list[tuple[float, float, str]]:
    return [(float(e.start_seconds), float(e.end_seconds), e.sentence) for e in events]


def with_shared_ids(
    files: Iterable[Mapping[str, _Entry]], known_ids: Iterable[str] = ()
) -> list[dict[str, _Entry]]:
    """The files with each video under one id, though some give it a `v_` prefix and some not."""
    known, renamed = set(known_ids), []
    for file in files:
        spellings = match_ids(sorted(file), known)
        renamed.append({spellings.get(key, key): entry for key, entry in file.items()})
        known.update(renamed[-1])
    return renamed
