import math
import statistics
from collections import Counter

from dvcray.config.files import read_config
from dvcray.storage.location import Location
from dvcray.sweeps.plot import draw_sweep
from dvcray.sweeps.ranking import rank_settings, ranking_table
from dvcray.sweeps.space import Space
from dvcray.sweeps.state import SweepState, Trial
from dvcray.sweeps.trial import TrialReport
from dvcray.sweeps.trial_queue import TrialQueue
from dvcray.training.history import RunState


def space(*overrides, config="small/pdvc"):
    return Space.of(read_config(config, overrides), config)


def play(space, objective=lambda trial: 0.0, percent=lambda trial: 100, state=None, most=10**6):
    state = state or SweepState()
    queue = TrialQueue(space, state)
    while most and (trial := queue.start_next(concurrency=1)):
        trial.curve, trial.scores = (
            [(percent(trial), objective(trial))],
            {"meteor": objective(trial), "soda_c": 0},
        )
        queue.end(trial)
        most -= 1
    return state


def test_a_grid_is_tried_once_with_each_seed():
    grids = "{model.width: {grid: [64, 128]}, model.dropout: {grid: [0, 0.1, 0.2]}}"
    trials = play(space(f"sweep.space={grids}", "sweep.seeds=[1, 2]")).trials
    assert len(trials) == len({(repr(trial.setting), trial.seed) for trial in trials}) == 12


def test_a_key_is_set_only_for_its_architecture():
    trials = play(space(config="small/sweep-tuners")).trials
    assert set(Counter(t.setting["tuner.model.architecture"] for t in trials).values()) == {2}
    for setting in (trial.setting for trial in trials):
        architecture = setting["tuner.model.architecture"]
        assert ("tuner.model.kernel_size" in setting) == architecture.startswith("conv")
        assert ("tuner.model.transformer.num_layers" in setting) == (architecture == "transformer")


def test_choices_that_run_out_are_not_repeated():
    trials = play(space("sweep.space={model.width: {choice: [64, 128, 192]}}")).trials
    assert sorted(trial.setting["model.width"] for trial in trials) == ["128", "192", "64"]


def test_whole_number_keys_get_whole_numbers():
    trials = play(space("sweep.space={model.max_count: {uniform: [3, 40]}}")).trials
    assert {type(trial.setting["model.max_count"]) for trial in trials} == {int}


def test_later_draws_gather_round_the_best_value():
    def distance(trial):
        return abs(math.log10(trial.setting["optimizer.learning_rate"]) + 3)

    rates = "sweep.space={optimizer.learning_rate: {log_uniform: [1e-9, 1]}}"
    trials = play(space(rates, "sweep.samples=30"), lambda trial: -distance(trial)).trials
    # Blind draws would lie 2.25 decades away at the median.
    assert statistics.median(map(distance, trials[15:])) < 1


def test_a_resumed_sweep_draws_what_an_unbroken_one_does(tmp_path):
    def objective(trial):
        return trial.setting["model.loss_weights.giou"]

    losses = space(config="small/sweep-losses")
    play(losses, objective, most=5).write(Location.of(tmp_path))
    assert play(losses, objective, state=SweepState.read(Location.of(tmp_path))) == play(
        losses, objective
    )


def test_only_a_setting_that_survives_gets_its_other_seeds():
    grid = space("sweep.space={model.width: {grid: [64, 128]}}", "sweep.seeds=[1, 2, 3]")
    state = play(grid, percent=lambda trial: 25 if "64" in trial.setting.values() else 100)
    assert [(t.setting["model.width"], t.seed, t.may_stop) for t in state.trials] == [
        ("64", 1, True),
        ("128", 1, True),
        ("128", 2, False),
        ("128", 3, False),
    ]


def test_a_trial_waits_while_another_trains_its_tuner():
    widths = "sweep.space={model.width: {grid: [64, 128]}}"
    queue = TrialQueue(space(widths, "tuner={extends: small/tuner}"), SweepState())
    first = queue.start_next(concurrency=2)
    assert queue.start_next(concurrency=2) is None
    queue.note(first, TrialReport((), RunState()))
    assert queue.start_next(concurrency=2).number == 2


def test_the_ranking_gives_mean_and_spread_and_puts_unfinished_settings_last():
    def trial(width, meteor, status="finished"):
        curve, scores = [(100 if status == "finished" else 25, meteor)], {"meteor": meteor}
        return Trial(0, {"model.width": width}, 0, False, status, None, curve, scores)

    trials = [trial("32", 0, "failed"), trial("64", 9, "stopped"), trial("96", 4)]
    rows = rank_settings(SweepState([*trials, trial("128", 4), trial("128", 6)]), ["meteor"])
    assert ranking_table(rows, ["meteor"], []).splitlines()[2:] == [
        "| 1   | 128   | 5.00 ± 1.41 | finished       |",
        "| 2   | 96    | 4.00        | finished       |",
        "| 3   | 64    | 9.00        | stopped at 25% |",
        "| 4   | 32    |             | failed         |",
    ]
    widths = space("sweep.space={model.width: {grid: [32, 64, 96, 128]}}")
    assert draw_sweep(widths, rows).startswith(b"\x89PNG")


def test_drawn_values_that_the_config_refuses_are_drawn_again():
    widths = space("sweep.space.model.width={uniform: [32, 96]}", "model.num_norm_groups=8")
    trials = play(widths).trials
    assert {trial.setting["model.width"] % 8 for trial in trials} == {0}
