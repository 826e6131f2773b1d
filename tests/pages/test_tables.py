import numpy as np
import pytest

from mrcjax.analysis import results
from mrcjax.pages.latex import to_latex
from mrcjax.pages.report.page import Report
from mrcjax.pages.spreadsheet import to_frame
from tests.analysis.synthetic import write_synthetic


def table_of(runs, kind):
    return next(table for table in Report.of(runs).tables if table.kind == kind)


def test_published_values_stand_beside_ours_only_where_a_run_follows_the_paper(tmp_path):
    run = write_synthetic(tmp_path / "paper", "zones,topk", paper="squad")
    frame = to_frame(table_of(run, "zones")).set_index("hidden")
    assert frame.loc["p2q", "the whole zone published"] == 4.354
    assert frame.loc["whole map", "its top 10 scores published"] == 66.539
    ours = results(run).set_index("condition").loc["p2q", "em"]
    assert frame.loc["p2q", "the whole zone EM"] == pytest.approx(ours)
    assert "not comparable" in frame.loc["all", "note"]
    other = table_of(write_synthetic(tmp_path / "other", "zones,topk"), "zones")
    assert not any(column.published for column in other.columns)


def test_a_pooled_table_counts_each_rows_questions_and_calls_only_estimates_so(tmp_path):
    exact = write_synthetic(tmp_path / "exact", "zones", 30)
    chances = np.repeat([[1], [0.5]], 40, axis=1)
    write_synthetic(tmp_path / "drawn", [{"zone": "p2", "layers": [0, 1]}], 40, probability=chances)
    zones, others = (table_of(tmp_path, kind) for kind in ("zones", "conditions"))
    assert to_frame(zones)["the whole zone questions"].tolist() == [40, 30, 30, 30, 30, 30]
    assert "own questions" in " ".join(zones.notes) and "estimates" not in " ".join(zones.notes)
    assert "estimates" in " ".join(others.notes)
    assert "the whole zone questions" not in to_frame(table_of(exact, "zones"))


def test_train_time_masks_make_the_papers_first_table(tmp_path):
    for mask, accuracy in (("p2q", 0.2), ("none", 0.8), ("cls", 0.8)):
        for seed in range(3):
            labels = {"mask": mask, "seed": seed, "paper": "cmrc"}
            write_synthetic(tmp_path / f"{mask}{seed}", [], accuracy=accuracy, **labels)
    frame = to_frame(table_of(tmp_path, "trained"))
    assert frame["hidden"].tolist() == ["nothing", "cls", "p2q"]
    assert frame["F1 published"].tolist() == [84.789, 84.858, 18.466]
    assert frame["EM change significant"][1:].tolist() == [False, True]
    assert frame["EM change"][2] == pytest.approx(frame["EM ours"][2] - frame["EM ours"][0])


def test_bidafs_two_zones_stand_beside_its_ablations(tmp_path):
    sweep = [{"zone": zone, "layers": [0]} for zone in ("q2p", "p2q")]
    run = write_synthetic(tmp_path, sweep, layers=1, heads=1, family="bidaf", paper="bidaf-squad")
    table = table_of(run, "zones")
    assert to_frame(table)["the whole zone published"].tolist() == [67.7, 63.6, 57.2]
    assert "trained without" in " ".join(table.notes)


def test_latex_escapes_names_and_has_even_rows(tmp_path):
    run = write_synthetic(tmp_path, [{"name": r"50% of \x_&", "zone": "p2q", "layers": [0, 1]}])
    latex = to_latex(table_of(run, "conditions"))
    assert r"50\% of \textbackslash{}x\_\&" in latex and latex.isascii()
    assert r"\label{tab:conditions-em-" in latex and "$n = 120$" in latex
    rows = [line for line in latex.splitlines() if r"\\" in line and "multicol" not in line]
    assert [row.count(" & ") for row in rows] == [2, 2, 2]


def test_a_mask_is_set_against_the_model_that_its_own_recipe_trained(tmp_path):
    for steps, mask, right in [(20, "none", 1), (40, "none", 0), (40, "q2", 0), (60, "q2", 1)]:
        training = {"train.steps": steps, "train.mask": mask}
        options = {"em": [[right] * 8], "mask": mask, "seed": 0, "training": training}
        write_synthetic(tmp_path / f"{mask}{steps}", [], 8, **options)
    table = table_of(tmp_path, "trained")
    changes = to_frame(table).set_index("hidden")["EM change"]
    assert changes.dropna().to_dict() == {"q2 (q240)": 0}
    assert "(q260) has no change" in " ".join(table.notes)


def test_a_mask_is_not_set_against_other_questions_of_the_same_name(tmp_path):
    for mask in ("none", "q2"):
        write_synthetic(tmp_path / mask, [], 8, mask=mask, identity={"data": f"file of {mask}"})
    assert "EM change" not in to_frame(table_of(tmp_path, "trained"))


def test_control_characters_in_names_reach_neither_latex_nor_figures(tmp_path):
    sweep = [{"zone": "p2", "layers": [layer]} for layer in range(3)]
    sweep.append({"name": "a\x1b[2J\r\n\nb", "zone": "p2q", "layers": [0, 1]})
    write_synthetic(tmp_path, sweep, 8, model="tiny\x07")
    latex = to_latex(table_of(tmp_path, "conditions"))
    assert latex.replace("\n", "").isprintable() and "\n\n" not in latex
    assert Report.of(tmp_path).maps[0].panels[0].owner.title == r"tiny\x07 on made-up"
