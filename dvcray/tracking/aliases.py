"""Who holds an alias, who held it before, and the decisions recorded on versions."""

import json
import time
from typing import Any

from mlflow.utils.validation import _validate_alias_name, _validate_alias_name_reserved

from dvcray.errors import InputError
from dvcray.tracking.run import TrackedRun
from dvcray.tracking.store import StoreDownError, connect, explained

_DECISION_TAG = "dvcray.decision.v1."
_HOLDERS_TAG = "dvcray.holders.v1."
_MAX_HOLDERS = 200


class Alias:
    def __init__(self, model: str, name: str) -> None:
        self._client, self.model, self.name = connect(), model, name
        with explained(f"the alias {name!r}"):
            # Better now than after the scoring.
            _validate_alias_name(name)
            _validate_alias_name_reserved(name)

    def __str__(self) -> str:
        return f"{self.model}@{self.name}"

    def holders(self) -> list[int]:
        """Lists the holders, oldest first and the present one last, even if it was set by hand."""
        with explained(f"the model {self.model!r}"):
            registered = self._client.get_registered_model(self.model)
        if self.name not in registered.aliases:
            return []
        earlier: list[int] = json.loads(registered.tags.get(_HOLDERS_TAG + self.name, "[]"))
        present = int(registered.aliases[self.name])
        return earlier if earlier[-1:] == [present] else [*earlier, present]

    def move(self, expected: list[int], holders: list[int]) -> None:
        """Moves the alias to the last of `holders`, unless it has moved since `expected`."""
        if self.holders() != expected:
            raise InputError(f"{self} was moved in the meantime; run the command again")
        with explained(str(self)):
            self._client.set_registered_model_alias(self.model, self.name, str(holders[-1]))
            history = json.dumps(holders[-_MAX_HOLDERS:])
            self._client.set_registered_model_tag(self.model, _HOLDERS_TAG + self.name, history)

    def has_version(self, version: int) -> bool:
        try:
            self._version(version)
        except StoreDownError:
            raise
        except InputError:
            return False
        return True

    def decisions(self, version: int) -> list[dict[str, Any]]:
        """Reads the decisions that are recorded on a version, oldest first."""
        tags = sorted(self._version(version).tags.items())
        return [json.loads(text) for key, text in tags if key.startswith(_DECISION_TAG)]

    def record(self, version: int, decision: dict[str, Any]) -> None:
        key = f"{_DECISION_TAG}{time.time_ns() // 1000}"
        with explained(f"version {version} of {self.model!r}"):
            self._client.set_model_version_tag(self.model, str(version), key, json.dumps(decision))

    def data_of(self, version: int) -> Any:
        """Reads the `data` section of the config that trained a version."""
        run = TrackedRun(self._client, self._version(version).run_id)
        with explained(f"the run of version {version}"):
            return run.read_config().get("data")

    def _version(self, version: int) -> Any:
        with explained(f"version {version} of {self.model!r}"):
            return self._client.get_model_version(self.model, str(version))
