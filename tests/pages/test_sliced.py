import pandas as pd
import pytest

from mrcjax.analysis import slices
from mrcjax.errors import InputError
from mrcjax.pages.report.export import named_figures, save_tables
from mrcjax.pages.report.page import Report, render, write_report
from tests.analysis.synthetic import write_synthetic


def maps_by(run, by):
    return [each for each in Report.of(run, by).maps if each.kind == "slices"]


def test_each_slice_gets_the_map_of_its_own_questions(tmp_path):
    def late(example):
        return example.year > 1990

    run = write_synthetic(tmp_path)
    by_title, by_function = maps_by(run, ["title", late])
    titles = [panel.title for panel in by_function.panels]
    assert titles == ["False, 91 questions", "True, 29 questions"]
    expected = slices(run, "title").set_index(["slice", "condition"])["em_delta"]
    for cell in (cell for panel in by_title.panels for cell in panel.shown()):
        assert cell["em_delta"] == expected[cell["slice"], cell["condition"]]
    names = [name for name, _ in named_figures([by_title, by_function], paper=False)]
    assert names == ["slices_title", "slices_late"]


def test_names_may_be_joined_by_commas_and_nameless_functions_stay_apart(tmp_path):
    run = write_synthetic(tmp_path, "zones")
    assert [each.by for each in maps_by(run, "title, length")] == ["title", "length"]
    functions = [lambda example: example.year % 2, lambda example: example.title]
    assert [each.by for each in maps_by(run, functions)] == ["function", "function 2"]


def test_without_a_sweep_that_makes_a_map_the_largest_changes_are_sliced(tmp_path):
    run = write_synthetic(tmp_path, "grid", 200)
    ((panel,),) = (each.panels for each in maps_by(run, "title"))
    assert panel.across == ["article 0", "article 1"]
    assert len(panel.down) == 16 and "p2q layer 0 head 0" in panel.down


def test_slices_too_many_or_small_to_draw_are_still_saved(tmp_path):
    report = Report.of(write_synthetic(tmp_path / "run", ["p2"], 40), "id")
    assert "slices" not in {each.kind for each in report.maps}
    assert "The baseline by slice" in render(report)
    save_tables(tmp_path, report.analysed, report.tables, paper=False)
    saved = pd.read_csv(tmp_path / "slices.csv")
    assert (saved["slice"].nunique(), set(saved["by"])) == (40, {"id"})


def test_markup_in_a_slices_label_stays_text(tmp_path):
    assert "<blink>" not in render(Report.of(write_synthetic(tmp_path), lambda _: '"><blink>'))


def test_an_unknown_slice_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(InputError, match="title"):
        write_report(write_synthetic(tmp_path), tmp_path / "page.html", by="titel")
    assert not (tmp_path / "page.html").exists()
