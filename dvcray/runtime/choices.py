"""The devices and precisions that a user may name. Checking them needs no torch."""

from typing import Literal, get_args

from dvcray.errors import InputError

DeviceChoice = Literal["auto", "cpu", "cuda"]
PrecisionChoice = Literal["auto", "float32", "bfloat16"]


def require_choices(device: str, precision: str) -> None:
    require_choice("device", device, get_args(DeviceChoice))
    require_choice("precision", precision, (*get_args(PrecisionChoice), "float16"))


def require_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
