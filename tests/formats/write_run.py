"""Writes small run and pruning folders, as in `v2`: `python -m tests.formats.write_run FOLDER`."""

import json
import os
import pathlib
import shutil
import sys

import mrcjax
from tests.formats.write import SETTINGS

FIRST = pathlib.Path(__file__).resolve().parent / "v1"
CONDITIONS = [
    "p2q",
    {"zone": "p2q", "op": "mean"},
    {"zone": "p2", "at": [[0, 1]], "op": "scale_scores", "factor": 2},
    {"zone": {"rows": ["passage"], "cols": ["subject"]}, "op": "zero"},
]


def things_with_spans():
    """Every third question is unanswerable, and every fourth lacks the span."""
    for at, line in enumerate((FIRST / "things.jsonl").read_text().splitlines()):
        row = json.loads(line)
        spans = {"subject": [[0, row["context"].index(" is ")]]} if at % 4 else {}
        yield row | {"answers": row["answers"] if at % 3 else [], "spans": spans}


def sweep_things(folder, out, limit, **options):
    options |= {"controls": True, "limit": limit, "out": folder / out, **SETTINGS}
    return mrcjax.run_sweep(folder / "encoder", folder / "spans.jsonl", CONDITIONS, **options)


def prune_things(folder, out, max_drop):
    pruning = mrcjax.Pruning(max_drop=max_drop, round_share=0.5, probes=2, random_orders=1)
    options = {"zones": "p2q,p2", "pruning": pruning, "out": folder / out, **SETTINGS}
    return mrcjax.prune_heads(folder / "encoder", folder / "spans.jsonl", **options)


def main():
    shutil.copytree(FIRST / "encoder", pathlib.Path(sys.argv[1], "encoder"))
    os.chdir(sys.argv[1])
    rows = (json.dumps(row) + "\n" for row in things_with_spans())
    pathlib.Path("spans.jsonl").write_text("".join(rows))
    sweep_things(pathlib.Path(), "run", limit=8)
    sweep_things(pathlib.Path(), "estimated", limit=8, budget=0.5)
    prune_things(pathlib.Path(), "cells", max_drop=100)
    for folder in ("encoder", "cells/model"):
        shutil.rmtree(folder)
    for pattern in ("*/report.html", "*/*.png"):
        for each in list(pathlib.Path().glob(pattern)):
            each.unlink()


if __name__ == "__main__":
    main()
