"""The browser that every browser test uses: ``from tests.browser import browser  # noqa: F401``."""

import os
import shutil

import pytest

NAMES = ["chromium", "chromium-browser", "google-chrome", "chrome"]
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]


# Per module, because Playwright holds this thread's event loop for as long as it is open.
@pytest.fixture(scope="module")
def browser():
    """Headless Chromium under Playwright. Open pages with ``browser.new_page()``."""
    path = next(filter(None, map(shutil.which, NAMES)), None)
    if path is None:
        reason = f"no Chromium on PATH (looked for {', '.join(NAMES)})"
        if os.environ.get("CI"):
            pytest.fail(f"{reason}, and CI must run the browser tests")
        pytest.skip(reason)
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=OFFLINE)
        yield chromium
        chromium.close()
