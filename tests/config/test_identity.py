from dataclasses import field, fields, make_dataclass, replace

import pytest

from dvcray.config.identity import stable_repr, stable_tuple
from dvcray.events import Event
from dvcray.models.optimizer import OptimizerConfig
from dvcray.models.pdvc.config import InputConfig
from dvcray.models.sgr.config import SGRConfig
from dvcray.training.config import RunConfig
from dvcray.training.runs import run_key


def with_a_new_key(config, key, default, **values):
    """As a later version would define the config's class."""
    kind = type(config)
    grown = make_dataclass(
        kind.__name__, [(key, object, field(default=default))], bases=(kind,), frozen=True
    )
    return grown(**{each.name: getattr(config, each.name) for each in fields(config)} | values)


def identities(config):
    return run_key(config, "data"), stable_repr([config])


@pytest.mark.parametrize(
    ("grow", "default", "other"),
    [
        (lambda run, *new, **values: with_a_new_key(run, *new, **values), None, "model"),
        (
            lambda run, *new, **values: replace(
                run, optimizer=with_a_new_key(run.optimizer, *new, **values)
            ),
            0.9,
            0.5,
        ),
        (
            lambda run, *new, **values: replace(
                run, model=with_a_new_key(run.model, *new, **values)
            ),
            InputConfig(),
            InputConfig(change=True),
        ),
    ],
)
def test_a_new_key_changes_the_identity_only_when_it_is_set(grow, default, other):
    run = RunConfig(model=SGRConfig())
    # The name is one of PDVC's released keys, and is new to all of these.
    assert identities(grow(run, "inputs", default)) == identities(run)
    changed = identities(grow(run, "inputs", default, inputs=other))
    assert all(ours != theirs for ours, theirs in zip(changed, identities(run), strict=True))


def test_a_released_key_counts_even_if_its_default_changes():
    changed = with_a_new_key(OptimizerConfig(), "epsilon", 1.0, epsilon=1.0)
    assert run_key(RunConfig(optimizer=changed), "") != run_key(RunConfig(), "")


def test_a_new_field_of_an_event_leaves_the_fingerprint_of_labels_alone():
    event = Event(1.0, 2.0, "a dog runs.")
    assert stable_tuple(with_a_new_key(event, "source", None)) == [1.0, 2.0, "a dog runs.", None]
    assert stable_tuple(with_a_new_key(event, "source", None, source="x")) != stable_tuple(event)
