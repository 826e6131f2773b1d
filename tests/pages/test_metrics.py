"""The report and the terminal take their metrics from the run."""

import re

import numpy as np
import pytest

from mrcjax.cli.sweep import summarize
from mrcjax.cli.terminal import Terminal
from mrcjax.errors import InputError
from mrcjax.pages.report.page import Report, render, write_report
from tests.analysis.synthetic import write_synthetic
from tests.pages.reported import CHOICES, MADE_UP, OWN, findings_of, write_measured


@pytest.fixture
def said(capsys):
    def words(run):
        """Gives the words of the page without its script, and those of the terminal."""
        page = render(Report.of(run)).split("<body>")[1].split("<script")[0]
        Terminal().show(*summarize(run))
        return re.sub("<.*?>", " ", page, flags=re.DOTALL), capsys.readouterr().out

    return words


@pytest.mark.parametrize(
    ("sweep", "paper", "lead"),
    [
        ("zones,layers", None, "f1"),
        ("zones,heads", "squad", "em"),
        ("heads", None, "gold_logprob"),
        ("zones,grid", "squad", "gold_logprob"),
    ],
)
def test_a_page_opens_on_the_metric_that_suits_its_run(tmp_path, sweep, paper, lead):
    html = render(Report.of(write_synthetic(tmp_path, sweep, 8, paper=paper)))
    assert re.findall(r'data-metric="(\w+)" aria-pressed="true"', html) == [lead]
    assert set(re.findall(r'data-only="(\w+)" >', html)) == {lead}


def test_a_run_with_choices_has_accuracy_and_a_logit_difference_but_no_f1(tmp_path, said):
    for text in said(run := write_measured(tmp_path, CHOICES)):
        assert "90.0 points of accuracy" in text and "logit difference" in text
        assert not re.search(r"\b(F1|EM)\b", text)
    assert "costs 3.600 nats of logit difference" in findings_of(run, "logit_difference")


def test_under_the_target_own_nothing_is_called_gold_or_right(tmp_path, said):
    for text in said(write_measured(tmp_path, OWN)):
        assert "little of the answer survives" in text
        assert not re.search(r"gold|\bright\b|fails|broke|100\.00", text)


def test_a_made_up_metric_reaches_the_page_the_terminal_and_the_files(tmp_path, said):
    run, figures = write_measured(tmp_path / "run", MADE_UP), tmp_path / "figures"
    for text in said(run):
        assert "costs 6.300 sighs of calmness" in text and "F1" not in text
    write_report(run, tmp_path / "report.html", figures=figures)
    assert "calmness" in (figures / "zones_calm.tex").read_text()
    (figures / "zones_calm.tex").write_text("mine")
    with pytest.raises(InputError, match="in the way"):
        write_report(run, tmp_path / "report.html", figures=figures)


def test_runs_with_different_metrics_share_a_report_and_only_like_ones_are_compared(tmp_path):
    runs = [write_synthetic(tmp_path / "a", ["q2", "p2q"], model="a")]
    runs += [write_measured(tmp_path / name, CHOICES, model=name) for name in "bc"]
    report = Report.of(runs)
    labels = ["EM or accuracy", "F1", "gold log-probability", "logit difference"]
    assert [each.label for each in report.metrics] == labels and report.lead.name == "em"
    shown = {table.name: len(table.sections) for table in report.tables}
    assert (shown["zones_em"], shown["zones_f1"], shown["zones_logit_difference"]) == (3, 1, 2)
    (compared,) = report.compared
    assert compared.first.title.startswith("b") and compared.rows[1]["logit_difference_delta"] == 0
    assert "points of accuracy" in render(report)


def test_a_model_that_answers_nothing_is_said_to_and_judged_by_the_finest_metric(tmp_path, said):
    em = np.zeros((2, 8))
    run = write_synthetic(tmp_path, ["p2q"], 8, em=em, columns={"f1": em})
    assert all("The model answers nothing" in text for text in said(run))
    assert Report.of(run).lead.name == "gold_logprob"
