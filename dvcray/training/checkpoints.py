"""A run's latest and best checkpoints: safetensors files, each replaced whole or not at all."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from dvcray.config.validation import as_stored, validate
from dvcray.errors import InputError
from dvcray.models.weights import under
from dvcray.storage.checksums import is_intact, with_checksum
from dvcray.storage.formats import StoredFormat
from dvcray.storage.location import Location
from dvcray.storage.lock import Claim
from dvcray.training.history import EpochRecord, RunState, best_epoch, best_epochs

log = logging.getLogger(__name__)

_FORMAT = StoredFormat("dvcray checkpoint index", 2)
INDEX_FILE = "checkpoints.json"


class DamagedCheckpointError(InputError):
    pass


class Checkpoints:
    """The index is written after the files that it names, so it always names whole ones.

    No random state is stored: each epoch seeds itself.
    """

    def __init__(self, folder: Location, claim: Claim | None = None) -> None:
        self.folder, self._claim = folder, claim

    def state(self) -> RunState:
        file = self.folder / INDEX_FILE
        if not file.is_file():
            return RunState()
        return validate(RunState, _FORMAT.read(file).get("state"), str(file))

    def file(self, record: EpochRecord) -> Location:
        return self.folder / f"{record.phase}-{record.epoch:04d}.safetensors"

    def validation_file(self, record: EpochRecord) -> Location:
        return self.folder / f"{record.phase}-{record.epoch:04d}.validation.json"

    @property
    def test_file(self) -> Location:
        return self.folder / "test.json"

    def save(
        self,
        history: Sequence[EpochRecord],
        model: nn.Module,
        optimizer: torch.optim.Optimizer | None = None,
        keeps_phases: bool = False,
    ) -> None:
        """Store the epoch that ends `history`. Keep only what it and the one before need.

        With `keeps_phases`, each earlier phase's best stays too, for the run to choose from.
        """
        tensors = {f"model.{name}": tensor for name, tensor in model.state_dict().items()}
        for index, slots in optimizer.state_dict()["state"].items() if optimizer else ():
            tensors |= {f"optimizer.{index}.{name}": tensor for name, tensor in slots.items()}
        self.file(history[-1]).write_bytes(with_checksum(safetensors.torch.save(tensors)))
        self.write_state(RunState(tuple(history)))

        kept = {self.folder / INDEX_FILE}
        for ending in (history, history[:-1]):
            kept |= {self.file(record) for record in _needed(ending)}
            for best in [*best_epochs(ending).values()][0 if keeps_phases else -1 :]:
                kept |= {self.file(best), self.validation_file(best)}
        for file, _ in self.folder.children():
            if file not in kept:
                file.delete()

    def last_sound_state(self) -> RunState:
        """Reads the state, and forgets the last epoch if its file is damaged."""
        state = self.state()
        history = state.history
        try:
            for record in history[-1:]:
                self._read(record)
        except DamagedCheckpointError:
            for record in _needed(history[:-1]):
                self._read(record)
            log.warning(f"{self.file(history[-1])} is damaged, so that epoch is trained again")
            self.write_state(state := RunState(history[:-1]))
        return state

    def require_held(self) -> None:
        """Stops a job that stalled, before it writes over the one that took its place."""
        if self._claim:
            self._claim.require_held()

    def write_state(self, state: RunState) -> None:
        _FORMAT.write(self.folder / INDEX_FILE, {"state": as_stored(state)})

    def weights(self, record: EpochRecord) -> dict[str, Tensor]:
        return under("model.", self._read(record))

    def restore(
        self, record: EpochRecord, model: nn.Module, optimizer: torch.optim.Optimizer
    ) -> None:
        tensors = self._read(record)
        model.load_state_dict(under("model.", tensors))
        slots: dict[int, dict[str, Any]] = {}
        for key, tensor in under("optimizer.", tensors).items():
            index, name = key.split(".")
            slots.setdefault(int(index), {})[name] = tensor
        optimizer.load_state_dict(optimizer.state_dict() | {"state": slots})

    def _read(self, record: EpochRecord) -> dict[str, Tensor]:
        file = self.file(record)
        content = file.read_bytes() if file.is_file() else b""
        with suppress(safetensors.SafetensorError):
            if is_intact(content):
                return safetensors.torch.load(content)
        raise DamagedCheckpointError(f"{file}: damaged or gone; start again with --fresh")


def _needed(history: Sequence[EpochRecord]) -> list[EpochRecord]:
    """Lists the epochs whose files it takes to go on from the end of this history."""
    return [record for record in (*history[-1:], best_epoch(history)) if record]
