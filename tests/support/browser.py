"""A page in the Chromium found on PATH."""

import sys
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.servers import program

# Without these, Chromium calls Google's hosts at every start.
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium(**options):
    """`options` are those of Playwright's `new_page`, such as `viewport` and `color_scheme`."""
    path = program("chromium", "chromium")
    # For `--fast`, which cannot skip the test from inside Playwright's event loop.
    sys.audit("subprocess.Popen", path, [path], None, None)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_FLAGS)
        try:
            yield browser.new_page(**options)
        finally:
            browser.close()
