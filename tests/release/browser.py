"""The report in Chromium, as far as its saved corrections go."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def new_page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])
        page = browser.new_context(offline=True).new_page()
        page.set_default_timeout(60_000)
        yield page


def download_labels(page, file):
    with page.expect_download() as started:
        page.get_by_role("button", name="Download labels").click()
    started.value.save_as(file)
