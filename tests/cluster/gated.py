"""`dvcray`, whose workers begin no epoch past the number in a file. Faults are set off there."""

import sys
import time
from pathlib import Path

from dvcray.cli.main import main
from dvcray.distributed import train_job

GATE = Path(sys.argv.pop(1))


def gated_work(*arguments):
    from dvcray.distributed.train_job import _work
    from dvcray.training.loop import TrainingLoop

    train_epoch = TrainingLoop._train_epoch

    def wait_and_train(loop, phase, step, epoch, seeds):
        while epoch > int(GATE.read_text() or 0):
            time.sleep(0.1)
        return train_epoch(loop, phase, step, epoch, seeds)

    TrainingLoop._train_epoch = wait_and_train
    _work(*arguments)


train_job._work = gated_work
main()
