"""An estimated grid beside the exact one: time, added variance, and findings kept.

python -m benchmarks.estimate --model MODEL --data DEV --limit 200 --out FOLDER

The folder keeps the exact run and its time, so other budgets cost only their own.

Times include the screen and the report.
"""

import argparse
import json
import pathlib
import shutil
from typing import Any

import numpy as np
import pandas as pd

import mrcjax
from benchmarks.measuring import machine, seconds
from mrcjax.analysis.changes import changes_of
from mrcjax.analysis.groups import group_runs
from mrcjax.runtime import devices
from mrcjax.store.metrics import Metric


def timed_grid(
    model: mrcjax.Model, data: mrcjax.Dataset, out: pathlib.Path, **options: Any
) -> float:
    """Seconds for the whole sweep: the screen and the report included."""
    shutil.rmtree(out, ignore_errors=True)
    return seconds(lambda: mrcjax.run_sweep(model, data, "grid", out=out, **options))


def compare(metric: Metric, *folders: pathlib.Path) -> pd.Series:
    """The exact run comes first. Conditions that cannot change anything are left out."""
    samples = (group_runs(each)[0].sample(metrics_only=True) for each in folders)
    changes, estimates = (changes_of(each, metric).weighted[0, 1:] for each in samples)
    exact, estimated = (mrcjax.analysis.results(each).iloc[1:] for each in folders)
    can_change = (mrcjax.open_run(folders[1]).scores().probability[1:] < 1).any(1)
    # Both are variances of a condition's total. That of the draw is taken pair by pair, which is
    # far steadier than the square of one total's error.
    from_questions = np.nanvar(changes, 1, ddof=1) * np.isfinite(changes).sum(1)
    from_draw = np.nansum((estimates - changes) ** 2, 1)
    low, high = (f"{metric.name}_delta_{end}" for end in ("low", "high"))
    widths = (estimated[high] - estimated[low]) / (exact[high] - exact[low])
    truth, marked = exact[f"{metric.name}_delta"], f"{metric.name}_significant"
    figures = {
        "added variance, summed": from_draw.sum() / from_questions.sum(),
        "the same, from the totals' errors": (np.nansum(estimates - changes, 1) ** 2).sum()
        / from_questions.sum(),
        "interval width, median": widths[can_change].median(),
        "interval width, of the ten largest": widths[truth.abs().nlargest(10).index].median(),
        "covered": truth.between(estimated[low], estimated[high])[can_change].mean(),
        "significant": exact[marked].sum(),
        "of those found": (exact[marked] & estimated[marked]).sum(),
        "others marked": (~exact[marked] & estimated[marked]).sum(),
    }
    return pd.Series(figures, name=metric.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--model", "--data", "--out"):
        parser.add_argument(flag, required=True)
    parser.add_argument("--limit", type=int, default=200)
    parser.add_argument("--budget", type=float, default=0.125)
    options = parser.parse_args()
    devices.keep_compiled_programs()
    model, data = mrcjax.load_model(options.model), mrcjax.load_data(options.data)
    exact, estimated = (
        pathlib.Path(options.out, f"{options.limit}-at-{each}") for each in (1, options.budget)
    )
    record = exact.with_suffix(".json")
    if not record.exists():
        record.write_text(json.dumps(timed_grid(model, data, exact, limit=options.limit)))
    whole = json.loads(record.read_text())
    ours = timed_grid(model, data, estimated, limit=options.limit, budget=options.budget)

    print(f"{options.model}, {options.limit} questions, budget {options.budget}, on {machine()}")
    print(f"estimated: {ours:.0f} s; exact: {whole:.0f} s, {whole / ours:.1f}× as long")
    metrics = mrcjax.open_run(exact).header.readout.metrics
    compared = [compare(metric, exact, estimated) for metric in metrics]
    print(pd.concat(compared, axis=1).to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
