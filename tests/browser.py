"""Fixtures that open a file in the system's Chromium. Import both where they are needed."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome")


# Not for the whole session, since Playwright holds the thread's event loop while it runs.
@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, NAMES)), None)
    if not program:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Open a file. The test fails if the page asks for anything else, or logs a complaint."""
    # A page's own policy would stop a stray request before it could be seen here.
    context = browser.new_context(offline=True, bypass_csp=True)
    opened, requested, complaints = set(), set(), []
    context.on("request", lambda request: requested.add(request.url))
    context.on("console", lambda message: complaints.append(message.text))
    context.on("weberror", lambda error: complaints.append(error.error))

    def open_file(path, width=1280):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        opened.add(path.as_uri())
        page.goto(path.as_uri())
        page.locator("#compressed-plotly").wait_for(state="detached")
        return page

    yield open_file
    context.close()
    assert requested == opened
    assert not complaints, complaints
