import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)
SIZE = {"width": 1000, "height": 800}


@pytest.fixture(scope="module")
def tab():
    """One for a whole module, since a new tab costs more than most tests."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        yield browser.new_context(offline=True, viewport=SIZE).new_page()


@pytest.fixture
def page(tab):
    errors = []

    def note(error):
        errors.append(error)

    tab.on("pageerror", note)
    yield tab
    tab.remove_listener("pageerror", note)
    tab.set_viewport_size(SIZE)
    # Chromium gives all local files one store.
    tab.evaluate("() => localStorage.clear()")
    assert errors == []
