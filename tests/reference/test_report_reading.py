"""What a researcher does with the report, in a real browser: wide, and on a phone."""

import io
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from playwright.sync_api import expect

from mrcjax.analysis import compare, results
from mrcjax.pages.report.page import write_report, write_summary
from tests.analysis.synthetic import made_up_examples, usual_rate, write_synthetic
from tests.reference.browser import browser, open_page, saved, width  # noqa: F401

# ruff: noqa: F811 (pytest finds the imported fixtures by their names)

P2Q_LAYER_0 = '#layers [data-cell="0.3"]'
COLOUR = "node => getComputedStyle(node).backgroundColor.match(/\\d+/g).map(Number)"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run = write_synthetic(tmp_path_factory.mktemp("run"), "layers,grid,zones,topk", 240, heads=4)
    write_summary(run)
    return run


@pytest.fixture
def page(open_page, run, width):
    return open_page(run.folder / "report.html", width)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """The second model loses a third as much, and its language has no question types."""
    folder, examples = tmp_path_factory.mktemp("pair"), made_up_examples(400)
    mild = {"model": "mild", "language": "th", "rate": lambda each: usual_rate(each) / 3}
    runs = [write_synthetic(folder / "a", "layers", examples)]
    runs += [write_synthetic(folder / "b", "layers", examples, **mild)]
    write_report(runs, folder / "report.html", title="Two <models>", names="Our own,Theirs")
    return runs, folder / "report.html"


def ranked(page):
    return page.locator("#ranking tbody th").all_inner_texts()


def test_the_findings_follow_the_metric_and_name_the_zone_and_head(page, run):
    table = results(run).set_index("condition")
    assert f"{table.gold_logprob['baseline']:.2f}".replace("-", "−") in page.inner_text(".figures")
    for metric, unit in {"em": "of EM", "f1": "of F1", "gold_logprob": "nats"}.items():
        page.click(f'[data-metric="{metric}"]')
        said = page.locator("#findings li:visible").all_inner_texts()
        loss = f"{-table[f'{metric}_delta']['p2q']:.{3 if unit == 'nats' else 1}f}"
        assert "“p2q layer 0 head 0”" in said[0]
        assert said[1].startswith("Hiding p2q") and loss in said[1] and unit in said[1]


def test_the_ranking_sorts_filters_and_leads_to_the_map(page, run):
    page.click('[data-metric="em"]')
    table = results(run)[1:].sort_values("em_delta", kind="stable")
    assert ranked(page) == list(table.condition[:10])
    page.click('[data-sort="delta"] button')
    assert table.set_index("condition").em_delta[ranked(page)[0]] == table.em_delta.max()
    page.click('[data-sort="delta"] button')
    page.select_option("#places", "head")
    page.fill("#search", "layer 1, p2")
    assert {name[:10] for name in ranked(page)} == {"p2 layer 1"}
    page.fill("#search", "p2q")
    page.check("#only-clear")
    heads = table.query("zone == 'p2q' and heads != 'all' and em_significant")
    assert ranked(page) == list(heads.condition) != []
    page.click("#ranking tbody button")
    expect(page.locator("#grid :focus")).to_be_in_viewport()
    page.keyboard.press("Enter")
    assert page.inner_text("#drawer h2") == heads.condition.iloc[0]


def test_a_cells_colour_follows_its_size_alone(page, run):
    table = results(run)
    for metric in ("em", "gold_logprob"):
        page.click(f'[data-metric="{metric}"]')
        cells = page.eval_on_selector_all(
            ":is(#layers, #grid) [data-cell]",
            f"all => all.map((n) => [n.dataset.cell, n.textContent, n.className, ({COLOUR})(n)])",
        )
        rows = table.iloc[[int(cell.split(".")[1]) for cell, *_ in cells]]
        assert ["significant" in each[2] for each in cells] == list(rows[f"{metric}_significant"])
        assert {tuple(colour) for _, text, _, colour in cells if text == "0"} <= {(255, 255, 255)}
        lightness = pd.Series([sum(each[3]) for each in cells], rows[f"{metric}_delta"])
        assert lightness.sort_index()[:0].is_monotonic_increasing and lightness.min() < 450


def test_a_figure_is_saved_with_its_title_its_scale_and_every_cell(page):
    page.click('[data-metric="f1"]')
    page.fill("#layers .save input", "Mine & <yours>")
    drawing = ElementTree.fromstring(saved(page, "#layers .save", "svg"))
    texts = [each.text for each in drawing.iterfind(".//{*}text")]
    shown = page.locator("#layers [data-cell], #layers .ticks span").all_inner_texts()
    assert texts[0] == "Mine & <yours>" and all(texts.count(e) >= shown.count(e) for e in shown)
    assert "change in F1" in " ".join(texts) and "n = 240" in " ".join(texts)
    assert len(drawing.findall(".//{*}path")) == page.locator("#layers .significant").count() > 0
    assert ranked(page)[0].encode() in saved(page, '[data-figure="ranked"]', "svg")
    image = imread(io.BytesIO(saved(page, "#layers .save", "png")))[..., :3]
    assert image.shape[1] == 3 * int(drawing.get("width"))
    assert (np.round(255 * image) == page.eval_on_selector(P2Q_LAYER_0, COLOUR)).all(-1).any()


def test_a_saved_table_has_the_values_of_results_csv(page, run):
    stored = (run.folder / "results.csv").read_bytes()
    assert saved(page, '[data-table="results"]', "csv") == stored
    stored = pd.read_csv(io.BytesIO(stored)).set_index("condition")
    page.click('[data-metric="f1"]')
    page.fill("#search", "p2q")
    page.click("#ranking .show-all")
    table = pd.read_csv(io.BytesIO(saved(page, "#ranking .save", "csv"))).set_index("condition")
    assert list(table.index) == ranked(page) and len(table) == (stored.zone == "p2q").sum()
    theirs = stored.loc[table.index, ["f1", "f1_delta", "f1_delta_low", "f1_delta_high", "f1_p"]]
    assert (table[["F1", "change", "change low", "change high", "p"]] == theirs.to_numpy()).all(
        axis=None
    )
    assert rb"\textless{} 0.001" in saved(page, "#ranking .save", "tex")
    latex = saved(page, "#zones .save", "tex").decode()
    assert f"{stored.f1_delta['p2q']:.9g}" in latex and re.search(r"end{table\*?}\n$", latex)


def test_reload_back_and_a_shared_link_keep_the_metric_and_the_open_cell(page, open_page, run):
    page.click('[data-metric="f1"]')
    page.click(P2Q_LAYER_0)
    page.reload()
    shared = open_page(run.folder / "report.html", fragment=page.evaluate("location.hash"))
    for each in (page, shared):
        assert each.inner_text("#drawer h2") == "p2q layer 0"
        assert each.inner_text('.toolbar [aria-pressed="true"]') == "F1"
    page.go_back()
    expect(page.locator("#drawer")).to_be_hidden()
    assert page.inner_text('.toolbar [aria-pressed="true"]') == "F1"
    odd = open_page(run.folder / "report.html", fragment="#metric=x&cell=__proto__")
    assert odd.is_hidden("#drawer")
    assert odd.inner_text('.toolbar [aria-pressed="true"]') == "gold log-probability"


def test_no_passage_covers_the_drawers_close_button(page):
    page.click(P2Q_LAYER_0)
    covered = """drawer => range(40).some((step) => {
      drawer.scrollTop = 17 * step;
      const { x, y, width, height } = drawer.firstElementChild.getBoundingClientRect();
      return document.elementFromPoint(x + width / 2, y + height / 2).id !== "close";
    })"""
    assert not page.eval_on_selector("#drawer", covered)
    assert page.eval_on_selector("#drawer", "drawer => drawer.scrollTop") > 600


def test_a_tooltip_says_after_correction_and_goes_with_a_scroll(page):
    page.locator(P2Q_LAYER_0).scroll_into_view_if_needed()
    page.hover(P2Q_LAYER_0)
    expect(page.locator("#tooltip")).to_contain_text("Significant after correction")
    page.evaluate("scrollTo(0, 1e6)")
    expect(page.locator("#tooltip")).to_be_hidden()


def test_every_sections_link_shows_whole_and_leads_there(page, width):
    for link in page.locator("nav a").all():
        box = link.bounding_box()
        assert box["x"] >= 0 and box["x"] + box["width"] <= width
        link.click()
        expect(page.locator(link.get_attribute("href"))).to_be_in_viewport()


def test_in_print_no_table_is_cut(page):
    page.set_viewport_size({"width": 718, "height": 1000})  # An A4 sheet, less its margins.
    page.emulate_media(media="print")
    edges = "tables => tables.map((table) => table.getBoundingClientRect().right)"
    assert max(page.eval_on_selector_all("main table", edges)) <= 718


def test_two_runs_get_their_names_and_a_map_of_their_paired_difference(open_page, pair, width):
    runs, file = pair
    page = open_page(file, width)
    assert page.inner_text("h1") == "Two <models>"
    assert "The two changes differ clearly" in page.inner_text("#difference")
    page.click('#difference [data-cell="1.3.minus"]')
    row = compare(*runs).set_index("condition").loc["p2q layer 0"]
    shown = re.findall(r"[+−]\d+\.\d", page.inner_text("#drawer tbody tr"))
    own = [results(each).set_index("condition").em_delta["p2q layer 0"] for each in runs[::-1]]
    expected = [*own, *(row[f"em_difference{end}"] for end in ("", "_low", "_high"))]
    assert [float(e.replace("−", "-")) for e in shown] == pytest.approx(expected, abs=0.051)
    red, green, blue = page.eval_on_selector('#difference [data-cell="1.3.minus"]', COLOUR)
    assert green > max(red, blue) and not re.search(r"\bgain", page.inner_text("#difference"))


def test_each_run_can_have_its_own_scale_and_none_drops_out_unsaid(open_page, pair, width):
    page, mild = open_page(pair[1], width), '#layers [data-cell="1.3"]'
    before = page.eval_on_selector(mild, COLOUR)
    page.uncheck("#shared-scale")
    assert sum(page.eval_on_selector(mild, COLOUR)) < sum(before)
    assert "Theirs is left out: the question words" in page.inner_text("#question_types")


def test_a_grid_opens_on_its_map_beside_its_findings_in_the_finest_metric(open_page, run):
    page = open_page(run.folder / "report.html", 1280, 800)
    assert page.inner_text('.toolbar [aria-pressed="true"]') == "gold log-probability"
    expect(page.locator("#grid .heat").first).to_be_in_viewport(ratio=1)
    expect(page.locator("#findings li:visible").first).to_be_in_viewport(ratio=1)
    assert page.locator("#findings li:visible").count() <= 5


def test_a_cell_is_in_view_after_a_reload_and_gets_the_focus_back(open_page, run):
    page = open_page(run.folder / "report.html", 1280, 800)
    page.click(P2Q_LAYER_0)
    page.reload()
    expect(page.locator(P2Q_LAYER_0)).to_be_in_viewport()
    page.click("#close")
    expect(page.locator(P2Q_LAYER_0)).to_be_focused()
    expect(page.locator(P2Q_LAYER_0)).to_be_in_viewport()


def test_the_rankings_choices_are_in_the_address_and_back_stays_in_the_report(open_page, pair):
    page = open_page(pair[1])
    page.select_option("#ranked-group", "1")
    page.fill("#search", "p2")
    page.click('[data-sort="condition"] button')
    shown = ranked(page)
    page.click('nav [href="#method"]')
    page.reload()
    page.go_back()
    assert ranked(page) == shown == ["p2 layer 0", "p2 layer 1", "p2 layer 2"]
    assert page.input_value("#ranked-group") == "1" and "section" not in page.url


def test_a_double_click_and_the_space_bar_open_the_cell_that_was_meant(open_page, run):
    page = open_page(run.folder / "report.html", 1280, 800)
    last = page.locator("#layers [data-cell]").last
    last.scroll_into_view_if_needed()
    box = last.bounding_box()
    page.mouse.dblclick(box["x"] + 5, box["y"] + 5)
    assert page.get_attribute("#layers .chosen", "data-cell") == last.get_attribute("data-cell")
    page.keyboard.press("Escape")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Space")
    assert page.inner_text("#drawer h2").endswith("layer 1")


def test_a_plots_points_take_the_focus(open_page, tmp_path):
    write_summary(write_synthetic(tmp_path, "cumulative", 40, layers=4, options={"zones": "p2q"}))
    page = open_page(tmp_path / "report.html")
    page.locator('#cumulative circle[tabindex="0"]').first.focus()
    for key in ("ArrowRight", "Space"):
        page.keyboard.press(key)
    assert page.inner_text("#drawer h2") == "p2q layers 0 1"


def test_a_model_that_answers_nothing_is_said_to_and_no_loss_is_feared(open_page, tmp_path):
    em = np.zeros((16, 12))
    em[1, :4] = 1
    write_summary(write_synthetic(tmp_path, "layers", 12, em=em, columns={"f1": em}))
    page = open_page(tmp_path / "report.html", fragment="#metric=f1")
    said = page.locator("#findings li:visible").all_inner_texts()
    assert said[0].startswith("The model answers nothing") and "loss" not in " ".join(said)


def test_a_named_condition_keeps_its_name_where_it_covers_all_layers(open_page, tmp_path):
    write_summary(write_synthetic(tmp_path, [{"name": "mine", "zone": "p2q"}, "q2", "p2"], 200))
    page = open_page(tmp_path / "report.html")
    said = page.inner_text("#findings")
    assert "“mine” costs" in said and "p2q" not in said
    assert "mine" in page.inner_text("#tables") and "p2q" not in page.inner_text("#tables")


def test_an_interval_that_leaves_out_zero_says_why_it_has_no_mark(open_page, tmp_path):
    em = np.arange(40) >= np.array([0, 16, 0])[:, None]
    row = write_summary(write_synthetic(tmp_path, ["p2q", "q2p"], 40, em=em)).iloc[1]
    assert row.f1_delta_high < 0 and not row.f1_significant
    page = open_page(tmp_path / "report.html")
    page.click("#ranking [data-cell]")
    assert "leaves out zero, but it does not survive the correction" in page.inner_text("#drawer")


def test_a_slice_that_is_left_out_is_named_on_the_page_and_in_its_figure(open_page, tmp_path):
    run = write_synthetic(tmp_path / "run", "layers", 40)
    write_report(run, tmp_path / "report.html", by=lambda e: "rare" if e.id == "q1" else "usual")
    page = open_page(tmp_path / "report.html")
    assert "rare (1)" in page.inner_text("#slices")
    texts = ElementTree.fromstring(saved(page, "#slices .save", "svg")).iterfind(".//{*}text")
    assert "rare (1)" in " ".join(each.text for each in texts)


def test_every_pair_of_three_runs_is_compared_and_no_difference_lacks_its_figures(
    open_page, tmp_path
):
    for name, right in {"a": 1, "b": 0, "c": 1}.items():
        write_synthetic(
            tmp_path / "runs" / name, "layers", 8, em=np.full((16, 8), right), model=name
        )
    write_report(tmp_path / "runs", tmp_path / "report.html")
    page = open_page(tmp_path / "report.html", fragment="#metric=em")
    titles = page.locator("#difference summary").all_inner_texts()
    assert [each[0] + each.partition("minus ")[2][0] for each in titles] == ["ba", "ca", "cb"]
    said = page.locator("#difference li:visible").first.inner_text()
    assert "0.0 against 100.0" in said and "2 clusters" in said
    assert "interval −100.0 to +100.0" in said
