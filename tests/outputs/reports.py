"""Makes small reports, and reads their pages."""

import json

import dvcray
from dvcray import Event
from dvcray.annotations.activitynet import as_activitynet
from dvcray.events import AnnotatedVideo
from dvcray.outputs.predictions import write_predictions

HOSTILE = "</script><img src=x onerror=\"document.title='run'\"> ${x} <!--"
DOG = [(0, 4, "a dog runs"), (4, 10, "it jumps"), (12, 20, "it sleeps")]


def events(rows):
    return tuple(Event(*row) for row in rows)


def write_report(folder, models, references=None, page="report.html", **options):
    """Each model and reference file is given by its name, as `{id: [(start, end, sentence)]}`."""
    folder.mkdir(exist_ok=True)
    for name, videos in models.items():
        write_predictions(folder / name, {key: events(rows) for key, rows in videos.items()})
    for name, videos in (references or {}).items():
        labels = (AnnotatedVideo(key, None, events(rows)) for key, rows in videos.items())
        (folder / name).write_text(json.dumps(as_activitynet(labels)))
    files, truths = ([folder / name for name in each or ()] for each in (models, references))
    dvcray.report(files, folder / page, references=truths, **options)
    return (folder / page).as_uri()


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


def rows(page):
    found = page.evaluate("""() => [...document.querySelectorAll("#editor li")].map(
        (row) => [...row.querySelectorAll("input, textarea")].map((field) => field.value))""")
    return [(float(start), float(end), sentence) for start, end, sentence in found]


def told(video):
    return [(event.start_seconds, event.end_seconds, event.sentence) for event in video.events]


def reword(page, sentence):
    press(page, "e")
    page.keyboard.insert_text(sentence)
    press(page, "Enter")


def edit(page, url, video):
    page.goto("about:blank")
    page.goto(f"{url}#video={video}&sort=video&correct=1")


def search(page, query):
    page.evaluate("() => document.activeElement.blur()")
    press(page, "/")
    page.keyboard.insert_text(query) if query else press(page, "Delete")


def download(page, file):
    with page.expect_download() as started:
        page.click("#download")
    started.value.save_as(file)
    return file
