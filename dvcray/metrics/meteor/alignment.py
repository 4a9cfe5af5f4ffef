"""Chooses among possible matches by METEOR's beam search."""

from operator import itemgetter
from typing import Any

from dvcray.metrics.meteor.matching import EXACT, Match

BEAM_WIDTH = 40
_CHUNK = 1 << 40
_WORD = 1 << 60


def align(matches: list[list[Match]], num_words: int) -> list[Match]:
    cover_h, cover_r = [0] * num_words, [0] * len(matches)
    for options in matches:
        for _, a, b, c, d in options:
            for i in range(a, b):
                cover_h[i] += 1
            for i in range(c, d):
                cover_r[i] += 1
    beam: list[Any] = [(0, 0, -1, 0, None, None)]
    for j, options in enumerate(matches):
        prepared = []
        for m in options:
            kind, a, b, c, d = m
            gain = 2 if kind == EXACT else (b - a) // 2 + (d - c) // 2
            prepared.append(((1 << b) - (1 << a), a, b, d, gain * _WORD, abs(a - c), m))
        forced = len(options) == 1 and max(cover_h[a:b] + cover_r[c:d]) == 1
        following = []
        for path in beam:
            cost, used, end, next_j, _, _ = path
            if next_j > j:
                following.append(path)
                continue
            for mask, a, b, d, gain, distance, m in prepared:
                if not used & mask:
                    broken = _CHUNK if end != -1 and end != a else 0
                    following.append((cost - gain + broken, used | mask, b, d, m, path))
                    cost += distance
            if not forced:
                following.append((cost + (_CHUNK if end != -1 else 0), used, -1, j, None, path))
        following.sort(key=itemgetter(0))
        beam = following[:BEAM_WIDTH]
    path = min(beam, key=lambda path: path[0] + (_CHUNK if path[2] != -1 else 0))
    chosen = []
    while path:
        if path[4]:
            chosen.append(path[4])
        path = path[5]
    return chosen[::-1]
