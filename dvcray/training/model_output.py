"""The folder of `train --out`, which never loses another model."""

import hashlib
from collections.abc import Mapping
from typing import Any

from dvcray.config.identity import stable_repr
from dvcray.errors import InputError
from dvcray.models.card import ModelCard
from dvcray.models.folder import copy_model
from dvcray.storage.location import Location, PathLike
from dvcray.storage.overwriting import OverwriteGuard, have_same_content, record_of


class ModelOutput:
    """Making one refuses at once a folder that the config's model could not be written to."""

    def __init__(self, folder: PathLike, values: Mapping[str, Any], overwrite: bool) -> None:
        self._folder = Location.of(folder)
        data = values.get("data")
        named = [values.get(key) for key in ("tuner", "segmenter", "start_from", "init_from")]
        named += [data.get("features")] if isinstance(data, dict) else []
        self._origin = hashlib.sha256(stable_repr(values).encode()).hexdigest()[:16]
        self._guard = OverwriteGuard([n for n in named if isinstance(n, str)], overwrite)
        self._guard.require_no_input(self._folder)
        # A model with no record may be this very run's, which is known only once the run is found.
        if self._name_there() != values.get("name") or record_of(self._folder, "sha256").is_file():
            self.check()
        # Better to learn now than after training that it cannot be written.
        (self._folder / ".probe").write_bytes(b"")
        (self._folder / ".probe").delete()

    def check(self) -> None:
        self._guard.check(self._folder, origin=self._origin)

    def write(self, model: Location) -> None:
        if not have_same_content(model, self._folder):
            self.check()
            copy_model(model, self._folder)
        self._guard.record(self._folder, self._origin)

    def _name_there(self) -> str | None:
        if not (self._folder.is_file() or self._folder.children()):
            return None
        try:
            return ModelCard.read(self._folder).name
        except InputError:
            raise InputError(
                f"{self._folder}: it exists and is not a model; give a new folder"
            ) from None
