"""Writes a small run folder, as in `v2`: `python -m tests.formats.write_run FOLDER`."""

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


def main():
    shutil.copytree(FIRST / "encoder", pathlib.Path(sys.argv[1], "encoder"))
    os.chdir(sys.argv[1])
    rows = (json.dumps(row) + "\n" for row in things_with_spans())
    pathlib.Path("spans.jsonl").write_text("".join(rows))
    sweep_things(pathlib.Path(), "run", limit=8)
    shutil.rmtree("encoder")
    pathlib.Path("run/report.html").unlink()


if __name__ == "__main__":
    main()
