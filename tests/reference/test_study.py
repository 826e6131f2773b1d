import json
import shutil

import pandas as pd

from mrcjax.jobs import fine_tuning


def test_a_study_runs_and_a_new_seed_or_sweep_costs_only_itself(
    cli, tiny_folder, tmp_path, monkeypatch
):
    untuned = shutil.copytree(tiny_folder, tmp_path / "untuned")
    settings = json.loads((untuned / "config.json").read_text())
    (untuned / "config.json").write_text(json.dumps(settings | {"architectures": ["BertModel"]}))
    study = {
        "models": ["untuned", str(tiny_folder)],
        "datasets": [{"name": "sample", "train": "sample", "eval": "sample", "train_limit": 4}],
        "sweeps": "zones",
    }
    content = {"study": study, "train": {"steps": 2, "batch_size": 2}, "windows": {"length": 64}}
    (tmp_path / "mine.py").write_text(f"def get_config():\n    return {content!r}")
    words = "study", "--config", "mine.py", "--limit", 5, "--out", "out"
    assert "1 training and 2 runs" in cli(*words, "--dry-run").out
    assert not (tmp_path / "out").exists()

    trained, train = [], fine_tuning.train
    monkeypatch.setattr(fine_tuning, "train", lambda *a: (trained.append(a[1].name), train(*a))[1])
    assert cli(*words).status == 0
    pieces = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/**/answers/*")}
    ended = cli(*words, "--config.study.seeds=0,1", "--config.study.sweeps=zones,special")
    assert ended.out.endswith("Report: out/report.html\n")
    assert trained == ["seed-0", "seed-1"]
    assert pieces and pieces == {path: path.stat().st_mtime_ns for path in pieces}
    results = pd.read_csv(tmp_path / "out" / "results.csv")
    assert results.groupby("model").seeds.agg(list).to_dict() == {
        "untuned": [2] * 11,
        str(tiny_folder): [1] * 11,
    }
    assert (
        len({tuple(pd.read_parquet(path).id) for path in tmp_path.glob("out/**/examples.parquet")})
        == 1
    )
