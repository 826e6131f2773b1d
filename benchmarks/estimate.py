"""An estimated grid beside the exact one and PyTorch: time, added variance, and findings kept.

python -m benchmarks.estimate --model MODEL --data DEV --limit 200 --out FOLDER

The folder keeps the exact run and its time, so other budgets cost only their own.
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
from benchmarks.peers import make_peer
from mrcjax import devices
from mrcjax.zones.sweeps import list_conditions

_PEER_WINDOWS = 12


def timed_grid(
    model: mrcjax.Model, data: mrcjax.Dataset, out: pathlib.Path, **options: Any
) -> float:
    """Seconds for the whole sweep: the screen and the report included."""
    shutil.rmtree(out, ignore_errors=True)
    return seconds(lambda: mrcjax.run_sweep(model, data, "grid", out=out, **options))


def loop_seconds(kind: str, model: mrcjax.Model, windows: list[mrcjax.Window]) -> float:
    """A PyTorch loop's time for the grid, scaled up from windows spread evenly over the lengths.

    In that loop every condition costs one whole pass, so a few stand for all.
    """
    conditions, peer = list_conditions("grid", model.anatomy), make_peer(kind, model)
    strata = np.array_split(np.argsort(list(map(len, windows))), min(_PEER_WINDOWS, len(windows)))
    middles, trial = [windows[each[len(each) // 2]] for each in strata], peer.trial(conditions)
    peer.tune(middles[len(middles) // 2], conditions)
    times = [seconds(lambda window=window: peer.scores(window, trial)) for window in middles]
    return np.dot(times, list(map(len, strata))) * len(conditions) / len(trial)


def compare(metric: str, exact_folder: pathlib.Path, estimated_folder: pathlib.Path) -> pd.Series:
    exact, estimated = (
        mrcjax.analysis.results(folder).iloc[1:] for folder in (exact_folder, estimated_folder)
    )
    values = getattr(mrcjax.open_run(exact_folder).scores(), metric).astype(float)
    chance = mrcjax.open_run(estimated_folder).scores().probability[1:]
    changes = np.nan_to_num(values[1:] - values[0])
    count = changes.shape[1]
    from_questions = count * changes.var(1, ddof=1).sum()
    weighted = np.divide(changes, chance, out=np.zeros_like(changes), where=chance > 0)
    low, high = (f"{metric}_delta_{end}" for end in ("low", "high"))
    truth, marked = exact[f"{metric}_delta"], f"{metric}_significant"
    figures = {
        "added variance": ((weighted - changes).sum(1) ** 2).sum() / from_questions,
        "interval width": (estimated[high] - estimated[low]).sum()
        / (exact[high] - exact[low]).sum(),
        "covered": truth.between(estimated[low], estimated[high]).mean(),
        "significant": exact[marked].sum(),
        "of those found": (exact[marked] & estimated[marked]).sum(),
        "others marked": (~exact[marked] & estimated[marked]).sum(),
    }
    return pd.Series(figures, name=metric)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--model", "--data", "--out"):
        parser.add_argument(flag, required=True)
    parser.add_argument("--limit", type=int, default=200)
    parser.add_argument("--budget", type=float, default=0.125)
    parser.add_argument("--peers", nargs="*", default=["unpadded", "padded"])
    options = parser.parse_args()
    devices.keep_compiled_programs()
    model, data = mrcjax.load_model(options.model), mrcjax.load_data(options.data)
    exact, estimated = (
        pathlib.Path(options.out, f"{options.limit}-at-{each}") for each in (1, options.budget)
    )
    record = exact.with_suffix(".json")
    if not record.exists():
        record.write_text(json.dumps(timed_grid(model, data, exact, limit=options.limit)))
    others = {"exact": json.loads(record.read_text())}
    ours = timed_grid(model, data, estimated, limit=options.limit, budget=options.budget)
    windows = [each for example in data.sample(options.limit, 0) for each in model.windows(example)]
    others |= {kind: loop_seconds(kind, model, windows) for kind in options.peers}

    print(f"{options.model}, {options.limit} questions, budget {options.budget}, on {machine()}")
    print(f"estimated: {ours:.0f} s")
    for title, taken in others.items():
        print(f"{title}: {taken:.0f} s, {taken / ours:.1f}× ours")
    compared = [compare(metric, exact, estimated) for metric in ("em", "f1", "gold_logprob")]
    print(pd.concat(compared, axis=1).to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
