from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from dvcray.events import Event
from dvcray.models.pdvc.config import ProposalConfig
from dvcray.models.pdvc.criterion import proposal_loss
from dvcray.models.pdvc.proposals import Proposer
from dvcray.models.pdvc.spans import start_and_end
from tests.models.tiny_pdvc import collate, fresh_model, make_examples, phase_of, tiny_config

PROPOSED = ProposalConfig(enabled=True, width=12, max_overlap=0.4)
DURATIONS = torch.tensor([10.0, 30.0, 0.0])


def propose(**changes):
    torch.manual_seed(0)
    config = tiny_config(proposals=PROPOSED, **changes)
    proposer, memory = Proposer(config), torch.randn(3, sum(config.level_lengths), config.width)
    return proposer, memory, proposer(memory, DURATIONS)


def test_every_span_between_two_frames_is_scored_once():
    edges = torch.stack(start_and_end(propose()[2].all_spans), dim=1) * 18
    expected = [[start, end] for start in range(18) for end in range(start + 1, 19)]
    assert edges.round().tolist() == expected


def test_a_span_is_judged_by_its_own_cells():
    proposer, memory, before = propose()
    memory[:, 7] += 1
    changed = (proposer(memory, DURATIONS).all_logits - before.all_logits).abs().amax(0) > 1e-4
    starts, ends = start_and_end(before.all_spans)
    assert torch.equal(changed, (starts < 7.5 / 18) & (ends > 7.5 / 18))


def proposals_from(fits):
    """The best three of ten frames' spans, whose fits are given by start and end, or are tiny."""
    config = tiny_config(proposals=replace(PROPOSED, max_overlap=0.6), num_frames=10)
    proposer = Proposer(config).requires_grad_(False)
    proposer.output.weight.zero_()
    proposer.prior.copy_(
        torch.tensor([fits.get(s, 1e-3) for s in edges_of(proposer.spans)]).logit()
    )
    proposals = proposer(torch.zeros(1, 10, config.width), torch.ones(1))
    return edges_of(proposals.spans[0, :3]), proposals.logits[0, :3].sigmoid().tolist()


def edges_of(spans):
    return [*map(tuple, (torch.stack(start_and_end(spans), dim=1) * 10).round().int().tolist())]


def test_a_sure_span_silences_its_neighbour_and_a_doubtful_one_does_not():
    others = {(0, 2): 0.35, (6, 9): 0.25}
    spans, fits = proposals_from({(0, 4): 0.9} | others)
    assert spans == [(0, 4), (6, 9), (0, 2)]
    assert fits == pytest.approx([0.9, 0.25, 0.35 * (1 - 0.9 / 2)], abs=1e-4)
    assert proposals_from({(0, 4): 0.4} | others)[0] == [(0, 4), (0, 2), (6, 9)]


def test_a_duplicate_is_never_a_query():
    spans, _ = proposals_from({(0, 4): 0.4, (0, 5): 0.39, (6, 9): 0.05, (9, 10): 0.01})
    assert spans == [(0, 4), (6, 9), (9, 10)]


def test_the_prior_is_the_mean_fit_to_the_training_events():
    # Of 19 videos, more than are read at once, 12 have an event over their second half.
    examples = make_examples(*[0] * 19)
    for index, example in enumerate(examples[:12]):
        seconds = example.video.duration_seconds
        examples[index] = replace(example, events=(Event(seconds / 2, seconds, "stir"),))
    model = fresh_model(proposals=PROPOSED, num_frames=10)
    phase_of(model).prepare(iter(examples))
    prior = dict(zip(edges_of(model.proposer.spans), model.proposer.prior.sigmoid(), strict=True))
    found = [float(prior[span]) for span in ((5, 10), (5, 8), (0, 5))]
    assert found == pytest.approx([12.1 / 20, 6.1 / 20, 0.1 / 20], abs=1e-4)


def test_a_span_is_judged_by_its_seconds_too():
    proposer, memory, _ = propose()
    first, same, longer = proposer(memory[[0, 0, 0]], torch.tensor([10.0, 10, 60])).all_logits
    assert_close(first, same)
    assert (first - longer).abs().mean() > 0.01


def test_no_event_is_found_twice_when_the_spans_run_out():
    model = fresh_model(proposals=PROPOSED, num_frames=2, num_levels=1).eval()
    with torch.no_grad():
        model.decoder.heads[-1].counter.bias[-1] += 100
    for events in model.caption([example.video for example in make_examples(0, 0, 0)]):
        assert len({(event.start_seconds, event.end_seconds) for event in events}) == len(events)


def test_the_loss_is_least_where_the_confidence_follows_the_iou():
    _, _, proposals = propose(num_frames=10)
    # An event over the second half, and a slot of padding.
    truth = torch.tensor([[[0.75, 0.5], [0.0, 0.0]]])
    logits = torch.zeros(1, len(proposals.all_spans), requires_grad=True)
    proposal_loss(proposals._replace(all_logits=logits), truth).backward()
    targets = 0.5 - logits.grad[0] * logits.numel()
    edges = edges_of(proposals.all_spans)
    found = targets[[edges.index(span) for span in ((5, 10), (5, 8), (0, 10), (9, 10), (0, 5))]]
    assert_close(found, torch.tensor([1, 0.5, 0.375, 0, 0]), atol=1e-4, rtol=0)


def test_a_fresh_decoder_keeps_the_proposed_spans_and_confidences():
    model = fresh_model(proposals=PROPOSED)
    decoded = model.decode(model.encode(collate(phase_of(model), make_examples(2)).videos))
    assert torch.equal(decoded.detections[-1].logits, decoded.proposals.logits)
    assert_close(decoded.detections[-1].spans, decoded.proposals.spans, atol=1e-4, rtol=0)


def test_given_segments_need_no_proposals():
    with pytest.raises(ValueError, match=r"proposals\.enabled"):
        tiny_config(proposals=PROPOSED, given_segments=True)
