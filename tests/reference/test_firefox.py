"""The main paths through both pages, in the system's Firefox, which Playwright cannot drive."""

import shutil
from xml.etree import ElementTree

import pytest
from marionette_driver import Wait
from marionette_driver.marionette import Marionette

from mrcjax.pages.report.page import write_summary
from tests.analysis.synthetic import write_synthetic
from tests.pages.explained import made_up


class Firefox:
    def __init__(self, driver, downloads):
        self.driver, self.downloads = driver, downloads

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def click(self, selector):
        # In the middle of the window, the toolbar cannot cover it.
        node = self.find(selector)
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", [node])
        node.click()

    def until(self, condition):
        return Wait(self.driver, timeout=60).until(lambda _: condition())

    def saved(self, menu, kind):
        self.click(f'{menu} [value="{kind}"]')
        folder = self.downloads
        self.until(lambda: [e.suffix for e in folder.iterdir() if e.stat().st_size] == [f".{kind}"])
        self.until(lambda: not any(folder.glob("*.part")))
        (file,) = folder.iterdir()
        content = file.read_bytes()
        file.unlink()
        return content


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox is not installed")
    downloads, log = tmp_path_factory.mktemp("downloads"), tmp_path_factory.mktemp("log") / "log"
    preferences = {
        "network.dns.disabled": True,
        "browser.download.folderList": 2,
        "browser.download.dir": str(downloads),
        "browser.download.alwaysOpenPanel": False,
        "browser.download.viewableInternally.enabledTypes": "",
    }
    driver = Marionette(bin=program, headless=True, port=0, gecko_log=str(log), prefs=preferences)
    driver.start_session()
    yield Firefox(driver, downloads)
    driver.cleanup()


def test_the_report_is_read_and_saved(firefox, tmp_path):
    table = write_summary(write_synthetic(tmp_path, "layers,grid,zones", 240))
    firefox.driver.navigate((tmp_path / "report.html").as_uri())
    firefox.click('[data-metric="f1"]')
    assert firefox.find("#ranking tbody th").text == table.condition[table.f1_delta.idxmin()]
    firefox.click('#layers [data-cell="0.3"]')
    firefox.driver.refresh()
    assert firefox.find("#drawer h2").text == "p2q layer 0" and firefox.find(".example h3").text
    firefox.driver.go_back()
    firefox.until(lambda: not firefox.find("#drawer").is_displayed())
    drawing = ElementTree.fromstring(firefox.saved("#layers .save", "svg"))
    assert "change in F1" in " ".join(drawing.itertext())
    assert firefox.saved("#layers .save", "png").startswith(b"\x89PNG")
    assert firefox.saved('[data-table="results"]', "csv") == (tmp_path / "results.csv").read_bytes()


def test_one_question_is_explored_and_saved(firefox, tmp_path):
    made_up().save(tmp_path / "page.html")
    firefox.driver.navigate((tmp_path / "page.html").as_uri())
    firefox.click('[aria-label="Layer 1, head 0"]')
    titles = "#map-title", "#lines-title"
    firefox.until(lambda: {firefox.find(each).text for each in titles} == {"Layer 1, head 0"})
    firefox.click("#links-p2q button")
    firefox.until(lambda: firefox.find("#focus").text and firefox.find("#from .focused").text)
    assert firefox.saved('[data-figure="enlarged"]', "png").startswith(b"\x89PNG")
