"""Where a sweep keeps its trials' and its tuners' runs."""

from dataclasses import dataclass, replace

from dvcray.storage import Location
from dvcray.sweeps.chains import Chain
from dvcray.sweeps.ledger import Ledger
from dvcray.training.config import RunConfig
from dvcray.training.runs import RunFolder, run_key


@dataclass(frozen=True)
class SweepFolder(RunFolder):
    subject = "sweep"

    def write_ledger(self, ledger: Ledger) -> None:
        self.claim.require_held()
        ledger.write(self.location)

    def of_trial(self, number: int) -> RunFolder:
        return RunFolder(self.location / "trials" / f"{number:03}", self.claim)

    def stop_request(self, number: int) -> Location:
        """A file that asks a trial to end after the report that it has just made."""
        return self.of_trial(number).location / "stop"

    def of_tuner(self, config: RunConfig) -> RunFolder:
        """Trials that need the same tuner find it here. The data is part of the sweep's key."""
        return RunFolder(self.location / "tuners" / run_key(config, ""), self.claim)

    def tuner_model(self, config: RunConfig) -> Location:
        return self.of_tuner(config).location / "model"

    def last_of(self, chain: Chain) -> RunConfig:
        """The config of the run that is judged, as `train` takes it once the tuner is trained."""
        if chain.tuner is None:
            return chain.model
        return replace(chain.model, tuner=str(self.tuner_model(chain.tuner)))
