"""The page of `explain` in a real browser."""

import io

import pandas as pd
import pytest
from playwright.sync_api import expect

from mrcjax import Role, explain
from mrcjax.zones.anatomy import Anatomy
from tests.pages.explained import generated, made_up, point, token_at
from tests.reference.browser import browser, open_page, saved, width  # noqa: F401

# ruff: noqa: F811 (pytest finds the imported fixtures by their names)

PIXELS = "canvas => canvas.toDataURL()"


@pytest.fixture
def show(open_page, tmp_path):
    def shown(explained, **size):
        explained.save(tmp_path / "page.html")
        return settled(open_page(tmp_path / "page.html", **size))

    return shown


@pytest.fixture
def explained():
    """In layer 2, head 1, "desk" attends only to the first token of "Where"."""
    explained = made_up()
    desk = token_at(explained, "desk", Role.PASSAGE)
    point(explained, 2, 1, desk, token_at(explained, "Where", Role.QUESTION))
    return explained


def settled(page):
    expect(page.locator('[aria-busy="true"]')).to_have_count(0, timeout=60_000)
    return page


def hover_cell(page, row, column, rows, columns):
    """The map's labels take 66 pixels at the top and on the left."""
    side = page.locator("#map").bounding_box()["width"] - 66
    place = {"x": 66 + (column + 0.5) * side / columns, "y": 66 + (row + 0.5) * side / rows}
    # A scroll puts the tooltip away, so the first of these only brings the cell into view.
    page.hover("#map", position=place)
    page.evaluate("new Promise(requestAnimationFrame)")
    page.hover("#map", position=place)
    return page.inner_text("#tooltip")


def seconds_worked(tools):
    """The page's own processor time, which a busy machine does not stretch."""
    metrics = tools.send("Performance.getMetrics")["metrics"]
    return next(each["value"] for each in metrics if each["name"] == "TaskDuration")


def lines_listed(page):
    return [row.split() for row in settled(page).locator("#focus tbody tr").all_inner_texts()]


def test_hovering_over_the_grid_gives_that_conditions_answer(show, explained):
    page = show(explained)
    assert page.locator("#by-layer td.changed").count() == 1
    page.hover("#by-layer td.changed")
    assert page.locator("#tooltip p").all_inner_texts() == [
        "p2q layer 1",
        "“The”",
        "original answer: 12.5%",
    ]


def test_the_matrix_gives_each_link_in_the_chosen_direction(show, explained):
    page = show(explained)
    page.click('#direction [value="p2q"]')
    page.hover("#matrix canvas", position={"x": 5.5 * 24, "y": 12})
    assert page.locator("#tooltip p").all_inner_texts() == [
        "desk → Where",
        "1.000 in layer 2, head 1",
    ]
    assert page.inner_text("#matrix-best div").startswith("desk 1.000")

    page.click('#pooling [value="mean"]')
    links = explained.links.query("zone == 'p2q' and question_word == 'Where' and not punctuation")
    best = links.nlargest(1, "mean_weight").iloc[0]
    word, weight = page.inner_text("#matrix-best span").split()
    assert (word, float(weight)) == (best.passage_word, pytest.approx(best.mean_weight, abs=0.001))


def test_clicking_a_head_enlarges_it_with_its_weights_and_shares(show, explained):
    page, size = show(explained), len(explained.window)
    desk = token_at(explained, "desk", Role.PASSAGE)
    assert page.inner_text("#map-title") == "Layer 2, head 1"
    assert hover_cell(page, desk, 1, size, size).startswith("desk → Wher\n\n1.000 in p2q")

    page.click('[aria-label="Layer 1, head 0"]')
    expect(page.locator("#map-title")).to_have_text("Layer 1, head 0")
    row, column = divmod(explained.attention[1, 0].argmax(), size)
    weight = hover_cell(page, row, column, size, size).splitlines()[2].split()[0]
    assert float(weight) == pytest.approx(explained.attention[1, 0].max(), abs=0.005)
    share = explained.shares.set_index(["layer", "head"]).p2[1, 0]
    shown = page.inner_text('#zones [value="p2"] span').rstrip("%")
    assert float(shown) == pytest.approx(100 * share, abs=0.06)


def test_the_map_shows_one_zone_or_leaves_out_the_special_tokens(show, explained):
    page, size = show(explained), len(explained.window)
    page.uncheck("#maps-special")
    assert hover_cell(settled(page), 0, 0, size - 3, size - 3).startswith("Wher → Wher")
    page.click('#zones [value="q2p"]')
    assert hover_cell(settled(page), 0, 0, 7, size - 10).startswith("Wher → The")


def test_every_head_has_a_picture_of_its_own(show, explained):
    page = show(explained)
    page.locator("#overview").scroll_into_view_if_needed()
    page.wait_for_selector('#overview[aria-busy="false"]')
    pictures = {each.evaluate(PIXELS) for each in page.locator("#overview canvas").all()}
    assert len(pictures) == 6


def test_a_link_opens_its_layer_head_and_word_from_token_to_token(show, explained):
    page = show(explained)
    page.click('#layer [value="0"]')
    page.click("#all-heads")
    before = settled(page).locator("#lines canvas").evaluate(PIXELS)
    page.click("#links-p2q button")
    assert lines_listed(page) == [["desk", "Wher", "1", "1.000"]]
    assert page.locator('#tokens [aria-pressed="true"]').all_inner_texts() == ["2", "1"]
    assert page.locator("#lines canvas").evaluate(PIXELS) != before


def test_a_word_brings_all_its_tokens_into_focus_on_either_side(show, explained):
    page = show(explained)
    page.select_option("#word", label="armchair")
    assert {line[0] for line in lines_listed(page)} == {"armc", "hair"}
    page.select_option("#word", label="all words")
    page.locator("#to").get_by_text("book").hover()
    assert {line[1] for line in lines_listed(page)} == {"book"}
    page.click("#no-heads")
    assert lines_listed(page) == []


def test_special_tokens_get_lines_only_when_switched_on(show, explained):
    point(explained, 2, 1, slice(0, 9), 0)
    page = show(explained)
    assert "[CLS]" not in page.inner_text("#tokens")
    page.check("#tokens-special")
    assert {line[1] for line in lines_listed(page)} == {"[CLS]"}


def test_a_language_models_page_links_the_response_and_leaves_out_the_sink(show):
    explained = generated()
    tokens = explained.window.tokens
    point(explained, 2, 1, len(tokens) - 4, tokens.index(" desk"))
    page = show(explained, width=390)
    assert page.locator("#matrix-rows div").all_inner_texts() == ["Answer", ":", "the", "armchair"]
    assert page.inner_text("#map-title") == "Layer 2, head 1"
    assert "Read" not in page.inner_text("#lines") and "this" not in page.inner_text("#lines")
    page.click("#links-r2p button")
    assert page.inner_text("#from .focused") == ":"
    page.check("#tokens-special")
    assert page.inner_text("#to div") == "Read"
    page.check("#tokens-template")
    assert page.locator("#to div").count() == len(tokens)
    page.click('#direction [value="r2q"]')
    assert (
        " ".join(page.locator("#matrix-columns span").all_inner_texts()) == "Where is the pencil ?"
    )
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_markup_in_the_texts_stays_text(show):
    markup = '</script><img src="x.png"><!--<script> {{ 7 * 7 }} &amp;'
    page = show(made_up(f"{markup}?", f'"><b>bold</b> {markup}', markup))
    page.hover("#by-layer td.changed")
    assert page.inner_text("h1") == f"{markup}?"
    assert page.inner_text("#passage mark") == page.inner_text("#answer") == markup
    assert '"><b>bold</b>' in page.inner_text("#tooltip")
    assert page.locator("img").count() == 0


@pytest.mark.parametrize(
    ("question", "passage", "answer", "language", "direction"),
    [
        ("笔在哪里？", "书在桌子上，笔在椅子上。", "椅", "zh", "ltr"),
        ("أين القلم؟", "الكتاب على المكتب، والقلم على الكرسي.", "الكرسي", "ar", "rtl"),
    ],
)
def test_other_scripts_keep_their_words_language_and_direction(
    show, question, passage, answer, language, direction
):
    page = show(made_up(question, passage, answer))
    for text in ("h1", "#passage", "#answer bdi"):
        expect(page.locator(text)).to_have_css("direction", direction)
        expect(page.locator(text)).to_have_attribute("lang", language)
    assert page.inner_text("#matrix-columns .before") == answer


@pytest.mark.parametrize("anatomy", [Anatomy(24, 16), Anatomy(1, 1, ("q2p", "p2q"))])
def test_a_phone_needs_no_sideways_scrolling(show, anatomy):
    page = show(made_up(f"Where is {'a' * 60}?", anatomy=anatomy), width=360)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_page_works_in_a_notebooks_frame(open_page, explained, tmp_path):
    (tmp_path / "notebook.html").write_text(explained._repr_html_(), "utf-8-sig")
    frame = open_page(tmp_path / "notebook.html").frame_locator("iframe")
    frame.locator('[aria-label="Layer 0, head 1"]').click()
    expect(frame.locator("#map-title")).to_have_text("Layer 0, head 1")


def test_a_full_window_of_a_base_model_stays_small_and_responsive(show):
    explained = made_up(passage="On the armchair. " + "Rain fell. " * 200, anatomy=Anatomy(12, 12))
    assert len(explained.window) == 512
    # Random weights compress worse than a model's.
    assert len(explained.html) < 13_000_000
    page = show(explained)
    page.locator("#overview").scroll_into_view_if_needed()
    page.wait_for_selector('#overview[aria-busy="false"]', timeout=120_000)
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})
    for button in ("#all-heads", '#layer [value="7"]', '[aria-label="Layer 11, head 3"]'):
        began = seconds_worked(tools)
        page.click(button)
        settled(page)
        assert 0 < seconds_worked(tools) - began < 1
    assert "The strongest 1,500 of" in page.inner_text("#lines-note")


def selected(page):
    """The head as the map, the thumbnails, the lines and the matrix each name it."""
    settled(page)
    thumbnail = page.get_attribute('#overview [aria-pressed="true"]', "aria-label")
    titles = "#map-title", "#lines-title", '#pooling [value="selected"]'
    return {name.lower() for name in (thumbnail, *map(page.text_content, titles))}


def test_every_part_shows_the_head_and_word_that_were_chosen_in_any(show, explained, width):
    page = show(explained, width=width)
    page.click('[aria-label="Layer 1, head 0"]')
    assert selected(page) == {"layer 1, head 0"}
    page.click("#links-p2q button")
    assert selected(page) == {"layer 2, head 1"}
    assert page.locator("#matrix .selected").all_inner_texts() == ["Where", "desk"]
    page.click('#layer [value="0"]')
    assert selected(page) == {"layer 0, head 1"}
    page.click('#pooling [value="strongest"]')
    settled(page).click("#matrix canvas", position={"x": 5.5 * 24, "y": 12})
    assert selected(page) == {"layer 2, head 1"} and page.inner_text("#from .focused") == "desk"
    assert page.locator("#links tr.selected").count() == 1


def test_a_link_to_a_repeated_word_opens_on_that_mention(show, width):
    explained = made_up(passage="A desk. " + "Rain fell. " * 60 + "My desk is by the armchair.")
    second = token_at(explained, "desk is", Role.PASSAGE)
    point(explained, 2, 1, second, token_at(explained, "Where", Role.QUESTION))
    page = show(explained, width=width)
    page.click("#links-p2q button")
    assert settled(page).get_attribute("#from .focused", "data-word") == str(second)
    expect(page.locator("#from .focused")).to_be_in_viewport()


def test_a_long_passages_map_marks_the_answer_and_zooms_until_tokens_have_labels(show, width):
    page = show(made_up(passage="Rain fell. " * 60 + "On the armchair."), width=width)
    yellow = """canvas => {
      const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
      return data.some((red, at) => at % 4 === 0 && red === 255 && data[at + 1] === 213);
    }"""
    assert page.locator("#map").evaluate(yellow)
    page.click("#zoom-in")
    assert hover_cell(settled(page), 999, 999, 1001, 1001).startswith("[SEP] → [SEP]")
    assert not hover_cell(page, 1, 1, 1001, 1001).startswith("[CLS]")
    while page.is_enabled("#zoom-out"):
        settled(page).click("#zoom-out")
        settled(page)


def test_all_text_has_a_contrast_of_4_5_on_white(show, width):
    page = show(made_up(passage="Rain fell. " * 60 + "On the armchair.", length=64), width=width)
    page.check("#tokens-special")
    colours = settled(page).eval_on_selector_all(
        "#passage span, .column div, .note, small",
        "nodes => nodes.map((node) => getComputedStyle(node).color.match(/\\d+/g).map(Number))",
    )
    linear = ((pd.DataFrame(colours) / 255 + 0.055) / 1.055) ** 2.4
    assert (1.05 / (linear @ [0.2126, 0.7152, 0.0722] + 0.05)).min() >= 4.5


def test_the_thumbnails_are_one_tab_stop_that_the_arrows_move_within(show, explained, width):
    page = show(explained, width=width)
    page.focus('#overview [tabindex="0"]')
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    assert selected(page) == {"layer 1, head 1"}
    page.keyboard.press("Tab")
    assert page.locator("#overview :focus").count() == 0


def test_its_answers_can_be_saved(show, explained):
    page = show(explained)
    answers = pd.read_csv(io.BytesIO(saved(page, '[data-table="answers"]', "csv")))
    assert answers["probability of the original"].equals(explained.answers.baseline_probability)
    assert "probability" in page.locator("#conditions thead th").last.inner_text()


def test_a_selected_word_is_marked_unlike_any_weight_until_escape(show, explained):
    page = show(explained)
    before = page.locator("#map").evaluate(PIXELS)
    orange = """canvas => {
      const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
      return data.some((red, at) => at % 4 === 0 && red > 240 && data[at + 1] < 150);
    }"""
    assert not page.locator("#map").evaluate(orange)
    page.select_option("#word", label="armchair")
    assert settled(page).locator("#map").evaluate(orange)
    page.keyboard.press("Escape")
    assert settled(page).locator("#map").evaluate(PIXELS) == before


def test_a_click_on_the_map_marks_that_link_in_its_own_direction_and_outlasts_a_reload(
    show, explained
):
    page, size = show(explained), len(explained.window)
    hover_cell(page, token_at(explained, "desk", Role.PASSAGE), 1, size, size)
    page.mouse.down()
    page.mouse.up()
    for _ in range(2):
        assert settled(page).get_attribute('#direction [aria-pressed="true"]', "value") == "p2q"
        assert page.locator("#matrix .selected").all_inner_texts() == ["Where", "desk"]
        assert selected(page) == {"layer 2, head 1"}
        page.reload()


def test_a_deep_models_last_layer_is_in_view_and_so_is_its_map(show):
    page = show(made_up(anatomy=Anatomy(30, 4)), width=1280, height=800)
    assert page.eval_on_selector("#by-layer .scroll", "e => e.scrollWidth <= e.clientWidth")
    page.click('[aria-label="Layer 28, head 1"]')
    expect(page.locator("#map")).to_be_in_viewport(ratio=0.9)


def test_lines_stay_in_view_when_the_template_is_ticked(show):
    page = show(generated("Read this. " * 40 + "{passage}\n{question}\n" + "Go on. " * 40))
    page.check("#tokens-template")
    inked = """canvas => canvas.getContext("2d")
      .getImageData(0, 0, canvas.width, canvas.height).data.some((value) => value > 200)"""
    assert settled(page).locator("#lines canvas").evaluate(inked)


def test_a_zoomed_map_moves_by_dragging_and_by_keys_and_selects_nothing(show):
    page = show(made_up(passage="Rain fell. " * 60 + "On the armchair."))
    page.click("#zoom-in")
    corners = [hover_cell(settled(page), 1, 1, 1001, 1001).splitlines()[-1]]
    page.drag_and_drop("#map", "#map", target_position={"x": 400, "y": 400})
    corners.append(hover_cell(settled(page), 1, 1, 1001, 1001).splitlines()[-1])
    page.keyboard.press("ArrowUp")
    corners.append(hover_cell(settled(page), 1, 1, 1001, 1001).splitlines()[-1])
    assert len(set(corners)) == 3 and page.input_value("#word") == ""


def test_a_real_model_with_byte_tokens_finds_the_pen_and_shows_words_as_written(show):
    passage = "The Zyxwolt book is on the café table, and the pen is on the chair."
    explained = explain("deepset/roberta-base-squad2", "Where is the pen?", passage, sweep=["p2q"])
    page = show(explained)
    assert "chair" in page.inner_text("#answer")
    words = page.locator("#matrix-columns span").all_inner_texts()
    assert words == passage.replace(",", " ,").replace(".", " .").split()
    assert "Ġ" not in page.inner_text("body")
