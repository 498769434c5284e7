"""The browser that every browser test uses: ``from tests.browser import browser  # noqa: F401``."""

import os
import shutil
from contextlib import contextmanager

import pytest

NAMES = ["chromium", "chromium-browser", "google-chrome", "chrome"]
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]
NO_CHROMIUM = f"no Chromium on PATH (looked for {', '.join(NAMES)})"


def chromium_path():
    return next(filter(None, map(shutil.which, NAMES)), None)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    if not chromium_path():
        raise FileNotFoundError(NO_CHROMIUM)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium_path(), args=OFFLINE)
        yield launched
        launched.close()


# Per module, because Playwright holds this thread's event loop for as long as it is open.
@pytest.fixture(scope="module")
def browser():
    """Headless Chromium under Playwright. Open pages with ``browser.new_page()``."""
    if not chromium_path() and not os.environ.get("CI"):
        pytest.skip(NO_CHROMIUM)
    with chromium() as launched:
        yield launched
