"""What must hold of the findings of every run, those at a floor or a ceiling included."""

import itertools
import re

import numpy as np
import pytest

from mrcjax.pages.report.findings import MOST_FINDINGS, findings
from mrcjax.pages.report.page import Report
from mrcjax.zones.anatomy import Anatomy
from mrcjax.zones.sweeps import list_conditions
from tests.analysis.synthetic import write_synthetic

SWEEPS = ("zones,topk", "layers", "grid", "cumulative", "zones,layers,each_head")
#: The share of right answers at the baseline, and the number of questions. Four share a passage.
CASES = list(itertools.product((0, 0.04, 0.6, 1), (8, 24, 200)))
FIGURE = r"(\d+\.\d+)"
SIZE = rf"{FIGURE} \w+ of [^(]+\(95% interval {FIGURE} to {FIGURE}\)"
LOSSES = (rf"(?:costs|”:|\d:) {SIZE}", rf"loss of up to {FIGURE}", rf" \({FIGURE}\)", rf"−{FIGURE}")
GAINS = (rf"helps, by {SIZE}", rf"\+{FIGURE}")


@pytest.fixture(scope="module", params=range(len(CASES)), ids=[str(each) for each in CASES])
def told(request, tmp_path_factory):
    """Gives a run's analysis and its findings by metric. Many of its conditions tie."""
    rng, (accuracy, count) = np.random.default_rng(request.param), CASES[request.param]
    sweep = SWEEPS[request.param % len(SWEEPS)]
    baseline = rng.random(count) < accuracy
    broken, fixed = rng.choice([0, 0, 0.05, 0.5, 1], (2, 6, 1))
    outcomes = baseline ^ (rng.random((6, count)) < np.where(baseline, broken, fixed / 2))
    em = [baseline, *rng.choice(outcomes, len(list_conditions(sweep, Anatomy(3, 2))) - 1)]
    columns = {"f1": np.array(em, float)}
    run = write_synthetic(tmp_path_factory.mktemp("run"), sweep, count, em=em, columns=columns)
    (analysed,) = Report.of(run).analysed
    return analysed, {metric: findings(analysed, metric) for metric in analysed.readout.metrics}


def figures(patterns, sentences):
    found = (each for pattern in patterns for each in re.finditer(pattern, " ".join(sentences)))
    return [float(figure) for each in found for figure in each.groups()]


def test_there_are_few_findings_and_each_is_whole(told):
    analysed, by_metric = told
    names = {row["condition"] for row in analysed.rows} | {"mrcjax confirm"}
    for sentences in by_metric.values():
        assert 1 <= len(sentences) == len(set(sentences)) <= MOST_FINDINGS
        for each in sentences:
            assert each.endswith(".") and not re.search(r"\b(nan|inf|None)\b|–[ )]|  ", each), each
            assert set(re.findall("“(.*?)”", each)) <= names


def test_no_loss_or_gain_is_named_that_the_baseline_leaves_no_room_for(told):
    analysed, by_metric = told
    for metric, sentences in by_metric.items():
        baseline = analysed.rows[0][metric.name]
        least, most = (0, 100) if metric.is_share else (-np.inf, 0)
        assert max(figures(LOSSES, sentences), default=0) <= baseline - least + 0.051, sentences
        assert max(figures(GAINS, sentences), default=0) <= most - baseline + 0.051, sentences


def test_a_model_that_answers_nothing_is_told_first(told):
    analysed, by_metric = told
    for first, *_ in by_metric.values():
        assert first.startswith("The model answers nothing") == (analysed.rows[0]["em"] == 0)


def test_what_is_called_clear_or_largest_is_so(told):
    analysed, by_metric = told
    for metric, sentences in by_metric.items():
        text, rows = " ".join(sentences), analysed.results[1:].set_index("condition")
        deltas, is_clear = rows[f"{metric.name}_delta"], rows[f"{metric.name}_significant"]
        assert ("stands out from chance" in text) == (not is_clear.any())
        assert is_clear[deltas < 0].any() or not figures(LOSSES[:1], sentences)
        for name in re.findall("may be chance is from “(.*?)”", text):
            assert not is_clear[name] and abs(deltas[name]) == deltas[~is_clear].abs().max()
        for name in re.findall("“([^”]*)” helps", text):
            assert is_clear[name] and deltas[name] == deltas[is_clear].max() > 0
        for name in re.findall("The largest of them[^“]*“(.*?)”", text):
            assert is_clear[name] and deltas[name] < 0
