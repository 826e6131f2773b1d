"""Writes a small folder of each kind, as in `v1`: `python -m tests.formats.write FOLDER`."""

import contextlib
import itertools
import json
import os
import pathlib
import shutil
import signal
import sys

import numpy as np

import mrcjax
from mrcjax.cli.main import run as run_command
from mrcjax.errors import Stopped
from tests import tiny

PASSAGES = ["the book is on the desk .", "the pen is on the chair .", "a cup is on the book ."]
DATA = tiny.dataset(
    *(
        tiny.example(f"where is {each[:8]}?", each, each[-10:-2], id=str(at))
        for at, each in enumerate(PASSAGES)
    )
)
SETTINGS = {"windows": mrcjax.Windowing(length=32)}
RECIPE = mrcjax.Recipe(steps=4, batch_size=2, learning_rate=0.01, mask="q2p")
CONDITIONS = ["p2q", {"zone": "p2", "top_k": 2, "layers": [0]}]
PRUNING = mrcjax.Pruning(max_drop=100, probes=2, random_orders=1)
STUDY = {
    "study": {
        "models": [{"name": "start", "train": True}],
        "datasets": [{"name": "things", "train": "things.jsonl", "eval": "things.jsonl"}],
        "sweeps": [{"zone": "p2q"}],
    },
    "train": {"steps": 2, "batch_size": 2},
    "windows": {"length": 32},
}


def first_token(window):
    return np.arange(len(window)) == 0


def stop_after_two_steps(update):
    if update.done == 2:
        os.kill(os.getpid(), signal.SIGTERM)


def write_things():
    things = itertools.permutations(["book", "pen", "cup", "desk"], 2)
    rows = (
        {
            "id": f"{one}-{other}",
            "question": f"the {one} is on",
            "context": f"the {one} is on the {other} .",
            "answers": [other],
        }
        for one, other in things
    )
    pathlib.Path("things.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_estimated_run():
    options = {"out": "estimated-run", "limit": 8, "budget": 0.5, "labels": {"seed": 3}}
    mrcjax.run_sweep("encoder", "things.jsonl", ["p2q", "p2", first_token], **options, **SETTINGS)


def write_stopped_pruning():
    def stop_in_second_round(_):
        if pathlib.Path("pruning/rounds/2").exists():
            raise Stopped(signal.SIGTERM)

    options = {"out": "pruning", "pruning": PRUNING, "progress": stop_in_second_round}
    with contextlib.suppress(Stopped):
        mrcjax.prune_heads("encoder", "things.jsonl", **options, **SETTINGS)


def write_study():
    pathlib.Path("study.py").write_text(f"def get_config():\n    return {STUDY!r}")
    assert run_command(["study", "--config", "study.py", "--limit", "4", "--out", "study"]) == 0
    pathlib.Path("study.py").unlink()


def write_jobs():
    """Needs `start` and `encoder`. Of the pages, which are large, only the study's is kept."""
    write_things()
    write_estimated_run()
    write_stopped_pruning()
    write_study()
    for glob in ("**/report.html", "study/**/loss.png", "study/**/events.*"):
        for path in set(pathlib.Path().glob(glob)) - {pathlib.Path("study/report.html")}:
            path.unlink()


def main():
    pathlib.Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *sorted(set(" ".join(PASSAGES).split()))]
    sizes = {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1}
    tiny.write_model(pathlib.Path("start"), words=words, max_position_embeddings=32, **sizes)
    try:
        mrcjax.fine_tune(
            "start", DATA, out="training", recipe=RECIPE, progress=stop_after_two_steps, **SETTINGS
        )
    except Stopped:
        shutil.rmtree("training/tensorboard")
    shape = mrcjax.BiDAF(hidden=2, word_width=2, character_width=2, filters=2)
    for name, start in {"encoder": "start", "bidaf": "bidaf"}.items():
        model = mrcjax.fine_tune(start, DATA, out="scratch", recipe=RECIPE, bidaf=shape, **SETTINGS)
        shutil.move(model.name, name)
        shutil.rmtree("scratch")
        conditions = CONDITIONS[: 1 + (name == "encoder")]
        mrcjax.run_sweep(name, DATA, conditions, out=f"{name}-run", **SETTINGS)
    write_jobs()


if __name__ == "__main__":
    main()
