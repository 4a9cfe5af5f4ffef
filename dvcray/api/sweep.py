"""`sweep`: from a search space to a ranking and one registered model."""

import dataclasses
import json
import logging
import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from dvcray.api.executors import Executor, open_executor
from dvcray.api.train import train_dependency
from dvcray.config.files import Overrides, read_config
from dvcray.config.released import former_values
from dvcray.errors import DvcrayError, InputError
from dvcray.metrics import scorer
from dvcray.models.capabilities import Adapts, LearnsFromText
from dvcray.outputs.scores import headline_names
from dvcray.storage.location import PathLike
from dvcray.storage.overwriting import OverwriteGuard
from dvcray.sweeps.folder import SweepFolder
from dvcray.sweeps.ranking import Ranked, rank_settings, ranking_table
from dvcray.sweeps.space import Space
from dvcray.sweeps.state import SweepState, Trial
from dvcray.sweeps.trial import TrialInputs
from dvcray.tracking.datasets import record_datasets
from dvcray.tracking.model_source import model_folder
from dvcray.tracking.publish import publish
from dvcray.tracking.registry import registered_version
from dvcray.tracking.run import TrackedRun
from dvcray.tracking.store import explained
from dvcray.tracking.sweep_log import SweepLog
from dvcray.tracking.training_log import record_blind_scores, record_outcome
from dvcray.training.blind_check import check_against_blind
from dvcray.training.config import DataConfig, RunConfig
from dvcray.training.dependencies import resolve
from dvcray.training.features import with_table
from dvcray.training.inputs import RunInputs
from dvcray.training.preflight import load_inputs, warn_of_limits
from dvcray.training.runs import RunFolder, RunIdentity
from dvcray.training.splits import (
    Splits,
    has_model_labels,
    ids_in,
    load_splits,
    warn_of_model_labels,
)

log = logging.getLogger(__name__)

_BEST_CONFIG, _PLOT, _RANKING = "best.yaml", "plot.png", "ranking.md"
_Inputs = Mapping[RunConfig, RunInputs]


@dataclass(frozen=True)
class SweepResult:
    run_id: str
    """The id of the parent run in MLflow."""
    model_uri: str
    version: int
    scores: dict[str, float]
    """The validation scores of the registered model, which is the best seed of the best setting."""
    best_config: str
    plot: str
    rank_by: list[str]
    ranking: list[Ranked]
    blind_scores: dict[str, float] | None = None
    """The validation scores of a baseline that never sees the video. A tuner has none."""
    model_labelled: bool | None = None
    """Whether the validation scores are against a model's labels, and not people's."""

    def table(self, scores: Sequence[str] | None = None) -> str:
        """The ranking in Markdown, with these scores or else the headline ones."""
        return ranking_table(self.ranking, self.rank_by, scores or headline_names(self.scores))

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in dataclasses.asdict(self).items() if value is not None}


def sweep(config: PathLike, overrides: Overrides = (), *, fresh: bool = False) -> SweepResult:
    """Search the space in a config's `sweep` section, or go on from where that search stopped.

    The arguments mean what they mean to `train`. Only the winner is registered.
    """
    values, source = read_config(config, overrides), os.fspath(config)
    with open_executor() as executor:
        if "sweep" in values:
            train_first = partial(train_dependency, executor=executor, fresh=False)
            values = resolve(values, source, train_first, model_folder, executor, ["segmenter"])
        space = Space.of(values, source)
        if not all(chain.model.needs_training for chain in space.probes):
            raise InputError(
                f"{config}: its model needs no training; `train` scores one setting of it"
            )
        space, inputs, identity = _as_begun(_with_table(space, executor), fresh)
        splits = next(iter(inputs.values())).splits
        warn_of_model_labels(splits.val, splits.test)
        with SweepFolder.locked(identity, fresh) as folder:
            if not (parent := TrackedRun.reopen(folder.mlflow_run_id())):
                parent = _new_parent(space, folder)
                folder.remember(parent.id, identity)
            return _sweep_in(folder, parent, space, inputs, executor)


def _as_begun(space: Space, fresh: bool) -> tuple[Space, _Inputs, RunIdentity]:
    """Loads a sweep's inputs, with the defaults and the split that it began with."""
    inputs = _check_inputs(space)
    if (settled := next(iter(inputs.values())).config).trainer != next(iter(inputs)).trainer:
        # The captions' language has changed what picks a checkpoint, and so what ranks a trial.
        space = space.with_values({"trainer.select_by": settled.trainer.select_by})
        inputs = _check_inputs(space)
    identity = _identity(space, {each.fingerprint for each in inputs.values()})
    if fresh or identity.has_begun:
        return space, inputs, identity
    if former := former_values(space.probes[0].model, space.base):
        earlier = _as_begun(space.with_values(former), fresh)
        if SweepFolder.is_unfinished(earlier[2].folder()):
            log.info(f"The sweep keeps the defaults that it began with: {former}")
            return earlier
    released = _identity(space, {each.former_fingerprint for each in inputs.values()})
    if identity.keeps_split_of(released):
        return space, _check_inputs(space, is_former=True), released
    return space, inputs, identity


def _identity(space: Space, fingerprints: set[str]) -> RunIdentity:
    # Releases up to 0.2.0 counted the trials' settings of resources too.
    own, released = (
        f"{each} {sorted(fingerprints)}"
        for each in (space.identity(), space.identity(lambda run: run))
    )
    return RunIdentity(space.probes[0].model, own, released)


def _sweep_in(
    folder: SweepFolder, parent: TrackedRun, space: Space, inputs: _Inputs, executor: Executor
) -> SweepResult:
    state = SweepState.read(folder.location)

    with parent.running(), closing(SweepLog(space, folder, state, parent)) as sweep_log:
        if state.finished:
            log.info("This sweep has already finished; --fresh would run it again")
        else:
            for each in {each.config.data: each for each in inputs.values()}.values():
                with explained(f"run {parent.id}"):
                    record_datasets(parent, each.config.data, each.splits.table)
            _search(space, folder, state, sweep_log, inputs, executor)
        ranking = rank_settings(state, space.rank_by)
        finished = [trial for trial in ranking[0].trials if trial.status == "finished"]
        if not finished:
            causes = [f". Trial {each.number}: {each.error}" for each in state.trials if each.error]
            raise DvcrayError("".join(["no trial finished", *causes[:1]]))
        winner = max(finished, key=lambda trial: trial.curve[-1][1])
        config = folder.last_of(space.chain(winner.setting, winner.seed))
        won = dataclasses.replace(TrialInputs(inputs, model_folder)(config), won_a_sweep=True)
        version = _register(won, folder.of_trial(winner.number), sweep_log.run_of(winner))
        result = SweepResult(
            run_id=parent.id,
            model_uri=f"models:/{config.name}/{version}",
            version=version,
            scores=winner.scores,
            best_config=str(folder.location / _BEST_CONFIG),
            plot=str(folder.location / _PLOT),
            rank_by=space.rank_by,
            ranking=ranking,
            blind_scores=check_against_blind(won, winner.scores)
            if config.spec.writes_captions
            else None,
            model_labelled=has_model_labels(won.splits.val),
        )
        for run in (parent, sweep_log.run_of(winner)):
            record_blind_scores(run, result.blind_scores)
        _write_outputs(space, folder, winner, result, parent)
        state.finished = True
        folder.write_state(state)
    return result


def _with_table(space: Space, executor: Executor) -> Space:
    """Extracts what any trial needs of `data.videos`, into one table."""
    runs = {chain.model.data: chain.model for chain in space.probes}
    if not any(data.videos for data in runs):
        return space
    if len({(data.videos, data.backbone, data.speech, data.features) for data in runs}) > 1:
        raise InputError(
            f"{space.source}: its trials differ in data.videos, data.backbone or data.features; "
            "extract a table for each, and sweep over data.features alone"
        )
    tables = [with_table(config, model_folder, executor).data.features for config in runs.values()]
    return space.with_values({"data.features": tables[0]})


def _check_inputs(space: Space, is_former: bool = False) -> dict[RunConfig, RunInputs]:
    """Opens each table, label file, text encoder and trained model that the space names, once."""
    splits: dict[DataConfig, Splits] = {}
    distinct: dict[object, RunConfig] = {}
    for config in (config for chain in space.probes for config in chain.runs):
        spec = config.spec
        encoder = spec.text_encoder() if isinstance(spec, LearnsFromText) else None
        matters = config.start_from or config.init_from or isinstance(spec, Adapts)
        model = config.model if matters else None
        distinct.setdefault((config.data, config.other_models, encoder, model), config)
        if config.data not in splits:
            splits[config.data] = load_splits(config.data, is_former)
            log.info(splits[config.data].describe())
    if len({tuple(ids_in(splits[chain.model.data].val)) for chain in space.probes}) > 1:
        raise InputError(
            f"{space.source}: its trials would be scored on different videos, and cannot be ranked "
            "together; give a data.val whose videos are in every table"
        )
    return {
        config: load_inputs(config, splits[config.data], model_folder)
        for config in distinct.values()
    }


def _new_parent(space: Space, folder: SweepFolder) -> TrackedRun:
    first, tags = space.probes[0].model, {"dvcray.storage": str(folder.location)}
    params = space.base | {"sweep": dataclasses.asdict(space.config)}
    return TrackedRun.create(first.experiment, first.name, params, tags, as_params=False)


def _search(
    space: Space,
    folder: SweepFolder,
    state: SweepState,
    sweep_log: SweepLog,
    inputs: _Inputs,
    executor: Executor,
) -> None:
    first = space.probes[0].model
    for trial in state.trials:
        # What failed it may have been what cut the sweep off.
        trial.status = "unfinished" if trial.status == "failed" else trial.status
    warn_of_limits(inputs[first])
    if first.spec.writes_captions:
        scorer.prepare()
    with sweep_log.searching():
        try:
            executor.search(space, folder, state, sweep_log, inputs)
        finally:
            # Tune would report a lost lock as a traceback of its own.
            folder.claim.require_held()
        if any(trial.status == "unfinished" for trial in state.trials):
            raise DvcrayError("Ray Tune ended before its trials did; the same command resumes")


def _register(inputs: RunInputs, folder: RunFolder, run: TrackedRun) -> int:
    if (version := registered_version(run, inputs.config.name)) is not None:
        return version
    state = folder.checkpoints.state()
    record_outcome(run, inputs.config, state)
    record_datasets(run, inputs.config.data, inputs.splits.table)
    with tempfile.TemporaryDirectory(prefix="dvcray-") as scratch:
        version = publish(inputs, folder.checkpoints, state, run, Path(scratch) / "model")
    run.set_status("FINISHED")
    return version


def _write_outputs(
    space: Space, folder: SweepFolder, winner: Trial, result: SweepResult, parent: TrackedRun
) -> None:
    from dvcray.sweeps.plot import draw_sweep

    config = dataclasses.asdict(folder.last_of(space.chain(winner.setting, winner.seed)))
    files = {
        _BEST_CONFIG: yaml.safe_dump(config, sort_keys=False, allow_unicode=True).encode(),
        _RANKING: f"{result.table()}\n".encode(),
        _PLOT: draw_sweep(space, result.ranking),
    }
    guard = OverwriteGuard(())
    with tempfile.TemporaryDirectory(prefix="dvcray-") as scratch:
        for name, content in files.items():
            # A file that somebody has edited since stays as it is.
            with suppress(InputError), guard.writing(folder.location / name):
                (folder.location / name).write_bytes(content)
            (Path(scratch) / name).write_bytes(content)
        parent.log_folder(Path(scratch))
    parent.log_metrics({f"best/{name}": score for name, score in result.scores.items()}, step=0)
    parent.set_tag("dvcray.winner", json.dumps({"trial": winner.number, "model": result.model_uri}))
