"""A picture of a sweep: every trial's progress, and its result against each key."""

import io
import math
from collections.abc import Sequence

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dvcray.sweeps.config import Dimension
from dvcray.sweeps.ranking import Ranked, short_names, shown
from dvcray.sweeps.space import Space
from dvcray.sweeps.state import Trial

_COLOURS = {"best setting": "#d95f02", "finished": "#1f78b4", "stopped early": "#999999"}
_PANELS_ACROSS = 3


def draw_sweep(space: Space, rows: Sequence[Ranked]) -> bytes:
    """A PNG. `rows` are ranked."""
    kinds = {"finished": "finished", "stopped": "stopped early"}
    trials = [
        (trial, _COLOURS["best setting" if row is rows[0] else kinds[trial.status]])
        for row in reversed(rows)
        for trial in row.trials
        if trial.status in kinds
    ]
    num_panels = 1 + len(space.dimensions)
    across = min(num_panels, _PANELS_ACROSS)
    down = math.ceil(num_panels / across)
    # Otherwise a value between dollar signs would be read as a formula.
    with rc_context(
        {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    ):
        figure = Figure(figsize=(4.2 * across, 3.4 * down), dpi=110, layout="constrained")
        curves = figure.add_subplot(down, across, 1)
        for trial, colour in trials:
            curves.plot(*zip(*trial.curve, strict=True), color=colour, marker=".", linewidth=1)
        curves.set(xlabel="% of epochs", ylabel="+".join(space.rank_by))
        curves.legend([Line2D([], [], color=colour) for colour in _COLOURS.values()], _COLOURS)
        names = short_names(list(space.dimensions))
        for place, (key, dimension) in enumerate(space.dimensions.items()):
            axes = figure.add_subplot(down, across, place + 2)
            _results_by_value(axes, key, dimension, trials)
            axes.set_xlabel(names[place])
        figure.savefig(picture := io.BytesIO(), format="png")
    return picture.getvalue()


def _results_by_value(
    axes: Axes, key: str, dimension: Dimension, trials: Sequence[tuple[Trial, str]]
) -> None:
    for trial, colour in trials:
        if key in trial.setting:
            value = trial.setting[key]
            place = value if dimension.bounds else dimension.examples.index(value)
            axes.plot(place, trial.curve[-1][1], "o", color=colour)
    if dimension.log_uniform:
        axes.set_xscale("log")
        axes.minorticks_off()
        low, high = dimension.log_uniform
        ticks = [low * (high / low) ** (step / 4) for step in range(5)]
        axes.set_xticks(ticks, [f"{tick:.2g}" for tick in ticks])
    elif not dimension.bounds:
        labels = [shown(value)[-24:] for value in dimension.examples]
        axes.set_xticks(range(len(labels)), labels, rotation=25, horizontalalignment="right")
        axes.set_xlim(-0.5, len(labels) - 0.5)
