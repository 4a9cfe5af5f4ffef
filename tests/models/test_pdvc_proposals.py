import pytest
import torch
from torch.testing import assert_close

from dvcray.models.pdvc.config import ProposalConfig
from dvcray.models.pdvc.criterion import proposal_loss
from dvcray.models.pdvc.proposals import Proposer
from dvcray.models.pdvc.spans import iou, start_and_end
from tests.models.tiny_pdvc import collate, fresh_model, make_examples, phase_of, tiny_config

PROPOSED = ProposalConfig(enabled=True, width=12, max_overlap=0.4)


def propose(**changes):
    torch.manual_seed(0)
    config = tiny_config(proposals=PROPOSED, **changes)
    proposer, memory = Proposer(config), torch.randn(3, sum(config.level_lengths), config.width)
    return proposer, memory, proposer(memory)


def test_every_span_between_two_frames_is_scored_once():
    edges = torch.stack(start_and_end(propose()[2].all_spans), dim=1) * 18
    expected = [[start, end] for start in range(18) for end in range(start + 1, 19)]
    assert edges.round().tolist() == expected


def test_a_span_is_judged_by_its_own_cells():
    proposer, memory, before = propose()
    memory[:, 7] += 1
    changed = (proposer(memory).all_logits - before.all_logits).abs().amax(0) > 1e-4
    starts, ends = start_and_end(before.all_spans)
    assert torch.equal(changed, (starts < 7.5 / 18) & (ends > 7.5 / 18))


def test_queries_are_the_best_spans_that_are_not_duplicates():
    _, _, proposals = propose()
    for all_logits, logits, spans in zip(*proposals[1:4], strict=True):
        kept = []
        for index in all_logits.argsort(descending=True):
            if not (iou(proposals.all_spans[kept], proposals.all_spans[index]) > 0.4).any():
                kept.append(int(index))
        assert torch.equal(spans, proposals.all_spans[kept[:6]])
        assert torch.equal(logits, all_logits[kept[:6]])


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
    edges = (torch.stack(start_and_end(proposals.all_spans), dim=1) * 10).round().tolist()
    found = targets[[edges.index(span) for span in ([5, 10], [5, 8], [0, 10], [9, 10], [0, 5])]]
    assert_close(found, torch.tensor([1, 0.5, 0.375, 0, 0]), atol=1e-4, rtol=0)


def test_a_fresh_decoder_keeps_the_proposed_spans_and_confidences():
    model = fresh_model(proposals=PROPOSED)
    decoded = model.decode(model.encode(collate(phase_of(model), make_examples(2)).videos).memory)
    assert torch.equal(decoded.detections[-1].logits, decoded.proposals.logits)
    assert_close(decoded.detections[-1].spans, decoded.proposals.spans, atol=1e-4, rtol=0)


def test_given_segments_need_no_proposals():
    with pytest.raises(ValueError, match=r"proposals\.enabled"):
        tiny_config(proposals=PROPOSED, given_segments=True)
