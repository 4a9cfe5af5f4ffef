"""Draws settings with Optuna. Its study is rebuilt from the state, so it has no state to lose."""

import math
import statistics
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState

from dvcray.sweeps.config import Dimension
from dvcray.sweeps.space import Setting, Space
from dvcray.sweeps.state import SweepState, Trial

_TRIES_FOR_A_NEW_SETTING = 400


def draw_setting(space: Space, state: SweepState) -> Setting | None:
    """Samples a setting at the next grid point. Returns None if it finds no untried one."""
    point = space.grid[state.num_draws % len(space.grid)]
    groups = state.by_setting()
    tried = [trials[0].setting for trials in groups]
    distributions = {key: _distribution(space, key) for key in space.dimensions}
    seed = (space.seeds[0] + 7919 * state.num_draws) % 2**32
    # Optuna's ten random draws at the start would be the whole of a small sweep.
    num_random = min(10, max(4, len(space.grid) * space.config.samples // 3))
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(n_startup_trials=num_random, seed=seed),
    )
    study.add_trials(
        filter(None, (_as_optuna_trial(space, trials, distributions) for trials in groups))
    )

    def pick(key: str, dimension: Dimension) -> Any:
        distribution = distributions[key]
        if dimension.grid:
            return point[key]
        drawn = study.ask({key: distribution}).params[key]
        if isinstance(distribution, FloatDistribution):
            return _rounded(drawn, distribution)
        return dimension.choice[drawn] if dimension.choice else drawn

    clashing = None
    for _ in range(_TRIES_FOR_A_NEW_SETTING):
        if (setting := space.setting(pick)) not in tried:
            if space.chain_if_valid(setting):
                return setting
            clashing = setting
        if setting.keys() <= point.keys():
            break
        seed = (seed + 1) % 2**32
        study.sampler = optuna.samplers.RandomSampler(seed)
    # As a trial, it will fail and say why.
    return clashing


def _distribution(space: Space, key: str) -> BaseDistribution:
    dimension = space.dimensions[key]
    if dimension.bounds is None:
        # By position, since a value may be a list or a mapping.
        return CategoricalDistribution(range(len(dimension.examples)))
    (low, high), log = dimension.bounds, dimension.log_uniform is not None
    if space.takes_whole_numbers(key):
        return IntDistribution(int(low), int(high), log)
    return FloatDistribution(low, high, log)


def _rounded(value: float, within: FloatDistribution) -> float:
    """Rounds to the few digits that tell values of this range apart."""
    if within.log:
        value = float(f"{value:.3g}")
    else:
        value = round(value, 2 - math.floor(math.log10(within.high - within.low)))
    return min(max(value, within.low), within.high)


def _as_optuna_trial(
    space: Space, trials: list[Trial], distributions: dict[str, BaseDistribution]
) -> FrozenTrial | None:
    """Converts one setting's trials for Optuna. A stopped one ranks below any that finished."""
    outcome: dict[str, Any]
    if objectives := [trial.curve[-1][1] for trial in trials if trial.status == "finished"]:
        outcome = {"value": statistics.mean(objectives)}
    elif trials[0].status == "stopped":
        steps = {round(progress): objective for progress, objective in trials[0].curve}
        outcome = {"state": TrialState.PRUNED, "intermediate_values": steps}
    else:
        return None
    params = {
        key: value
        if (dimension := space.dimensions[key]).bounds
        else dimension.examples.index(value)
        for key, value in trials[0].setting.items()
    }
    used = {key: distributions[key] for key in params}
    return optuna.trial.create_trial(params=params, distributions=used, **outcome)
