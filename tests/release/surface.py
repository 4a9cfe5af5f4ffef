"""Describes what programs may rely on: commands, flags, signatures, results and JSON fields."""

import contextlib
import dataclasses
import inspect
import io
import json
import typing

import typer

import dvcray
from dvcray.cli.main import app


def commands():
    return {
        name: [
            {
                "flags": option.opts if option.param_type_name == "option" else [],
                "required": option.required,
                "several": option.multiple or option.nargs == -1,
                "default": option.default,
            }
            for option in command.params
        ]
        for name, command in typer.main.get_command(app).commands.items()
    }


def signatures():
    public = {name: getattr(dvcray, name) for name in dvcray.__all__}
    return {
        name: [
            {
                "name": parameter.name,
                "positional": parameter.kind != parameter.KEYWORD_ONLY,
                "default": None
                if parameter.default is parameter.empty
                else repr(parameter.default),
            }
            for parameter in inspect.signature(value).parameters.values()
        ]
        for name, value in public.items()
        if inspect.isfunction(value) or dataclasses.is_dataclass(value)
    }


def result_attributes():
    """Dotted paths from each public function into what it returns."""

    def paths(kind, prefix):
        for member in typing.get_args(kind):
            yield from paths(member, prefix)
        if dataclasses.is_dataclass(kind):
            hints = typing.get_type_hints(kind)
            for name in {*hints, *dir(kind)}:
                if not name.startswith("_"):
                    yield f"{prefix}.{name}"
                    yield from paths(hints.get(name), f"{prefix}.{name}")

    functions = {name: getattr(dvcray, name) for name in dvcray.__all__}
    return sorted(
        path
        for name, function in functions.items()
        if inspect.isfunction(function)
        for path in paths(typing.get_type_hints(function)["return"], name)
    )


def json_fields(document, prefix=""):
    if isinstance(document, list):
        return {path for item in document for path in json_fields(item, f"{prefix}[]")}
    if not isinstance(document, dict):
        return set()
    return {
        path
        for key, value in document.items()
        for path in (f"{prefix}.{key}", *json_fields(value, f"{prefix}.{key}"))
    }


def printed_json(*arguments):
    """What the command prints with `--json`, from this process."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        app([*map(str, arguments), "--json"], standalone_mode=False)
    return json.loads(output.getvalue())
