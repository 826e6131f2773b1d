"""Headless Chromium for the tests of the pages. Import `browser` beside `open_page`."""

import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        # With no Chromium on the path, Playwright uses the one that it installed.
        chromium = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        yield chromium
        chromium.close()


@pytest.fixture
def open_page(browser):
    """Opens an HTML file. The test fails if the page logs an error or asks for anything else."""
    context = browser.new_context(offline=True)
    faults = []

    def open_file(path, width=1400, height=900, fragment=""):
        address = path.resolve().as_uri()
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": height})
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("request", lambda to: to.url.startswith(address) or faults.append(to.url))
        page.goto(address + fragment)
        return page

    yield open_file
    context.close()
    assert not faults


@pytest.fixture(params=[1400, 390], ids=["wide", "phone"])
def width(request):
    return request.param


def saved(page, menu, kind):
    """The bytes of the file that a menu's button hands over."""
    with page.expect_download() as download:
        page.locator(f'{menu}:visible [value="{kind}"]').first.click()
    return download.value.path().read_bytes()
