import inspect

import pytest
import typer

import dvcray
from dvcray.cli.main import app

COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_names_its_arguments_as_its_function_does(name):
    """Commands pass their arguments on by name, which the type checker cannot follow."""
    parameters = inspect.signature(getattr(dvcray, name.replace("-", "_"))).parameters
    assert {each.name for each in COMMANDS[name].params} - {"as_json"} <= parameters.keys()
