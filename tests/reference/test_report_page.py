"""The report in a real browser."""

import dataclasses
import re

import numpy as np
import pytest

from mrcjax.analysis import results
from mrcjax.pages.report.page import write_report
from tests.analysis.synthetic import made_up_examples, write_no_answer, write_synthetic
from tests.pages.reported import CHOICES, MADE_UP, OWN, write_measured, write_run
from tests.reference.browser import browser, open_page  # noqa: F401

# ruff: noqa: F811 (pytest finds the imported fixtures by their names)

P2Q_LAYER_0 = '#layers [data-cell="0.3"]'


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    run = write_synthetic(folder, "layers,heads,grid,zones,topk,kth", 240, layers=12, heads=4)
    write_report(run, folder / "report.html")
    return run


@pytest.fixture
def report(run, tmp_path):
    (tmp_path / "report.html").write_bytes((run.folder / "report.html").read_bytes())
    return tmp_path / "report.html"


def numbers_in(text):
    return [float(each.replace("−", "-")) for each in re.findall(r"[−+]?\d+\.\d+", text)]


def one_question(folder, question, passage, answer, language="en"):
    texts = {"question": question, "passage": passage, "answers": (answer,)}
    example = dataclasses.replace(made_up_examples(1)[0], **texts)
    run = write_synthetic(folder, ["p2"], [example], em=[[1], [0]], language=language, pieces=1)
    write_report(run, folder / "report.html")
    return folder / "report.html"


@pytest.mark.parametrize(
    ("metric", "error"), [("em", 0.051), ("f1", 0.051), ("gold_logprob", 0.001)]
)
def test_hovering_gives_the_interval_in_the_chosen_metric(open_page, report, run, metric, error):
    page = open_page(report)
    page.click(f'[data-metric="{metric}"]')
    page.hover(P2Q_LAYER_0)
    row = results(run).set_index("condition").loc["p2q layer 0"]
    expected = [row[metric + end] for end in ("", "_delta", "_delta_low", "_delta_high")]
    assert numbers_in(page.inner_text("#tooltip")) == pytest.approx(expected, abs=error)
    assert page.locator("#zones table:visible").count() == 1


def test_clicking_a_cell_shows_what_it_broke_and_fixed_and_where_the_list_is_cut(
    open_page, report, run
):
    em = run.answers().pivot(index="id", columns="condition", values="em")
    change = em["p2q layer 0"] - em["baseline"]
    page = open_page(report)
    page.click(P2Q_LAYER_0)
    assert page.inner_text('#drawer .switch [aria-pressed="true"]').startswith("Moved most")
    page.click("#drawer button:has-text('Broken')")
    assert page.inner_text("#drawer .cut").startswith(f"{(change < 0).sum()} answers")
    assert "cut to 25" in page.inner_text("#drawer .cut")
    assert page.inner_text(".example .passage .before") == "right words"
    assert page.inner_text(".example .passage .after") == "Passage"
    page.click("#drawer button:has-text('Fixed')")
    questions = run.examples().set_index("id")["question"]
    shown = page.locator(".example h3").all_inner_texts()
    assert set(shown) == set(questions[change.index[change > 0]])
    page.keyboard.press("Escape")
    assert page.is_hidden("#drawer")


def test_a_question_types_cell_lists_only_that_type(open_page, report):
    page = open_page(report)
    page.click('[data-cell="0.why.3"]')
    assert {text.split()[0] for text in page.locator(".example h3").all_inner_texts()} == {"Why"}


def test_the_keyboard_moves_through_a_heat_map_and_opens_a_cell(open_page, report):
    page = open_page(report)
    page.focus('#layers [tabindex="0"]')
    for key in ("ArrowRight", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert page.inner_text("#drawer h2") == "q2p layer 1"


def test_heat_maps_share_one_scale_that_is_white_at_zero(open_page, report):
    page = open_page(report)
    page.click('[data-metric="em"]')
    assert len(set(page.locator(".ticks").all_inner_texts())) == 1
    colour = "node => getComputedStyle(node).backgroundColor"
    assert page.eval_on_selector('#layers [data-cell="0.2"]', colour) == "rgb(255, 255, 255)"
    red, _, blue = map(int, re.findall(r"\d+", page.eval_on_selector(P2Q_LAYER_0, colour)))
    assert blue > red
    page.uncheck("#shared-scale")
    assert len(set(page.locator(".ticks").all_inner_texts())) > 1


@pytest.mark.parametrize("width", [360, 800, 1400])
def test_the_page_never_scrolls_sideways(open_page, report, width):
    page = open_page(report, width)
    page.click(P2Q_LAYER_0)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.eval_on_selector("#drawer", "node => node.scrollWidth <= node.clientWidth")


def test_plots_and_maps_follow_the_metric_and_the_kind_of_question(open_page, tmp_path):
    run = write_no_answer(tmp_path, "layers,cumulative", options={"zones": "p2q"}, lean=range(7))
    write_report(run, tmp_path / "report.html")
    page, table = open_page(tmp_path / "report.html", 390), results(run).set_index("layers")
    page.click('[data-metric="f1"]')
    page.select_option("#question-kind", label="unanswerable")
    deltas = table.f1_unanswerable_delta
    shown = page.locator("#layers [data-cell]").all_inner_texts()
    assert [float(each) for each in shown] == pytest.approx(deltas[["0", "1", "2"]], abs=0.51)
    points = page.locator("#cumulative svg").first.locator("circle")
    heights = [float(each.get_attribute("cy")) for each in points.all()]
    assert np.corrcoef(heights, deltas[["0", "0 1", "0 1 2"]])[0, 1] == pytest.approx(-1, abs=1e-3)
    points.nth(1).hover()
    assert "40 unanswerable questions" in page.inner_text("#tooltip")
    points.nth(1).click()
    assert page.inner_text("#drawer h2") == "p2q layers 0 1"
    assert f"Abstains on {table.abstained['0 1']:.1f}%" in page.inner_text("#drawer")
    page.keyboard.press("Escape")
    page.click('[data-metric="gold_logprob"]')
    assert page.is_disabled("#question-kind")
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_language_models_page_has_its_template_its_shares_and_all_its_controls(
    open_page, tmp_path
):
    prompt, options = "\n<b>Read</b> {passage}\n{question}", {"zones": "r2p", "controls": True}
    shares = {"attention": np.random.default_rng(0).random((37, 120))}
    run = write_run(tmp_path, "grid", prompt=prompt, heads=6, options=options, columns=shares)
    write_report(run, tmp_path / "report.html")
    page = open_page(tmp_path / "report.html")
    assert page.text_content(".template pre") == prompt
    assert page.locator("#attention circle").count() == 18
    page.locator("#attention circle").last.hover()
    assert f"{100 * results(run).attention[18]:.1f}%" in page.inner_text("#tooltip")
    assert page.locator("#controls tbody tr:visible").count() == 12
    page.check("#controls .show-more:visible")
    assert page.locator("#controls tbody tr:visible").count() == 18


def test_each_run_of_a_mixed_report_lists_its_questions_in_its_own_terms(open_page, tmp_path):
    runs = [
        write_measured(tmp_path / each.name, each, model=each.name)
        for each in (CHOICES, OWN, MADE_UP)
    ]
    write_report(runs, tmp_path / "report.html")
    page = open_page(tmp_path / "report.html")
    expected = [
        (
            ["Broken 108", "Fixed 0", "Moved most 108"],
            ["right choice", "baseline chose", "condition chose"],
        ),
        (["Changed 108", "Moved most 120"], ["baseline", "condition"]),
        (["Lower 108", "Higher 0"], ["gold", "baseline", "condition"]),
    ]
    for group, (lists, lines) in enumerate(expected):
        page.select_option("#ranked-group", str(group))
        page.click(f'#ranking [data-cell="{group}.2"]')
        assert page.locator("#drawer .switch button").all_inner_texts() == lists
        assert page.locator(".example").first.locator("dt").all_inner_texts() == lines
    assert page.inner_text('[data-sort="delta"]') == "change in calmness"


def test_markup_in_a_question_stays_text(open_page, tmp_path):
    markup = "</script><b>bold</b> &amp; <!--"
    page = open_page(one_question(tmp_path, markup, f"Some {markup} text", "<b>bold</b>"))
    page.click("[data-cell]:visible")
    assert page.inner_text(".example h3") == markup
    assert page.inner_text(".passage") == f"Some {markup} text"
    assert page.locator("#drawer b").count() == 0


@pytest.mark.parametrize(
    ("language", "question", "passage", "answer", "direction"),
    [
        ("zh", "笔在哪里？", "书在桌子上，笔在椅子上。", "椅子上", "ltr"),
        ("ar", "أين القلم؟", "NASA: الكتاب على المكتب والقلم على الكرسي.", "على الكرسي", "rtl"),
    ],
)
def test_other_scripts_keep_their_text_and_direction(
    open_page, tmp_path, language, question, passage, answer, direction
):
    page = open_page(one_question(tmp_path, question, passage, answer, language))
    page.click("[data-cell]:visible")
    assert page.inner_text(f".passage:lang({language})") == passage
    assert page.inner_text(".passage .before") == answer
    assert (
        page.eval_on_selector(".passage", "node => getComputedStyle(node).direction") == direction
    )


def test_an_answer_is_marked_as_a_word_and_not_inside_another(open_page, tmp_path):
    page = open_page(one_question(tmp_path, "How many?", "Several honey bees, one queen.", "one"))
    page.click("[data-cell]:visible")
    assert page.eval_on_selector(".passage .before", "node => node.nextSibling.data") == " queen."
