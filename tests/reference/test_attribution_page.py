"""The attribution's page, in a browser."""

import mrcjax
from tests.reference.browser import browser, open_page, width  # noqa: F401

# ruff: noqa: F811 (pytest finds the imported fixtures by their names)

MARKUP = "</script><blink>An owl</blink> &amp; <!-- slept."


def test_the_page_fits_the_screen_and_users_text_stays_text(open_page, width, tiny_model, tmp_path):
    question, passage = f"Who sang? {MARKUP}", f"{MARKUP} A lark sang. {'long' * 40}."
    done = mrcjax.attribute(tiny_model, question, passage, out=tmp_path / "evidence")
    page = open_page(done.folder / "report.html", width)
    assert page.locator("blink").count() == 0
    shown = page.inner_text("body")
    assert question in shown and "A lark sang." in shown and shown.count(MARKUP) >= 2
    assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")
