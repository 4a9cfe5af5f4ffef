"""Lets a config that an earlier release stored keep its meaning, while defaults move on."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

log = logging.getLogger(__name__)


def former_values(config: Any, given: Any) -> dict[str, Any]:
    """Lists, by dotted key, what an earlier release made of the keys that `given` leaves out.

    `config` is what today's code makes of `given`. Each class names its own `former_defaults`.
    """
    given = given if isinstance(given, Mapping) else {}
    former = {k: v for k, v in getattr(config, "former_defaults", {}).items() if k not in given}
    for field in dataclasses.fields(config):
        if dataclasses.is_dataclass(section := getattr(config, field.name)):
            inner = former_values(section, given.get(field.name))
            former |= {f"{field.name}.{key}": value for key, value in inner.items()}
    return former


def without_describer_check(describer: Any) -> Any:
    """Models and sweeps' best configs of version 0.2.0 name `describer.check`."""
    if not isinstance(describer, dict):
        return describer
    if str(describer.get("check")).lower() == "true":
        log.warning(
            "model.describer.check is ignored, since ranking by the text tower did not help"
        )
    return {key: value for key, value in describer.items() if key != "check"}
