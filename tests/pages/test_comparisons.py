"""Operations, controls, spans and "no answer" in the report's findings and tables."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

from mrcjax import analysis
from mrcjax.pages.latex import to_latex
from mrcjax.pages.report.no_answer import no_answer_findings
from mrcjax.pages.report.page import Report, render, write_report
from mrcjax.pages.spreadsheet import to_frame
from mrcjax.pages.wording import number
from mrcjax.store.metrics import F1
from tests.analysis.synthetic import made_up_examples, write_no_answer, write_synthetic
from tests.pages.reported import findings_of, write_run


def table_of(run, kind, metric="em"):
    return next(each for each in Report.of(run).tables if each.name == f"{kind}_{metric}")


def breaking(*shares, count=200):
    """A baseline that is always right, and conditions that each break that share of its answers."""
    return [np.arange(count) % 10 >= 10 * share for share in (0, *shares)]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"op": "mean"}, "by its mean in every layer costs"),
        ({"op": "scale_scores", "factor": 2}, "Scaling the scores of p2q ("),
    ],
)
def test_the_page_says_what_was_done_and_never_calls_it_hiding(tmp_path, options, said):
    run = write_synthetic(tmp_path, "zones,layers,grid,each_head,cumulative", options=options)
    text = render(Report.of(run)).split("<main>")[1].split("</main>")[0].replace(" hidden>", ">")
    assert said in text
    assert "hidden" not in text.lower() and "hiding" not in text.lower()


def test_the_findings_say_which_changes_hold_under_all_operations(tmp_path):
    em, options = breaking(0.5, 0.3, 0.4, 0), {"zones": "p2q,p2", "op": "hide,mean"}
    run = write_synthetic(tmp_path, "zones", 200, em=em, options=options)
    text = findings_of(run)
    assert "holds under both hide and mean for 1 of 2 places: “p2q”." in text
    assert "“p2” shows a loss under hide, and no clear change under mean." in text
    frame = to_frame(table_of(run, "operations"))
    shown = frame[["place", "holds under", "change hide", "change mean"]].round(6)
    assert shown.to_numpy().tolist() == [["p2q", "all", -50, -40], ["p2", "some", -30, 0]]


def test_one_place_spelled_in_two_ways_is_one_line(tmp_path):
    sweep = [{"zone": "p2q", "layers": [1], "heads": [0]}]
    sweep += [{"zone": "p2q", "at": [[1, 0]], "op": "mean"}]
    run = write_synthetic(tmp_path, sweep, 200, em=breaking(0.5, 0.4))
    assert "holds under both hide and mean for 1 of 1 place" in findings_of(run)


def test_a_condition_is_called_worse_than_chance_only_if_it_beats_its_control(tmp_path):
    sweep = [{"name": name, "zone": "p2q", "at": [[at, 1]]} for at, name in enumerate("ab")]
    em = breaking(0.5, 0.3, 0.1, 0.3)
    run = write_synthetic(tmp_path, sweep, 200, em=em, options={"controls": True})
    text = findings_of(run)
    assert "1 of 2 conditions does clearly worse: “a”, by 40.0 points of EM" in text
    assert "“b” is clear against the baseline, but cannot be told from that of random heads" in text
    table = table_of(run, "controls")
    shown = to_frame(table)[["condition", "its own", "the control's", "difference"]].round(6)
    assert shown.to_numpy().tolist() == [["a", -50, -10, -40], ["b", -30, -30, 0]]
    assert "a & heads & $-$50.0 & $-$10.0" in to_latex(table)
    assert "random" not in "".join(to_frame(table_of(run, "conditions"))["condition"])


def test_a_table_counts_the_questions_that_have_a_conditions_span(tmp_path):
    em = np.array(breaking(0.5), float)
    em[1, 120:] = np.nan
    run = write_run(tmp_path, ["question:distractor"], 200, em=em, spans=["distractor"])
    table = table_of(run, "zones")
    assert to_frame(table)["the whole zone questions"].tolist() == [200, 120]
    assert "lacks a condition's span is not counted" in " ".join(table.notes)
    assert "Conditions on “distractor” rest on 120 of 200 questions" in render(Report.of(run))


def test_opposite_effects_on_the_two_kinds_of_question_are_told_apart(tmp_path):
    run = write_no_answer(tmp_path, ["p2q", "q2p"], 600, lean=[0, 3, -3])
    results, text = analysis.results(run).set_index("condition"), findings_of(run, "f1")
    loss, gain = -results.f1_answerable_delta["p2q"], results.f1_unanswerable_delta["p2q"]
    assert (
        f"largest clear loss on answerable questions is from “p2q”: {number(loss, 1)} points of F1"
        in text
    )
    assert f"Unanswerable ones gain {number(gain, 1)}." in text
    *_, last = no_answer_findings(Report.of(run).analysed[0], F1)
    assert "largest clear loss on unanswerable questions is from “q2p”" in last
    assert f"abstains on {number(results.abstained['baseline'], 1)}%" in text
    frame = to_frame(table_of(run, "no_answer", "f1")).set_index("condition").loc[results.index]
    for ours, theirs in {
        "answerable change low": "f1_answerable_delta_low",
        "unanswerable F1": "f1_unanswerable",
        "all questions % abstained": "abstained",
        "all questions best F1": "best_f1",
    }.items():
        np.testing.assert_allclose(frame[ours][1:], results[theirs][1:])
    zones = to_frame(table_of(run, "zones", "f1")).set_index("hidden")
    assert zones.loc["p2q", "the whole zone unanswerable change"] == pytest.approx(gain)


def test_a_model_that_always_abstains_or_never_can_is_called_so(tmp_path):
    assert "always abstains" in findings_of(write_no_answer(tmp_path / "a", [], lean=[99]))
    examples = made_up_examples(20)
    examples[0] = dataclasses.replace(examples[0], answers=())
    assert "never abstain" in findings_of(write_synthetic(tmp_path / "b", ["p2"], examples))


def test_another_threshold_gives_the_report_of_a_run_with_that_threshold(tmp_path, only_tables):
    for name, swept, asked in (("anew", 0.0, 1.5), ("swept", 1.5, None)):
        run, out = write_no_answer(tmp_path / name, ["p2q"], threshold=swept), tmp_path / name
        write_report(run, out / "page.html", figures=out / "figures", threshold=asked)
        assert ("has the threshold 1.5 here" in (out / "page.html").read_text()) == bool(asked)
    anew, swept = (
        pd.read_csv(tmp_path / e / "figures/no_answer_f1.csv") for e in ("anew", "swept")
    )
    pd.testing.assert_frame_equal(anew, swept)
