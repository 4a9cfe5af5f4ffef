"""A run's latest and best checkpoints: safetensors files, each replaced whole or not at all."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from dvcray.checksums import is_intact, with_checksum
from dvcray.errors import InputError
from dvcray.json_files import read_json, require_format, write_json
from dvcray.lock import Claim
from dvcray.storage import Location
from dvcray.training.history import EpochRecord, Verdict, best_epoch
from dvcray.validation import validate

log = logging.getLogger(__name__)

_FORMAT, _FORMAT_VERSION = "dvcray checkpoint index", 1
INDEX_FILE = "checkpoints.json"


class DamagedCheckpointError(InputError):
    pass


@dataclass(frozen=True)
class RunState:
    history: tuple[EpochRecord, ...] = ()
    finished: bool = False
    test: Verdict | None = None

    def best(self) -> tuple[EpochRecord, Verdict]:
        """Of a run that has been validated, as every finished one has."""
        best = best_epoch(self.history)
        if not (best and best.verdict):
            raise ValueError("no epoch has been validated")
        return best, best.verdict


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
        document = read_json(file)
        require_format(document, _FORMAT, _FORMAT_VERSION, file)
        return validate(RunState, document.get("state"), str(file))

    def file(self, record: EpochRecord) -> Location:
        return self.folder / f"{record.phase}-{record.epoch:04d}.safetensors"

    def validation_file(self, record: EpochRecord) -> Location:
        return self.folder / f"{record.phase}-{record.epoch:04d}.validation.json"

    @property
    def test_file(self) -> Location:
        return self.folder / "test.json"

    def save(
        self, history: Sequence[EpochRecord], model: nn.Module, optimizer: torch.optim.Optimizer
    ) -> None:
        """Store the epoch that ends `history`. Keep only what it and the one before need."""
        tensors = {f"model.{name}": tensor for name, tensor in model.state_dict().items()}
        for index, slots in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{index}.{name}": tensor for name, tensor in slots.items()}
        self.file(history[-1]).write_bytes(with_checksum(safetensors.torch.save(tensors)))
        self.write_state(RunState(tuple(history)))

        kept = {self.folder / INDEX_FILE}
        for ending in (history, history[:-1]):
            kept |= {self.file(record) for record in _needed(ending)}
            if best := best_epoch(ending):
                kept.add(self.validation_file(best))
        for file, _ in self.folder.children():
            if file not in kept:
                file.delete()

    def step_back_if_damaged(self) -> None:
        """Forgets the last epoch if its file is damaged, so that it is trained again."""
        history = self.state().history
        try:
            for record in history[-1:]:
                self._read(record)
        except DamagedCheckpointError:
            for record in _needed(history[:-1]):
                self._read(record)
            log.warning(f"{self.file(history[-1])} is damaged, so that epoch is trained again")
            self.write_state(RunState(history[:-1]))

    def require_held(self) -> None:
        """Stops a job that stalled, before it writes over the one that took its place."""
        if self._claim:
            self._claim.require_held()

    def write_state(self, state: RunState) -> None:
        header = {"format": _FORMAT, "format_version": _FORMAT_VERSION}
        write_json(self.folder / INDEX_FILE, header | {"state": dataclasses.asdict(state)})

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
    """To go on from the end of this history."""
    return [record for record in (*history[-1:], best_epoch(history)) if record]


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {key[len(prefix) :]: value for key, value in tensors.items() if key.startswith(prefix)}
