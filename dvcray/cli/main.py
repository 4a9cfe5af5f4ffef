"""The `dvcray` command: its subcommands, its log and its exit statuses."""

import logging
import signal
import sys

import typer
from tqdm.contrib.logging import logging_redirect_tqdm

from dvcray.cli import features, inference, inspection, scoring, training
from dvcray.errors import DvcrayError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _root() -> None:
    """Dense video captioning on Ray: find the events in a video and describe each."""


app.command()(training.demo)
app.command()(features.extract)
app.command(cls=features.ImportCommand)(features.import_features)
app.command()(inspection.inspect)
app.command()(training.train)
app.command()(inference.predict)
app.command(cls=scoring.SeveralFilesCommand)(scoring.evaluate)
app.command(cls=scoring.SeveralFilesCommand)(scoring.compare)
app.command()(inference.caption)
app.command()(training.ui)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        return prefix + record.getMessage()


def main() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    log = logging.getLogger("dvcray")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with logging_redirect_tqdm([log]):
            app(prog_name="dvcray")
    except DvcrayError as error:
        log.error(error)
        sys.exit(2)
