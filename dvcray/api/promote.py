"""`promote`: moves an alias in the registry, with the evidence on record."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from dvcray.api.executors import open_executor
from dvcray.errors import InputError
from dvcray.features.sources import Sources, as_locations
from dvcray.metrics.scorer import SCORE_NAMES
from dvcray.pipeline.executor import Resources
from dvcray.runtime.choices import require_choices
from dvcray.storage.location import PathLike
from dvcray.tracking.aliases import Alias
from dvcray.tracking.comparison import TooFewVideosError, compare_versions, has_nothing_to_show
from dvcray.tracking.decisions import Decision, weigh
from dvcray.tracking.store import StoreDownError
from dvcray.training.selection import parse_sum


def promote(
    name: str,
    version: int,
    *,
    alias: str = "champion",
    references: Sources = (),
    features: PathLike | None = None,
    metric: str = "meteor+soda_c",
    minimum: float | None = None,
    dry_run: bool = False,
    force: bool = False,
    device: str = "auto",
    workers: int | None = None,
) -> Decision:
    """Give the alias to a version if it beats the holder on the same videos, beyond chance.

    With no holder, a trained version must beat the blind baseline, and `pretrained` need not.
    `metric` is a score or a sum of scores, and the version must also reach any `minimum` in it.
    Without `references` and `features`, the videos are the test set of the version's own run, or
    else its validation set. A refusal is a result, not an error.
    """
    require_choices(device)
    try:
        names = parse_sum(metric, SCORE_NAMES, "metric")
    except ValueError as error:
        raise InputError(str(error)) from None
    if minimum is not None and not math.isfinite(minimum):
        raise InputError(f"the minimum must be a number, not {minimum}")
    files = as_locations(references)
    target = Alias(name, alias)
    holders, earlier = target.holders(), target.decisions(version)
    champion = holders[-1] if holders else None
    decide = partial(Decision, name, alias, version, champion, minimum=minimum, dry_run=dry_run)
    if champion == version:
        return decide("unchanged", "it already holds the alias")
    # Otherwise a workflow that is submitted again would undo the rollback.
    if not force and _was_rolled_back(version, alias, earlier):
        return decide("refused", "it was rolled back from this alias; --force promotes it again")

    is_unopposed = champion is None and minimum is None and not files
    try:
        if is_unopposed and has_nothing_to_show(target, version):
            decision = decide("promoted", "it has learnt nothing from labels, and it has no rival")
        else:
            resources = Resources(device, workers=workers)
            with open_executor() as executor:
                evidence = compare_versions(
                    target, version, champion, files, features, names, executor, resources
                )
            earned, reason = weigh(evidence, champion, minimum)
            decision = decide("promoted" if earned else "refused", reason, evidence)
    except TooFewVideosError as error:
        decision = decide("refused", str(error))
    except InputError as error:
        if not force or isinstance(error, StoreDownError):
            raise
        decision = decide("refused", f"it cannot be scored: {error}")
    if force and decision.outcome == "refused":
        reason = f"by force, although {decision.reason}"
        decision = replace(decision, outcome="promoted", reason=reason, forced=True)
    if not dry_run:
        if decision.outcome == "promoted":
            target.move(holders, [*holders, version])
        target.record(version, decision.to_json())
    return decision


def _was_rolled_back(version: int, alias: str, decisions: Sequence[dict[str, Any]]) -> bool:
    moves = [each for each in decisions if each["alias"] == alias and each["outcome"] != "refused"]
    return bool(moves) and (moves[-1]["outcome"], moves[-1]["rival"]) == ("rolled back", version)
