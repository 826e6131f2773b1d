"""The published result that `configs/redefine.py` reproduces, on a sample of its prompts."""

import gzip
import json
import runpy

import pandas as pd


def test_two_heads_bring_the_fact_back(reference_dir, repository, cli):
    data = reference_dir / "data/redefine/redefine.jsonl.gz"
    config = repository / "configs/redefine.py"
    ended = cli("sweep", "--config", config, "--data", data, "--limit", 150, "--out", "run")
    assert ended.status == 0, ended.err
    baseline, boosted = pd.read_csv("run/results.csv").itertuples()
    assert baseline.em < 10
    assert boosted.em_delta_low < 50.29 - 4.13 < boosted.em_delta_high


def test_the_papers_rows_become_those_records(reference_dir, repository, monkeypatch):
    monkeypatch.syspath_prepend(repository / "configs")
    as_record = runpy.run_path(str(repository / "configs/redefine.py"))["as_record"]
    with gzip.open(reference_dir / "data/redefine/redefine.jsonl.gz") as lines:
        for number, record in enumerate(map(json.loads, lines)):
            ((start, end),) = record["spans"]["attribute"]
            row = {
                "prompt": f"{record['passage']} {record['question']}",
                "base_prompt": record["question"],
                "target_true": f" {record['answer']}",
                "target_new": f" {record['passage'][start:end]}",
            }
            assert as_record(number, row) == record
