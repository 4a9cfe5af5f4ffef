"""Trains in the test's own process, for tests of everything but Ray."""

from contextlib import closing, contextmanager
from unittest.mock import patch

from dvcray.hardware import Hardware
from dvcray.stages.train_log import TrainingLog
from dvcray.text.encoder import TextEncoder
from dvcray.training.assembly import assemble_loop


def _train_to_the_end(inputs, folder, run, backlog):
    if table := inputs.sentence_table:
        for sentences in inputs.sentences_by_split():
            if new := sorted(sentences - table.sentences()):
                table.add(new, TextEncoder(table.encoder, table.revision).embed(new))
    trainer = inputs.config.trainer
    hardware = Hardware.choose(trainer.device, trainer.precision)
    with closing(TrainingLog(run, folder.checkpoints, backlog)) as log:
        assemble_loop(
            inputs, inputs.splits.table.read, folder.checkpoints, hardware, log.show
        ).run()


@contextmanager
def train_in_process():
    with patch("dvcray.stages.train._train_to_the_end", _train_to_the_end):
        yield
