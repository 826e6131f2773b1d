"""Real checkpoints through the command line, against answers that PyTorch computed."""

import json
import os
import subprocess
import sys

import pandas as pd
import pytest

import mrcjax

MODELS = {
    "distilbert": "distilbert/distilbert-base-cased-distilled-squad",
    "bert": "deepset/bert-base-cased-squad2",
    "roberta": "deepset/roberta-base-squad2",
    "ops": "distilbert/distilbert-base-cased-distilled-squad",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "gpt2": "openai-community/gpt2",
    "patch": "distilbert/distilbert-base-cased-distilled-squad",
    "patch-lm": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "choices": "HuggingFaceTB/SmolLM2-135M-Instruct",
}


@pytest.mark.parametrize("name", MODELS)
def test_the_answer_key_is_met(reference_dir, tmp_path, name):
    expected = reference_dir / "expected"
    key = pd.read_csv(expected / f"{name}.csv", keep_default_na=False, dtype={"answer": str})
    if not (data := expected / f"{name}.jsonl").exists():
        everything = mrcjax.load_data(reference_dir / "data/xquad/xquad.en.json.gz").examples
        records = [
            {"id": e.id, "question": e.question, "context": e.passage, "answer": e.answers[0]}
            for e in everything
            if e.id in set(key.id)
        ]
        (data := tmp_path / "questions.json").write_text(json.dumps(records))
    words = ["--model", MODELS[name], "--data", data, "--out", "run"]
    words += ["--conditions", expected / f"{name}.conditions.json"]
    tolerance = 0.005 if "gold_logprob" in key else 0.002
    if "bert" not in MODELS[name]:
        words += ["--prompt", expected / "prompt.txt", "--config.decoding.max_answer_length=12"]
    optimized = os.environ | {"JAX_DISABLE_MOST_OPTIMIZATIONS": "0"}
    subprocess.run(
        [sys.executable, "-m", "mrcjax", "sweep", *words], cwd=tmp_path, env=optimized, check=True
    )

    both = key.merge(
        pd.read_parquet(tmp_path / "run/answers"), on=["id", "condition"], suffixes=("", "_ours")
    )
    assert len(both) == len(key)
    for figure in key.columns.drop(["id", "condition", "answer", "lead"], errors="ignore"):
        assert (both[figure] - both[f"{figure}_ours"]).abs().max(skipna=False) < tolerance
    if "answer" in key:
        clear = both[both.lead > tolerance]
        assert clear.answer_ours.tolist() == clear.answer.tolist()
