"""Makes small reports, and reads their pages."""

import json

import dvcray
from dvcray import Event
from dvcray.annotations.activitynet import as_activitynet
from dvcray.events import AnnotatedVideo
from dvcray.outputs.predictions import write_predictions

HOSTILE = "</script><img src=x onerror=\"document.title='run'\"> ${x} <!--"


def events(rows):
    return tuple(Event(*row) for row in rows)


def write_report(folder, models, references=None, **options):
    """Each model and reference file is given by its name, as `{id: [(start, end, sentence)]}`."""
    for name, videos in models.items():
        write_predictions(folder / name, {key: events(rows) for key, rows in videos.items()})
    for name, videos in (references or {}).items():
        labels = (AnnotatedVideo(key, None, events(rows)) for key, rows in videos.items())
        (folder / name).write_text(json.dumps(as_activitynet(labels)))
    files, truths = ([folder / name for name in each or ()] for each in (models, references))
    dvcray.report(files, folder / "report.html", references=truths, **options)
    return (folder / "report.html").as_uri()


def texts(page, selector):
    # Far cheaper than a locator, which loads its own engine into each new document.
    script = "(selector) => [...document.querySelectorAll(selector)].map((e) => e.textContent)"
    return page.evaluate(script, selector)


def listed(page):
    return texts(page, "#list tbody td:first-child")


def chosen(page):
    return texts(page, "#video h2")[0]


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def search(page, query):
    page.evaluate("() => document.activeElement.blur()")
    press(page, "/")
    page.keyboard.insert_text(query) if query else press(page, "Delete")


def download(page, file):
    with page.expect_download() as started:
        page.click("#download")
    started.value.save_as(file)
    return file
