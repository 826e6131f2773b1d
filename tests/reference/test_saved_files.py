"""What goes into a paper: figures that are whole, and tables that fit its page."""

import io
import re
import subprocess
from unittest import mock
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

import mrcjax
from mrcjax.pages.report.page import write_report
from tests.analysis.synthetic import write_no_answer
from tests.pages.explained import made_up
from tests.pages.reported import write_run
from tests.reference.browser import browser, open_page, saved  # noqa: F401

# ruff: noqa: F811 (pytest finds the imported fixtures by their names)

SCROLL_ALL = """document.querySelectorAll("*").forEach((each) => each.scrollBy(170, 230))"""
#: The texts of a saved figure that do not lie wholly within it.
CUT_OFF = """svg => {
  document.body.innerHTML = svg;
  const sheet = document.querySelector("svg").getBoundingClientRect();
  return [...document.querySelectorAll("text")].filter((text) => {
    const { left, right, top, bottom } = text.getBoundingClientRect();
    return left < sheet.left || right > sheet.right || top < sheet.top || bottom > sheet.bottom;
  }).map((text) => text.textContent);
}"""
PAPER = r"""\documentclass[twocolumn]{article}
\usepackage{booktabs,graphicx}
\begin{document}
%s
\end{document}"""


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    """Two runs with a large grid, and a third with unanswerable questions and a long name."""
    folder, options = tmp_path_factory.mktemp("runs"), {"zones": "p2q,p2", "controls": True}
    shares = {"attention": np.random.default_rng(0).random((400, 40))}
    for name in ("a_1 & 50%", "b"):
        sizes = {"layers": 8, "heads": 6, "options": options, "columns": shares, "model": name}
        write_run(folder / "runs" / name[0], "zones,layers,grid,cumulative", 40, **sizes)
    write_no_answer(folder / "runs/c", "zones,topk,kth", model="a model with a long name " * 3)
    with mock.patch("mrcjax.pages.report.page.save_figures"):
        write_report(folder / "runs", folder / "report.html", figures=folder / "tables", by="title")
    return folder


def texts_of(drawing, within=""):
    return [each.text or "" for each in drawing.iterfind(f".{within}//{{*}}text")]


def every_figure(page):
    """Saves each figure, and gives its texts once it is known to be whole and to have a key."""
    page.evaluate('document.querySelectorAll("details").forEach((each) => (each.open = true))')
    names = page.eval_on_selector_all("[data-figure]", "all => all.map((e) => e.dataset.figure)")
    blank, found = page.context.new_page(), {}
    for name in names:
        page.evaluate(SCROLL_ALL)
        file = saved(page, f'[data-figure="{name}"]', "svg")
        drawing = ElementTree.fromstring(file)
        assert texts_of(drawing, '//*[@class="key"]'), name
        assert blank.evaluate(CUT_OFF, file.decode()) == [], name
        assert not re.search(r"NaN|undefined|null", re.sub('href=".*?"', "", file.decode())), name
        found[name] = texts_of(drawing)
    return found


def test_every_figure_of_a_report_is_saved_whole_however_it_is_scrolled(open_page, reported):
    page = open_page(reported / "report.html", 390)
    found = every_figure(page)
    kinds = {name.split("-")[0] for name in found}
    assert kinds >= {"grid", "layers", "ranks", "difference", "slices", "cumulative", "attention"}
    for name, texts in found.items():
        shown = page.locator(f"#{name} :is(.heat :is(th, td), figcaption > span:has(.series))")
        assert set(shown.all_text_contents()) - {""} <= set(texts), name
        assert "log-probability" in " ".join(texts), name
    assert set(page.locator("#ranked tbody th").all_inner_texts()) <= set(found["ranked"])


def test_every_figure_of_an_explanation_is_saved_whole_when_zoomed_or_still_drawing(
    open_page, tmp_path
):
    explained = made_up(passage="Rain fell. " * 30 + "On the armchair.")
    explained.save(tmp_path / "page.html")
    page = open_page(tmp_path / "page.html", 390)
    overview = ElementTree.fromstring(saved(page, '[data-figure="overview"]', "svg"))
    assert len({each.get("href") for each in overview.iterfind(".//{*}image")}) == 6
    page.click("#all-heads")
    page.click("#zoom-in")
    found = every_figure(page)
    assert len(found) == 5 and {"p2q", "layer", "zone"} <= set(found["by-layer"])
    assert {"Where", "pencil", "armchair"} <= set(found["words"])
    assert found["words"].count("Rain") == found["token-lines"].count("Rain") // 2 == 30
    assert {"head 0", "head 1"} <= set(found["token-lines"])
    assert 0 < found["enlarged"].count("Rain") < 30 and "hair" in found["enlarged"]
    drawing = ElementTree.fromstring(saved(page, '[data-figure="words"]', "svg"))
    image = imread(io.BytesIO(saved(page, '[data-figure="words"]', "png")))
    assert image.shape[1] == 3 * int(drawing.get("width"))


def test_every_figure_of_an_attribution_is_saved_whole(open_page, tiny_model, tmp_path):
    passages = [
        "An owl slept. " * 20 + "A lark sang.",
        "书在桌子上。" * 20,
        "الكتاب على المكتب. " * 20,
    ]
    log = [{"question": f"Who {at}?", "passage": each} for at, each in enumerate(passages)]
    done = mrcjax.attribute(tiny_model, log, out=tmp_path / "evidence")
    found = every_figure(open_page(done.folder / "report.html", 390))
    assert "summed effect, in nats" in found["positions"]
    for at, example in enumerate(done.examples):
        assert example.passage.replace(" ", "") in "".join(found[f"passage-{at}"]).replace(" ", "")


def test_a_saved_ranking_is_the_one_shown_and_says_whose_it_is(open_page, reported):
    page = open_page(reported / "report.html")
    labels = set()
    for run, search in (("0", "p2q"), ("0", "p2"), ("1", "p2")):
        page.select_option("#ranked-group", run)
        page.fill("#search", search)
        shown = page.locator("#ranked tbody th").all_inner_texts()
        latex = saved(page, "#ranking .save", "tex").decode()
        table = pd.read_csv(io.BytesIO(saved(page, "#ranking .save", "csv")))
        assert re.findall(r"^(p2.*?) &", latex, re.MULTILINE) == list(table.condition) == shown
        assert len(shown) == 10 and f"matching ``{search}''" in latex
        labels |= set(re.findall(r"\\label\{(.*?)\}", latex))
    assert "Of b on made-up" in latex and len(labels) == 3


def test_every_saved_table_fits_a_two_column_paper(open_page, reported, tmp_path):
    page = open_page(reported / "report.html")
    page.click("#ranking .show-all")
    page.evaluate('document.querySelectorAll(".show-more").forEach((each) => each.click())')
    menus = page.locator('[data-table]:visible:has([value="tex"])').all()
    names = [each.get_attribute("data-table") for each in menus]
    tables = [saved(page, f'[data-table="{name}"]', "tex").decode() for name in names]
    assert tables[0].count(r"\begin{table") > 2
    files = [each.read_text() for each in (reported / "tables").glob("*.tex")]
    for own in (tables, files):
        (tmp_path / "paper.tex").write_text(PAPER % "Text.\\clearpage\n".join(own))
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
        for _ in range(2):
            ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
            assert ended.returncode == 0, ended.stdout[-2000:]
        assert len(own) > 3
        assert not re.findall(r".*(?:Overfull|too large|multiply|undefined).*", ended.stdout)


@pytest.mark.filterwarnings("error")
def test_a_chinese_name_has_its_glyphs_in_a_saved_figure(tmp_path, caplog):
    run = write_run(tmp_path / "run", "layers", 12, model="问答模型")
    write_report(run, tmp_path / "report.html", figures=tmp_path / "figures")
    read = subprocess.check_output(["pdftotext", tmp_path / "figures/layers_em.pdf", "-"])
    assert "问答模型" in read.decode() and "No installed font" not in caplog.text
