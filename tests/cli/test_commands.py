import importlib.metadata
import json
import subprocess
import sys

import pandas as pd
import pytest

import mrcjax
from mrcjax import InputError
from mrcjax.cli.flags import parse_command
from mrcjax.cli.sweep import summarize
from mrcjax.cli.tables import to_rich
from mrcjax.cli.verbs import read_config
from mrcjax.models import loading
from mrcjax.zones.parsing import parse_condition
from tests.analysis.synthetic import write_synthetic

SMALL = "--config.effort.batch_tokens=1024"


def test_a_sweep_draws_its_table_and_names_its_report(cli, tiny_folder, tmp_path):
    ended = cli(
        "sweep", "--model", tiny_folder, "--limit", 6, "--layers", "0-1", "--out", "run", SMALL
    )
    assert ended.status == 0
    assert ended.out.split("layer\n")[0].startswith("Baseline: EM")
    assert ["layer", "q2", "q2p", "p2q", "p2", "all"] in map(str.split, ended.out.splitlines())
    assert ended.out.endswith("Report: run/report.html\n")
    assert (
        "language en" in ended.err and "Decoding: " in ended.err and "model-labelled" in ended.err
    )
    assert len(pd.read_csv(tmp_path / "run" / "results.csv")) == 11
    assert cli("report", "run", "--out", "again.html").status == 0
    assert (tmp_path / "again.html").stat().st_size > 1000


def test_a_conditions_name_is_printed_as_it_is(cli, tiny_folder, tmp_path):
    (tmp_path / "mine.json").write_text('[{"name": "[/bold] :smile:", "zone": "p2"}]', "utf-8-sig")
    ended = cli("sweep", "--model", tiny_folder, "--limit", 2, "--conditions", "mine.json", SMALL)
    assert "[/bold] :smile:" in ended.out


def test_an_estimated_sweep_says_so(cli, tiny_folder):
    ended = cli(
        "sweep", "--model", tiny_folder, "--limit", 6, "--budget", 0.3, "--sweep", "topk", SMALL
    )
    assert "estimates" in ended.out


def test_evaluate_prints_one_json_object(cli, tiny_folder, sample, tmp_path):
    assert json.loads(cli("evaluate", "--model", tiny_folder, "--limit", 3, SMALL).out)["n"] == 3
    half = {example.id: example.answers[0] for example in sample.examples[:20]}
    (tmp_path / "half.json").write_text(json.dumps(half))
    ended = cli("evaluate", "--predictions", "half.json", "--data", "sample")
    assert json.loads(ended.out)["em"] == 50
    assert "20 questions have no prediction" in ended.err


def test_predicted_choices_get_an_accuracy_and_no_f1(cli, tmp_path):
    record = {"id": "owl", "question": "Who?", "passage": "Birds.", "answer": "red owl"}
    (tmp_path / "data.jsonl").write_text(json.dumps(record | {"choices": ["red owl", "red lark"]}))
    (tmp_path / "mine.json").write_text('{"owl": "red lark"}')
    scores = json.loads(cli("evaluate", "--predictions", "mine.json", "--data", "data.jsonl").out)
    assert scores["accuracy"] == 0 and "f1" not in scores


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("sweep --data nowhere.json", "nowhere.json"),
        ("sweep --data broken.json", "broken.json"),
        ("sweep --conditions broken.json", "broken.json is not valid JSON"),
        ("sweep --layers 3", "Layer 3 is out of range"),
        ("sweep --heads 0,2", "Head 2 is out of range"),
        ("sweep --layers x", "sweep.layers must be"),
        ("sweep --layers 0 1", "with commas"),
        ("sweep --zones p2z", "Unknown zone 'p2z'"),
        ("sweep --sweep grids", "Did you mean 'grid'"),
        ("sweep --config.limt=3", "'limt'. Did you mean 'limit'"),
        ("sweep --config.step=3", "Did you mean 'windows.step'"),
        ("sweep --config.windows.length=999", "takes 96 tokens"),
        ("sweep --config misspelt.py", "Did you mean 'train.learning_rate'"),
        ("sweep --config broken.py", "broken.py, line 2"),
        ("sweep --config nowhere.py", "nowhere.py does not exist"),
        ("sweep --limit 0", "limit must be"),
        ("sweep --budget 2", "budget must be a share"),
        ("sweep --precision float16", "Unknown precision"),
        ("sweep --engine quick", "Unknown effort.engine"),
        ("sweep --confg x.py", "Did you mean '--config'"),
        ("sweep --sweep p2q", "is a zone, not a sweep"),
        ("sweep --limt 3", "Did you mean '--limit'"),
        ("sweep --model ./nowhere", "./nowhere does not exist"),
        ("sweep --coordinator 127.0.0.1:1", "go together"),
        ("train --data sample --mask p3", "Unknown zone 'p3'"),
        ("train --data sample --learning-rate 0", "learning_rate must be above 0"),
        ("train --data sample --vectors glove.txt", "--vectors is for --model bidaf"),
        ("train", "needs --model and --data"),
        ("evaluate --predictions broken.json", "not both"),
        ("explain --question Why", "--passage"),
        ("plan --tpu v9-8", "Unknown TPU generation"),
        ("sweep --data=", "data is empty"),
        ("sweep --model=", "model is empty"),
        ("sweep --out=", "out is empty"),
        ("sweep --config=", "--config is empty"),
        ("sweep --limit 2.5", "limit must be a whole number"),
        ("train --config.train.epsilon=-1", "train.epsilon must be above 0"),
        ("prune --max-drop nan", "prune.max_drop must be a number"),
        ("sweep --config.train.mask=p2q", "sweep does not use train.mask; it is for train"),
        ("explain --config.sweep.budget=0.5", "explain does not use sweep.budget"),
        ("explain --question Why --passage So --sweep grids", "Did you mean 'grid'"),
        ("swep", "Did you mean 'sweep'"),
    ],
)
def test_a_users_fault_is_named_before_any_weights_are_read(
    cli, tiny_folder, tmp_path, monkeypatch, words, named
):
    (tmp_path / "broken.json").write_text('{"data": [')
    (tmp_path / "broken.py").write_text("def get_config():\n    return 1 / 0\n")
    (tmp_path / "misspelt.py").write_text(
        "def get_config():\n    return {'train': {'learning_rat': 1}}"
    )
    monkeypatch.setattr(loading, "read_shards", pytest.fail)
    verb, *rest = words.split()
    ended = cli(verb, "--model", tiny_folder, *rest)
    assert (ended.status, ended.out) == (2, "")
    assert named in ended.err and "Traceback" not in ended.err


def test_a_field_of_another_verb_is_let_through_where_it_does_no_harm(tmp_path, caplog):
    (tmp_path / "mine.py").write_text("def get_config():\n    return {'train': {'steps': 3}}")
    words = ["sweep", "--config", f"{tmp_path}/mine.py", "--config.eval_data=None"]
    assert read_config(parse_command([*words, "--config.loop.remat"])).train.steps == 3
    assert caplog.messages == ["sweep does not use loop.remat; it is for train, study, plan."]
    assert read_config(parse_command(["sweep", "--config.train.steps=4"])).train.steps == 4


def test_explain_hides_what_the_chosen_sweep_hides(cli, tiny_folder, tmp_path):
    asked = "--question", "None", "--passage", "The pen is on the desk."
    chosen = "--config.sweep.name=grid", "--layers", 1, "--heads", 1, "--zones", "p2q"
    assert cli("explain", "--model", tiny_folder, *asked, *chosen, SMALL).status == 0
    condition = parse_condition({"zone": "p2q", "layers": [1], "heads": [1]})
    assert condition.name in (tmp_path / "explain.html").read_text()


def test_segment_ids_reach_the_model(cli, tiny_folder, monkeypatch):
    def describe_model(name, precision=None, segment_ids=None):
        raise InputError(f"Got {segment_ids}.")

    monkeypatch.setattr(loading, "describe_model", describe_model)
    assert "Got False." in cli("sweep", "--model", tiny_folder, "--config.segment_ids=no").err


def test_a_studys_config_does_not_sweep_the_default_model(cli, tmp_path):
    (tmp_path / "mine.py").write_text("def get_config():\n    return {'study': {'models': ['a']}}")
    ended = cli("sweep", "--config", "mine.py")
    assert ended.status == 2 and "mrcjax study" in ended.err


def test_a_report_says_what_its_page_warns_of_and_needs_a_files_name(cli, tmp_path):
    run = write_synthetic(tmp_path / "run")
    run.piece_path(next(iter(run.pieces))).unlink()
    assert "Unfinished" in cli("report", "run").err
    assert "pages is a folder" in cli("report", "run", "--out", "pages/").err


@pytest.mark.parametrize(("rate", "verdict"), [(0, "Nothing here is"), (0.9, "* significant")])
def test_the_ranking_says_whether_anything_is_significant(tmp_path, rate, verdict):
    run = write_synthetic(tmp_path, "zones", rate=lambda each: rate * bool(each.parts))
    (ranking,) = (each for each in summarize(run) if not isinstance(each, str))
    assert to_rich(ranking).renderables[-1].plain.startswith(verdict)


def test_the_version_is_the_installed_one(capsys):
    with pytest.raises(SystemExit):
        parse_command(["--version"])
    assert capsys.readouterr().out == f"mrcjax {importlib.metadata.version('mrcjax')}\n"


def test_overrides_are_typed_and_beat_the_file(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(
        "import mrcjax\n"
        "def get_config(variant):\n"
        "    config = mrcjax.default_config()\n"
        "    config.update(limit=5, model=variant)\n"
        "    config.sweep.conditions = [{'zone': 'p2'}]\n"
        "    return config\n"
    )
    words = (
        f"plan --config {path}:org/name --sweep grid --config.limit=None "
        "--config.sweep.zones=q2,p2 "
        "--config.train.dropout false --config.loop.remat --config.decoding.threshold -1e-1 "
        '--heads [0,2-4] --config.train.mask={"zone":"p2"}'
    )
    config = read_config(parse_command(words.split()))
    assert (config.model, config.limit, config.decoding.threshold) == ("org/name", None, -0.1)
    assert (config.sweep.name, config.sweep.conditions) == ("grid", None)
    assert (config.sweep.zones, config.sweep.heads) == (("q2", "p2"), (0, 2, 3, 4))
    assert (config.train.dropout, config.loop.remat, config.train.mask) == (
        False,
        True,
        {"zone": "p2"},
    )


@pytest.mark.parametrize("program", [["mrcjax", "train"], ["mrcjax.decode_sweep"]])
def test_help_imports_nothing_slow(program):
    command = [sys.executable, "-X", "importtime", "-m", *program, "--help"]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--limit N" in ended.stdout
    imported = {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}
    assert not imported & {"jax", "numpy", "pandas", "rich"}


def test_a_dry_run_lists_the_conditions_and_a_time_and_writes_nothing(cli, tiny_folder, tmp_path):
    words = "sweep", "--model", tiny_folder, "--sweep", "zones", "--out", "run", "--limit"
    ended = cli(*words, 4, "--dry-run")
    assert "q2p\n" in ended.out and "6 conditions × 4 questions: about " in ended.out
    assert not list(tmp_path.iterdir())
    assert cli(*words, 4).status == 0
    assert "of which 75% is left" in cli(*words, 16, "--dry-run").out


def test_a_dry_run_on_a_folder_says_how_many_questions_an_interval_takes(cli, tiny_folder):
    words = "sweep", "--model", tiny_folder, "--sweep", "zones", "--out", "run", "--limit", 8
    asked = "--interval", "2,gold_logprob=0.001"
    assert "is for --dry-run" in cli(*words, *asked).err
    assert "has none" in cli(*words, *asked, "--dry-run").err
    assert "looks like 0.5" in cli(*words, "--interval", "narrow", "--dry-run").err
    assert cli(*words).status == 0
    lines = cli(*words, *asked, "--dry-run").out.splitlines()
    (row,) = (line for line in lines if "±2 " in line)
    most = mrcjax.analysis.questions_needed("run", 2).questions.max()
    assert most <= int(row.split()[-1].replace(",", "")) < 1.1 * most
    assert any("±0.001" in line for line in lines)


def test_saved_predictions_score_as_the_model_did_and_replace_nothing_else(
    cli, tiny_folder, tmp_path
):
    words = "evaluate", "--model", tiny_folder, "--save-predictions"
    for _ in range(2):
        own = json.loads(cli(*words, "saved.json").out)
    scored = json.loads(cli("evaluate", "--data", "sample", "--predictions", "saved.json").out)
    assert scored["f1"] == pytest.approx(own["f1"]) and scored["f1"] and not scored["missing"]
    (tmp_path / "dev.json").write_text(text := json.dumps({"version": "2", "data": [1]}, indent=0))
    assert cli(*words, "dev.json").status == 2
    assert (tmp_path / "dev.json").read_text() == text


def test_a_report_takes_slices_and_another_threshold(cli, tiny_folder, tmp_path, only_tables):
    cli(
        "sweep",
        "--model",
        tiny_folder,
        "--sweep",
        "zones",
        "--config.decoding.no_answer",
        "--out",
        "run",
    )
    ended = cli("report", "run", "--by", "length", "--threshold", "-1000", "--figures", "figures")
    assert ended.status == 0, ended.err
    assert (tmp_path / "figures/slices.csv").exists()
    assert (pd.read_csv(tmp_path / "figures/results.csv").abstained == 100).all()


def test_prune_takes_its_zones_from_its_flag_and_not_from_a_files_sweep(cli, tiny_folder, tmp_path):
    (tmp_path / "both.py").write_text('def get_config(): return {"sweep": {"zones": "p2q"}}')
    words = "prune", "--model", tiny_folder, "--limit", 8, "--max-drop", 100, "--config", "both.py"
    words += ("--config.prune.round_share=0.9",)
    assert cli(*words, "--out", "heads").status == 0
    assert cli(*words, "--out", "cells", "--zones", "p2q").status == 0
    assert (tmp_path / "heads/heads.json").exists() and (tmp_path / "cells/cells.json").exists()
