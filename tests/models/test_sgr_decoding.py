from collections import Counter
from itertools import product

import pytest
import torch

from dvcray.models.input_config import InputConfig
from dvcray.models.sgr.decoder import VIDEO
from dvcray.models.sgr.grounding import ground_apart, ground_in_order
from dvcray.models.sgr.paragraphs import Paragraphs, Texts
from dvcray.models.sgr.refining import (
    beam_search,
    log_probabilities,
    refiner_sources,
    sample_and_greedy,
)
from dvcray.text.vocabulary import BOUNDARY, UNKNOWN
from tests.models.tiny_sgr import EXAMPLES, VIDEOS, make_model


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def refiner_cache(model, rows=None):
    placed = model.sketch(VIDEOS, min_sentences=1)
    rows = torch.arange(len(placed.spans)) if rows is None else torch.tensor(rows)
    states, videos, spans = placed.states.take(rows), placed.videos[rows], placed.spans[rows]
    return model.refiner.remember(refiner_sources(placed.encoded, states, videos, spans))


def sketch_without_a_cache(model, video):
    encoded, paragraph, sentence, tokens = model.encode(model.snippets([video])), [], (), [BOUNDARY]
    while len(paragraph) < model.config.max_sentences:
        cache = model.sketcher.remember({VIDEO: encoded})
        logits = model.sketcher.logits(model.sketcher.read(torch.tensor([tokens]), cache))[0, -1]
        logits[[UNKNOWN, model.end_token if sentence else BOUNDARY]] = -torch.inf
        tokens.append(int(logits.argmax()) if len(sentence) < model.config.max_words else BOUNDARY)
        if tokens[-1] == model.end_token:
            break
        if tokens[-1] == BOUNDARY:
            paragraph, sentence = [*paragraph, sentence], ()
        else:
            sentence += (tokens[-1],)
    return paragraph


def flat(events):
    return [(e.start_seconds, e.end_seconds, e.sentence) for e in events]


def test_cached_sketches_of_a_batch_equal_uncached_ones_of_each_video():
    shapes = set()
    for model in map(make_model, range(12)):
        paragraphs = model.sketch(VIDEOS).paragraphs
        assert paragraphs == [sketch_without_a_cache(model, video) for video in VIDEOS]
        shapes.add(len({tuple(map(len, paragraph)) for paragraph in paragraphs}))
    assert max(shapes) > 1, "no row ever left a batch early"


def test_the_refiner_has_the_same_states_with_a_cache():
    model = make_model()
    whole = cache = refiner_cache(model)
    tokens = torch.randint(7, (cache.num_sources, 6))
    for step, expected in enumerate(model.refiner.read(tokens, whole).unbind(1)):
        states, cache = model.refiner(tokens[:, step, None], cache)
        torch.testing.assert_close(states[:, 0], expected, rtol=1e-4, atol=1e-4)


def test_a_sentence_has_the_states_from_its_boundary_to_its_last_word():
    paragraphs = Paragraphs.collate([[(2, 3), (4,)], [], [(5, 6, 2)]], end_token=7)
    assert paragraphs.texts.targets[paragraphs.texts.mask].tolist() == [
        2,
        3,
        0,
        4,
        0,
        7,
        7,
        5,
        6,
        2,
        0,
        7,
    ]
    states, mask = paragraphs.sentences(paragraphs.texts.inputs[..., None])
    inputs = [row[kept, 0].tolist() for row, kept in zip(states, mask, strict=True)]
    assert (inputs, paragraphs.videos.tolist()) == ([[0, 2, 3], [0, 4], [0, 5, 6, 2]], [0, 0, 2])


@pytest.mark.parametrize("seed", range(4))
def test_a_beam_of_one_is_greedy(seed):
    model = make_model(seed)
    cache = refiner_cache(model)
    _, greedy = sample_and_greedy(model.refiner, cache, 5, torch.rand(cache.num_sources, 1, 6))
    assert beam_search(model.refiner, cache, 5, width=1) == greedy
    for row, sentence in enumerate(greedy):
        states = model.refiner.read(
            torch.tensor([[BOUNDARY, *sentence]]), refiner_cache(model, [row])
        )
        assert tuple(model.refiner.logits(states)[0, :-1, 2:-1].argmax(1) + 2) == sentence


def every_sentence(model, max_words, temperature=1):
    sentences = [s for n in range(max_words) for s in product(range(2, 7), repeat=n + 1)]
    cache = refiner_cache(model, [0] * len(sentences))
    logs = log_probabilities(
        model.refiner, cache, Texts.of_sentences(sentences), max_words, temperature
    )
    return dict(zip(sentences, logs.tolist(), strict=True))


@pytest.mark.parametrize("seed", range(4))
def test_a_beam_wide_enough_for_everything_finds_the_best_sentence(seed):
    model = make_model(seed)
    logs = every_sentence(model, 3)
    best = max(logs, key=lambda sentence: logs[sentence] / (len(sentence) + 1))
    assert beam_search(model.refiner, refiner_cache(model, [0]), 3, width=160) == [best]


@pytest.mark.parametrize("temperature", [1, 0.5])
def test_sentences_are_sampled_with_the_probabilities_that_are_trained(temperature):
    model = make_model()
    logs = every_sentence(model, 2, temperature)
    chances = {sentence: torch.tensor(log).exp().item() for sentence, log in logs.items()}
    draws = torch.rand(1000, 4, 3)
    draws[0], draws[1] = 0, 1 - 2**-24
    sampled, _ = sample_and_greedy(
        model.refiner, refiner_cache(model, [0] * 1000), 2, draws, temperature
    )
    counts = Counter(sampled)
    assert sum(chances.values()) == pytest.approx(1)
    assert counts.keys() <= chances.keys()
    assert {s: counts[s] / 4000 for s in chances} == pytest.approx(chances, abs=0.025)


@pytest.mark.parametrize("change", [False, True])
@pytest.mark.parametrize("stop", ["ground", "refine", "full"])
def test_padding_changes_no_event(stop, change):
    num_events = 0
    for seed in range(4):
        model = make_model(seed, stop_after=stop, inputs=InputConfig(change=change))
        for example, events, described in zip(
            EXAMPLES, model.caption(VIDEOS), model.describe(EXAMPLES), strict=True
        ):
            assert flat(events) == flat(model.caption([example.video])[0])
            assert flat(described) == flat(model.describe([example])[0])
            assert [e[:2] for e in flat(described)] == [e[:2] for e in flat(example.events)]
            assert all(0 <= a < b <= example.video.duration_seconds for a, b, _ in flat(events))
            num_events += len(events)
    assert num_events > 10


def favour(decoder, token):
    norm = decoder.layers[-1].feedforward.finish.norm
    norm.weight.zero_()
    norm.bias.fill_(1)
    decoder.embedding.weight[token] = 9


def test_a_model_that_never_ends_is_made_to():
    model = make_model()
    favour(model.sketcher, 3)
    favour(model.refiner, 4)
    assert model.sketch(VIDEOS[:1]).paragraphs == [[(3,) * 5] * 4]
    assert [event.sentence for event in model.caption(VIDEOS)[0]] == ["cat cat cat cat cat."] * 4


def test_an_empty_sketch_gives_no_events_and_still_describes_and_grounds():
    model = make_model()
    favour(model.sketcher, model.end_token)
    assert model.caption(VIDEOS) == [[]] * 4
    assert [len(events) for events in model.describe(EXAMPLES)] == [2, 1, 0, 3]
    for ground in (ground_apart, ground_in_order):
        assert [e.sentence for e in ground(model, VIDEOS[1], ["A dog!", "cat"])] == [
            "A dog!",
            "cat",
        ]
