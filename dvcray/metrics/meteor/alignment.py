"""METEOR's beam search for an alignment, run on many pairs in step.

The search walks the reference from left to right. It prefers the most words covered, then the
fewest chunks, then the least distance between matched words. Two of its habits are not in the
paper, and published scores depend on both:

- A match that is not exact covers half its words on each side, rounded down.
- A match's distance is charged to the alternatives tried after it, and not to the match itself.
"""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from dvcray.metrics.meteor.matching import Matches, TooManyMatchesError
from dvcray.metrics.meteor.relations import EXACT
from dvcray.metrics.ragged import Ints, offsets_of, spread, stable_order

BEAM_WIDTH = 40
_NO_CHUNK = -1
# A path's used hypothesis words are bits in lanes. A lane repeats the next one's words in its upper
# half, so a phrase lies whole within the lane where it starts.
_LANE = 32


class _Moves(NamedTuple):
    """What a path may do at a reference word: take a match that starts there, or skip the word.

    The last move of all carries a path over a word that its latest match already covers.
    """

    offsets: Ints  # (slots + 1,) with a slot per reference word, and one to close each reference
    match: Ints  # -1 for no match
    start: Ints
    end: Ints
    reference_end: Ints
    gain: Ints
    distance: Ints
    lane: Ints
    mask: Ints


class _Beam(NamedTuple):
    """The paths of the unfinished pairs, by pair and then best first."""

    pair: Ints
    cost: Ints  # pair, words left uncovered, chunks and distance, as the digits of one number
    end: Ints  # of the open chunk, in the hypothesis
    reference_end: Ints
    used: Ints  # (paths, lanes)
    node: Ints  # its place in the search's history

    def rows(self, chosen: Ints) -> "_Beam":
        return _Beam(*(column.take(chosen, axis=0) for column in self))


def align(matches: Matches, lengths: Ints, reference_lengths: Ints) -> Matches:
    """The matches that the search keeps, given the lengths of each pair's two texts."""
    num_pairs = len(lengths)
    slots = offsets_of(reference_lengths + 1)
    moves = _list_moves(matches, offsets_of(lengths), slots)
    chunk_cost, word_cost, pair_cost = _digit_values(matches, lengths, reference_lengths)
    moves = moves._replace(gain=moves.gain * word_cost)
    pairs = np.arange(num_pairs)
    beam = _Beam(
        pairs,
        pairs * pair_cost,
        np.full(num_pairs, _NO_CHUNK),
        np.zeros(num_pairs, np.int64),
        np.zeros((num_pairs, lengths.max() // _LANE + 3), np.int64),
        np.zeros(num_pairs, np.int64),
    )
    parents, taken, num_nodes = [np.array([0])], [np.array([-1])], 1
    best_nodes = np.zeros(num_pairs, np.int64)
    last_places = set(reference_lengths.tolist())
    for place in range(max(last_places) + 1):
        beam, move = _advance(beam, moves, slots[beam.pair] + place, place, chunk_cost)
        parents.append(beam.node)
        taken.append(moves.match[move])
        beam = beam._replace(node=np.arange(num_nodes, num_nodes + len(move)))
        num_nodes += len(move)
        if place in last_places:
            is_done = reference_lengths[beam.pair] == place
            best = np.flatnonzero(is_done & (np.diff(beam.pair, prepend=-1) > 0))
            best_nodes[beam.pair[best]] = beam.node[best]
            beam = beam.rows(np.flatnonzero(~is_done))
    return matches.rows(_trace_back(best_nodes, np.concatenate(parents), np.concatenate(taken)))


def _advance(
    beam: _Beam, moves: _Moves, slot: Ints, place: int, chunk_cost: int
) -> tuple[_Beam, Ints]:
    """The best continuations at one reference word, and the move that made each."""
    is_carried, carry = beam.reference_end > place, len(moves.match) - 1
    first = np.where(is_carried, carry, moves.offsets[slot])
    path, move = spread(first, np.where(is_carried, 1, moves.offsets[slot + 1] - first))
    num_lanes = beam.used.shape[1]
    is_free = beam.used.ravel()[path * num_lanes + moves.lane[move]] & moves.mask[move] == 0
    free = np.flatnonzero(is_free)
    path, move = path[free], move[free]

    distance = offsets_of(moves.distance[move])
    num_moves = np.bincount(path, minlength=len(slot))
    is_open = (beam.end != _NO_CHUNK) & ~is_carried
    # Every move is first charged for ending the open chunk; one that extends it is refunded.
    cost = beam.cost + is_open * chunk_cost - distance[offsets_of(num_moves)[:-1]]
    cost = cost[path] + distance[:-1] - moves.gain[move]
    cost[np.flatnonzero(beam.end[path] == moves.start[move])] -= chunk_cost

    num_by_pair = np.bincount(beam.pair, num_moves).astype(np.int64)
    _, ranks = spread(offsets_of(num_by_pair)[:-1], np.minimum(num_by_pair, BEAM_WIDTH))
    kept = stable_order(cost)[ranks]
    path, move = path[kept], move[kept]
    used = beam.used.take(path, axis=0)
    cells, mask = np.arange(0, used.size, num_lanes) + moves.lane[move], moves.mask[move]
    used.ravel()[cells - 1] |= mask << _LANE
    used.ravel()[cells] |= mask
    used.ravel()[cells + 1] |= mask >> _LANE
    end = np.where(move == carry, beam.end[path], moves.end[move])
    reference_end = np.maximum(beam.reference_end[path], moves.reference_end[move])
    return _Beam(beam.pair[path], cost[kept], end, reference_end, used, beam.node[path]), move


def _list_moves(matches: Matches, word_offsets: Ints, slots: Ints) -> _Moves:
    slot = slots[matches.pair] + matches.reference_start
    # A match with no rival for any of its words is certain, so its first word cannot be skipped.
    is_certain = _has_no_rival(word_offsets[matches.pair] + matches.start, matches.length)
    is_certain &= _has_no_rival(slot, matches.reference_length)
    num_skips = np.ones(slots[-1], np.int64)
    num_skips[slot[is_certain]] = 0
    offsets = offsets_of(np.bincount(slot, minlength=slots[-1]) + num_skips)
    places = np.arange(len(slot)) + offsets_of(num_skips)[slot]

    def column(of_matches: Ints, of_others: int) -> Ints:
        values = np.full(offsets[-1] + 1, of_others)
        values[places] = of_matches
        return values

    start, length = matches.start, matches.length
    gain = np.where(matches.kind == EXACT, 2, length // 2 + matches.reference_length // 2)
    return _Moves(
        offsets,
        match=column(np.arange(len(slot)), -1),
        start=column(start, _NO_CHUNK - 1),
        end=column(start + length, _NO_CHUNK),
        reference_end=column(matches.reference_start + matches.reference_length, 0),
        gain=column(gain, 0),
        distance=column(np.abs(start - matches.reference_start), 0),
        lane=column(start // _LANE + 1, 1),
        mask=column(((1 << length) - 1) << start % _LANE, 0),
    )


def _has_no_rival(starts: Ints, lengths: Ints) -> npt.NDArray[np.bool_]:
    owners, words = spread(starts, lengths)
    return np.equal(np.bincount(owners, np.bincount(words)[words], len(starts)), lengths)


def _digit_values(matches: Matches, lengths: Ints, reference_lengths: Ints) -> tuple[int, int, int]:
    """What a chunk, a word and a pair add to a cost, each outweighing all that comes after it."""
    distances = np.bincount(matches.pair, np.abs(matches.start - matches.reference_start))
    chunk_cost = int(distances.max(initial=0)) + 1
    word_cost = chunk_cost * (int(np.minimum(lengths, reference_lengths).max()) + 1)
    pair_cost = word_cost * (int((lengths + reference_lengths).max()) + 1)
    if pair_cost * len(lengths) > np.iinfo(np.int64).max:
        raise TooManyMatchesError
    return chunk_cost, word_cost, pair_cost


def _trace_back(nodes: Ints, parents: Ints, taken: Ints) -> Ints:
    """The matches taken on the way to these nodes, in ascending order."""
    found = []
    while len(nodes):
        found.append(taken[nodes])
        nodes = parents[nodes]
        nodes = nodes[nodes > 0]
    chosen = np.concatenate(found)
    return np.sort(chosen[chosen >= 0])
