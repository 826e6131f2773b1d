import dataclasses
import json
import re

import numpy as np
import pandas as pd
import pytest

from mrcjax.errors import InputError
from mrcjax.files.paths import write_json
from mrcjax.pages.report import script_data
from mrcjax.pages.report.page import Report, render, write_report, write_summary
from tests.analysis.synthetic import made_up_examples, write_synthetic
from tests.pages.reported import write_run


def data_of(html):
    return json.loads(re.search(r'id="data">(.*?)</script>', html, re.DOTALL)[1])


def test_the_summary_writes_results_that_join_with_the_answers(tmp_path):
    run = write_synthetic(tmp_path)
    returned, saved = write_summary(run), pd.read_csv(tmp_path / "results.csv")
    assert set(saved["condition"]) == set(pd.read_parquet(tmp_path / "answers")["condition"])
    np.testing.assert_allclose(saved["em_delta_low"], returned["em_delta_low"], rtol=1e-6)
    assert "Zone by layer" in (tmp_path / "report.html").read_text()


def test_a_name_that_looks_like_a_formula_stays_text_in_csv(tmp_path):
    write_summary(write_synthetic(tmp_path, [{"name": "=1+1", "zone": "p2q"}], dataset="@data"))
    row = pd.read_csv(tmp_path / "results.csv").iloc[1]
    assert (row["condition"], row["dataset"]) == ("'=1+1", "'@data")
    assert row["em_delta"] < 0


def test_markup_in_the_data_never_reaches_the_page_as_markup(tmp_path):
    markup = "</script><!--<blink>"
    examples = [dataclasses.replace(each, question=markup) for each in made_up_examples(20)]
    run = write_synthetic(tmp_path, [{"name": markup, "zone": "p2q"}], examples, model="<blink>")
    html = render(Report.of(run))
    assert "<blink>" not in html
    assert {each[0] for each in data_of(html)["groups"][0]["questions"].values()} == {markup}


def test_a_cell_lists_the_questions_that_its_condition_broke_and_fixed(tmp_path):
    em = [[1, 1, 0, 0, 1, 1], [0, 1, 1, 0, 0, 1]]
    group = data_of(render(Report.of(write_synthetic(tmp_path, ["p2"], 6, em=em))))["groups"][0]
    seed, condition, counts, (*flipped, moved) = group["lists"]["0.1"]
    assert (seed, condition, counts, flipped) == (0, 1, [2, 1, 0, 6], [[0, 4], [2], []])
    before, after = (group["answers"][key] for key in ("0 0", "0 1"))
    assert (before["4"][:2], after["4"][:2]) == (["right words", 100], ["Passage", 25])
    sizes = [abs(after[str(each)][2] - before[str(each)][2]) for each in moved]
    assert sizes == sorted(sizes, reverse=True) and len(sizes) == 6


def test_lists_are_cut_evenly_to_fit_the_page_and_keep_their_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(script_data, "_LISTING_BYTES", 3000)
    monkeypatch.setattr(script_data, "packed_tables", lambda *_: "")
    run = write_synthetic(tmp_path, ["p2", "q2"], 60, em=[[1] * 60, [0] * 60, [0] * 60])
    lists = data_of(render(Report.of(run)))["groups"][0]["lists"]
    (_, _, counts, first), (*_, second) = lists["0.1"], lists["0.2"]
    assert counts[0] == 60
    assert 0 < len(second[0]) <= len(first[0]) <= len(second[0]) + 1 < 10


def test_a_very_long_passage_is_cut_around_its_answer(tmp_path):
    passage = "x " * 9000 + "right words" + " y" * 9000
    examples = [dataclasses.replace(made_up_examples(1)[0], passage=passage)]
    run = write_synthetic(tmp_path, ["p2"], examples, em=[[1], [0]], pieces=1)
    (shown,) = data_of(render(Report.of(run)))["groups"][0]["passages"]
    assert len(shown) < 3100 and "right words" in shown and shown.startswith("[…]")


def test_estimates_are_called_estimates_and_exact_figures_are_not(tmp_path):
    probability = np.array([[1] * 40, [0.5, 0] * 20])
    estimated = write_synthetic(tmp_path / "a", ["p2"], 40, probability=probability)
    assert "figures are estimates" in render(Report.of(estimated))
    assert "estimates" not in render(Report.of(write_synthetic(tmp_path / "b", ["p2"])))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("lost", "done"), [(1, "6"), (None, "0%")])
def test_an_unfinished_run_says_so_even_with_no_answer_yet(tmp_path, lost, done):
    run = write_synthetic(tmp_path, "layers,zones,kth")
    assert "Unfinished" not in render(Report.of(run))
    for name in list(run.pieces)[:lost]:
        run.piece_path(name).unlink()
    assert f"Only {done}" in render(Report.of(run))


@pytest.mark.parametrize("sweep", ["layers", "heads", "grid", "each_head", "kth", "topk,special"])
def test_every_condition_of_a_sweep_can_be_clicked(tmp_path, sweep):
    run = write_synthetic(tmp_path, sweep, 20)
    cells = set(re.findall(r'data-cell="0\.(\d+)"', render(Report.of(run))))
    assert cells == {str(place) for place in range(1, len(run.conditions))}


def test_a_place_that_cannot_take_the_report_is_refused(tmp_path):
    run = write_synthetic(tmp_path)
    with pytest.raises(InputError, match="is a folder"):
        write_report(run, tmp_path)
    with pytest.raises(InputError, match="is a file"):
        write_report(run, tmp_path / "out.html", figures=tmp_path / "run.json")


@pytest.mark.parametrize(("no_answer", "said"), [(True, "competed"), (False, "did not compete")])
def test_the_page_says_whether_no_answer_competed(tmp_path, no_answer, said):
    run = write_synthetic(tmp_path, ["p2"], 8, identity={"decoding.no_answer": no_answer})
    assert f"“No answer” {said} with" in render(Report.of(run))


@pytest.mark.parametrize(
    ("prompt", "route"), [("<b>{passage} {question}", "q2p"), ("<b>{question} {passage}", "p2q")]
)
def test_a_language_model_gets_its_own_zones_and_template_beside_an_encoder(
    tmp_path, prompt, route
):
    labels = {"paper": "squad", "model": "writer"}
    writer = write_run(tmp_path / "a", ["r2p", "p2", "all"], prompt=prompt, **labels)
    alone = render(Report.of(writer))
    assert f"&lt;b&gt;{prompt[3:]}</pre>" in alone
    picture = re.search(r'<svg class="causal".*?</svg>', alone, re.DOTALL)[0]
    assert set(re.findall(r">(\w2\w?)<", picture)) == {"p2", "q2", route, "r2p", "r2q"}
    assert "<dt>r2p</dt><dd>the response attending to the passage" in alone
    assert not re.search("published</th>|not comparable|with the spans", alone)
    write_synthetic(tmp_path / "b", "zones", paper="squad")
    both = render(Report.of(tmp_path))
    assert len(re.findall("<svg [^>]*viewBox", both)) == 2 and "published</th>" in both


def test_scores_by_the_metric_contains_are_not_passed_off_as_the_usual_ones(tmp_path):
    run = write_synthetic(tmp_path, ["p2"], 8)
    assert "“contains”" not in render(Report.of(run))
    record = run.record | {"data": run.record["data"] | {"metric": "contains"}}
    (tmp_path / "run.json").write_text(json.dumps(record))
    report = Report.of(tmp_path)
    assert "“contains”" in render(report) and "“contains”" in report.tables[0].notes[-1]


def test_the_page_says_why_runs_of_the_same_labels_are_not_pooled(tmp_path):
    for seed, steps in enumerate([20, 40]):
        write_synthetic(tmp_path / str(seed), ["p2"], 8, seed=seed, training={"train.steps": steps})
    said = "These differ in training.train.steps: tiny on made-up (0); tiny on made-up (1)."
    assert said in render(Report.of(tmp_path))


@pytest.mark.parametrize("mine", ["report.html", "figures/results.csv"])
def test_a_users_file_is_not_replaced_and_nothing_is_written_beside_it(tmp_path, mine):
    run, out = write_synthetic(tmp_path / "run", ["p2"], 8), tmp_path / "out"
    (out / "figures").mkdir(parents=True)
    (out / mine).write_text("mine")
    with pytest.raises(InputError, match=f"{mine} is in the way"):
        write_report(run, out / "report.html", figures=out / "figures")
    assert [each.read_text() for each in out.rglob("*.*")] == ["mine"]


def test_a_report_replaces_its_own_files(tmp_path, only_tables):
    runs = [write_synthetic(tmp_path / zone, [zone], 8) for zone in ("p2", "q2")]
    for run in runs:
        write_report(iter([run]), tmp_path / "report.html", figures=tmp_path / "figures")
    assert pd.read_csv(tmp_path / "figures/results.csv")["condition"][1] == "q2"


def test_the_page_says_what_each_run_left_out_and_never_where_its_files_lie(tmp_path):
    runs = []
    for name, note in (
        ("a", "8 <b>prompts</b> are left out."),
        ("b", "First: /ada v/b.csv, /ivo/c."),
    ):
        run = write_synthetic(
            tmp_path / name, ["p2"], 8, model="/ada v/bert", dataset=f"/ada v/{name}"
        )
        data = run.record["data"] | {"skipped": 8, "source": f"/ada v/{name}.csv"}
        write_json(run.folder / "run.json", run.record | {"data": data, "notes": [note]})
        write_summary(run.folder)
        runs.append(run.folder)
    html = render(Report.of(runs))
    beside = html[html.index('<section id="findings"') : html.index('<section id="ranking"')]
    assert "8 &lt;b&gt;prompts&lt;/b&gt; are left out. This concerns bert on a." in beside
    assert "First: b.csv, c. This concerns bert on b." in beside
    assert "8 of 16, with 8 left out" in html and "<dt>clusters</dt><dd>2</dd>" in html
    saved = pd.read_csv(tmp_path / "b/results.csv")
    assert saved[["model", "dataset", "clusters"]].iloc[0].tolist() == ["bert", "b", 2]
    assert "/ada" not in html + (tmp_path / "b/report.html").read_text() + saved.to_csv()
