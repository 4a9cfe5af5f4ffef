"""Finds every way in which words of a hypothesis could match its reference's, for many pairs."""

from typing import NamedTuple

import numpy as np

from dvcray.metrics.meteor.relations import EXACT, PARAPHRASE_OF_HYPOTHESIS, relate
from dvcray.metrics.ragged import Ints, gather_rows, offsets_of, spread
from dvcray.metrics.words import Texts

MAX_MATCHES = 2_000_000


class TooManyMatchesError(Exception):
    """The batch would take minutes and gigabytes to align."""


class Matches(NamedTuple):
    """Columns with a row per match. Starts count words from the beginning of each text."""

    pair: Ints
    kind: Ints
    start: Ints  # in the hypothesis
    length: Ints
    reference_start: Ints
    reference_length: Ints

    def rows(self, chosen: Ints) -> "Matches":
        return Matches(*(column[chosen] for column in self))


def find_matches(texts: Texts, hypotheses: Ints, references: Ints) -> Matches:
    """The matches of the pairs of texts with these numbers, by pair and start in the reference."""
    found, relations = relate(texts)
    num_terms = len(relations.offsets) - 1
    cells = found.text * num_terms + found.term
    occurs = np.zeros(len(texts.lengths) * num_terms, np.bool_)
    occurs[cells] = True

    # From each term of a reference, to the terms related to it, to their places in the hypothesis.
    pairs, theirs = gather_rows(found.offsets, references)
    origin, relation = gather_rows(relations.offsets, found.term[theirs])
    wanted = (hypotheses[pairs] * num_terms)[origin] + relations.term[relation]
    hits = np.flatnonzero(occurs[wanted])
    # Equal texts are matched word for word, where the search could otherwise lose its way.
    is_equal = (hypotheses == references)[pairs[origin[hits]]]
    hits = hits[~is_equal | (relations.kind[relation[hits]] == EXACT)]
    by_cell = cells.argsort()
    cells, wanted = cells[by_cell], wanted[hits]
    starts = cells.searchsorted(wanted)
    counts = cells.searchsorted(wanted, "right") - starts
    if counts.sum() > MAX_MATCHES:
        raise TooManyMatchesError
    hit, places = spread(starts, counts)
    ours, origin, relation = by_cell[places], origin[hits[hit]], relation[hits[hit]]
    theirs = theirs[origin]
    matches = Matches(
        pairs[origin],
        relations.kind[relation],
        found.start[ours],
        found.length[ours],
        found.start[theirs],
        found.length[theirs],
    )
    return matches.rows(_trial_order(matches, relations.rank[relation], texts.lengths[references]))


def _trial_order(matches: Matches, ranks: Ints, reference_lengths: Ints) -> Ints:
    """The order in which the Java tool tries a word's matches, which settles the search's ties."""
    from_hypothesis = matches.kind == PARAPHRASE_OF_HYPOTHESIS
    num_starts, num_ranks = matches.start.max(initial=0) + 1, ranks.max(initial=0) + 1
    num_lengths = max(matches.length.max(initial=0), matches.reference_length.max(initial=0)) + 1
    within_kind = np.where(
        from_hypothesis,
        (matches.start * num_lengths + matches.length) * num_ranks + ranks,
        (matches.reference_length * num_ranks + ranks) * num_starts + matches.start,
    )
    word = offsets_of(reference_lengths)[matches.pair] + matches.reference_start
    kind_of_word = word * (PARAPHRASE_OF_HYPOTHESIS + 1) + matches.kind
    order: Ints = (kind_of_word * (num_starts * num_lengths * num_ranks) + within_kind).argsort()
    return order
