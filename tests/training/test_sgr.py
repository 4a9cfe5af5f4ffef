from dataclasses import replace

import pytest
import torch

from dvcray import InputError
from dvcray.annotations.files import read_predictions
from dvcray.config.files import read_config
from dvcray.config.validation import validate
from dvcray.models.folder import load_model
from dvcray.models.sgr.grounding import ground_apart
from dvcray.models.weights import under
from dvcray.storage.location import Location
from dvcray.training.checkpoints import Checkpoints
from dvcray.training.config import RunConfig
from dvcray.training.export import write_model
from dvcray.training.history import RunState
from tests.local import load_inputs, loop_of
from tests.toy_set import ToySet
from tests.training.test_loop import CutOffError, cut_off_in, last_weights
from tests.two_ranks import on_two_ranks


def prepare(toy, name, changes=None, report=lambda report: None, recipe="small/sgr-paper"):
    config = validate(RunConfig, read_config(recipe, toy.sgr_overrides(changes)), "toy")
    inputs = load_inputs(config)
    return inputs, loop_of(inputs, Checkpoints(Location.of(toy.folder / name)), report)


def train(toy, name, changes=None):
    inputs, loop = prepare(toy, name, changes)
    loop.run()
    write_model(
        inputs,
        loop.checkpoints,
        loop.checkpoints.state(),
        Location.of(toy.folder / f"{name}-model"),
    )
    return loop


def assert_identical(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return ToySet.make(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="module")
def full(toy):
    return train(toy, "full")


@pytest.fixture(scope="module")
def sketched(toy):
    return train(toy, "sketched", {"model.stop_after": "ground"})


def test_later_phases_move_the_refiner_and_nothing_else(full, sketched):
    weights, before = last_weights(full), sketched.model.state_dict()
    assert_identical({name: weights[name] for name in before}, before)
    assert {name.split(".")[0] for name in weights.keys() - before.keys()} == {"refiner"}
    assert not under("refiner.", weights)["embedding.weight"].equal(
        before["sketcher.embedding.weight"]
    )
    assert full.checkpoints.state().history[-1].metrics["gradient_norm"] > 0


def test_validation_has_grounding_recall_and_the_scores_of_earlier_stops(full, sketched):
    scores, alone = (loop.checkpoints.state().best()[1].scores for loop in (full, sketched))
    assert scores["cider_after_ground"] == alone["cider"] > 0
    assert scores["recall_after_ground"] == alone["recall"] > 0
    assert scores["f1_after_refine"] == alone["f1"] > 0
    assert scores["grounding_at_30"] == alone["grounding_at_30"] > 0


@pytest.mark.parametrize(
    ("phase", "epoch"), [("sketch", 4), ("refine", 1), ("refine", 2), ("reinforce", 2)]
)
def test_a_run_resumes_in_any_phase(toy, full, phase, epoch):
    with pytest.raises(CutOffError):
        prepare(toy, f"{phase}{epoch}", report=cut_off_in(epoch, phase))[1].run()
    assert_identical(last_weights(train(toy, f"{phase}{epoch}")), last_weights(full))


def test_phases_that_are_taken_over_give_the_weights_of_one_run(toy, full, sketched):
    changes = {"start_from": toy.folder / "sketched-model", "model.reinforce.epochs": 0}
    taught = train(toy, "taught", changes)
    reinforced = train(toy, "reinforced", {"start_from": toy.folder / "taught-model"})
    for loop, phase in ((taught, "refine"), (reinforced, "reinforce")):
        assert {record.phase for record in loop.checkpoints.state().history} == {phase}
    assert_identical(last_weights(reinforced), last_weights(full))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model.localiser.width": 8}, "has model.localiser.width=16, and this run has 8"),
        ({"data.min_word_count": 5}, "another vocabulary"),
        ({"model.stop_after": "ground"}, "already had every phase"),
    ],
)
def test_a_model_that_cannot_be_started_from_is_refused(toy, sketched, changes, cause):
    with pytest.raises(InputError, match=cause):
        prepare(toy, "refused", changes | {"start_from": toy.folder / "sketched-model"})


def test_a_reloaded_model_writes_the_same(toy, full):
    videos = list(full.read(sorted(full.events)))
    # Torch picks its kernels by whether weights are frozen, which moves the last bit.
    events = full.model.eval().requires_grad_().caption(videos)
    assert any(events)
    assert load_model(toy.folder / "full-model").captioner.caption(videos) == events


@pytest.mark.parametrize(
    ("raised", "phase", "stop"),
    [
        ({}, "sketch", "ground"),
        ({"refine": "meteor_after_refine"}, "refine", "refine"),
        ({"reinforce": "meteor"}, "reinforce", "full"),
    ],
)
def test_the_model_is_the_best_phase_at_its_best_stop(toy, tmp_path, raised, phase, stop):
    """Real epochs, whose recorded scores are then set so that each candidate wins in turn."""
    changes = {"trainer.epochs": 8, "model.refine.epochs": 1, "model.reinforce.epochs": 1}
    inputs, loop = prepare(toy, "best", changes, recipe="small/sgr")
    if not loop.checkpoints.state().finished:
        loop.run()
    history = loop.checkpoints.state().history
    for record in (validated := [each for each in history if each.evaluation]):
        scores = record.evaluation.scores
        scores |= {name: float(name == raised.get(record.phase)) for name in scores}
    loop.checkpoints.write_state(RunState(history))
    loop.run()
    state = loop.checkpoints.state()
    assert (state.choice.phase, state.choice.stopping_point) == (phase, stop)
    card = write_model(inputs, loop.checkpoints, state, Location.of(tmp_path))
    assert (card.model.stop_after, bool(card.model.reinforce.epochs)) == (stop, stop == "full")
    model, [best] = load_model(tmp_path).captioner, (r for r in validated if r.phase == phase)
    weights = loop.checkpoints.weights(best)
    assert_identical(model.state_dict(), {name: weights[name] for name in model.state_dict()})
    stored = read_predictions(loop.checkpoints.validation_file(best))
    for video in loop.read(list(stored)):
        found, expected = (
            [(e.sentence, round(e.start_seconds, 2), round(e.end_seconds, 2)) for e in events]
            for events in (model.caption([video])[0], stored[video.id])
        )
        assert found == expected


def figures_and_weights(folder, name):
    # A large epsilon keeps Adam from blowing up the rounding error of gradients near zero.
    changes = {"model.dropout": 0, "optimizer.epsilon": 1e-3, "trainer.validation_batch_size": 2}
    loop = prepare(ToySet(folder), name, changes | {"model.inputs.dropout": 0}, recipe="small/sgr")[
        1
    ]
    loop.run()
    losses = [record.metrics["loss_total"] for record in loop.checkpoints.state().history]
    return losses, loop.model.state_dict()


def test_two_workers_equal_one_in_every_phase(toy):
    losses, weights = figures_and_weights(toy.folder, "one")
    assert all(losses)
    for rank_losses, rank_weights in on_two_ranks(figures_and_weights, toy.folder, "two"):
        assert rank_losses == pytest.approx(losses, abs=1e-4)
        torch.testing.assert_close(rank_weights, weights, rtol=0, atol=1e-4)


def test_a_tiny_set_is_overfitted_and_its_sentences_are_found(toy):
    changes = {"model.dropout": 0, "trainer.epochs": 80, "trainer.validate_every": 80}
    changes |= {"model.refine.epochs": 20, "model.refine.learning_rate": 3e-3}
    loop = prepare(toy, "overfitted", changes | {"model.refine.warm_start": False})[1]
    loop.run()
    for video in loop.read(sorted(loop.events)):
        truths = loop.events[video.id]
        [events] = loop.model.eval().caption([video])
        found = ground_apart(loop.model, video, [event.sentence for event in truths])
        for each in (events, found):
            assert tuple(replace(event, confidence=None) for event in each) == truths
