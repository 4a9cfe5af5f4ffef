"""What a release offered to programs is still offered. It may only grow."""

from tests.release import surface
from tests.release.checks import REMOVED_PARAMETERS


def test_every_command_keeps_its_arguments_and_flags(unpacked):
    today = surface.commands()
    for name, parameters in unpacked.recorded("surface")["commands"].items():
        old, new = ([p for p in each if not p["flags"]] for each in (parameters, today[name]))
        assert len(new) >= len(old), name
        assert sum(p["required"] for p in new) <= sum(p["required"] for p in old), name
        assert all(
            ours["several"] >= theirs["several"] for ours, theirs in zip(new, old, strict=False)
        ), name
        old, new = ({f: p for p in each for f in p["flags"]} for each in (parameters, today[name]))
        for flag, theirs in old.items():
            assert new[flag]["default"] == theirs["default"], (name, flag)
            assert new[flag]["required"] <= theirs["required"], (name, flag)
            assert new[flag]["several"] >= theirs["several"], (name, flag)
        assert not [flag for flag in new.keys() - old.keys() if new[flag]["required"]], name


def test_every_function_keeps_its_parameters(unpacked):
    today = surface.signatures()
    for name, parameters in unpacked.recorded("surface")["signatures"].items():
        parameters = [p for p in parameters if p["name"] not in REMOVED_PARAMETERS.get(name, ())]
        old, new = (
            [p["name"] for p in each if p["positional"]] for each in (parameters, today[name])
        )
        assert new[: len(old)] == old, name
        defaults = {parameter["name"]: parameter["default"] for parameter in today[name]}
        for parameter in parameters:
            assert parameter["default"] in (defaults.pop(parameter["name"]), None), name
        assert None not in defaults.values(), name


def test_every_result_keeps_its_attributes(unpacked):
    assert set(unpacked.recorded("surface")["results"]) <= set(surface.result_attributes())
