"""The time and peak memory of a whole exact grid, beside version 0.1's. They take turns.

python -m benchmarks.against_release
"""

import argparse
import tempfile

import numpy as np

from benchmarks.measuring import machine
from benchmarks.released import CHECKOUT, release, run_in

_SWEEP = """
import re, sys, time
import mrcjax

name, limit, out = sys.argv[1:]
model = mrcjax.load_model(name)
mrcjax.run_sweep(model, "sample", "grid", layers=[4], limit=2, out=f"{out}/compiling")
start = time.perf_counter()
mrcjax.run_sweep(model, "sample", "grid", limit=int(limit), out=f"{out}/timed")
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(time.perf_counter() - start, int(peak) * 1024 / 1e9)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilbert-base-cased-distilled-squad")
    parser.add_argument("--limit", type=int, default=4, help="questions of the built-in sample")
    options = parser.parse_args()
    trees = {"version 0.1": release(), "this checkout": CHECKOUT}
    found: dict[str, list[list[float]]] = {name: [] for name in trees}
    for name in (*trees, *reversed(trees)):
        with tempfile.TemporaryDirectory() as out:
            printed = run_in(trees[name], _SWEEP, options.model, options.limit, out)
        found[name].append([float(each) for each in printed.split()])
    print(f"{options.model}, a grid on {options.limit} questions, on {machine()}")
    for name, runs in found.items():
        print(f"{name}: " + "; ".join(f"{seconds:.1f} s, {peak:.2f} GB" for seconds, peak in runs))
    before, now = np.mean(list(found.values()), axis=1)
    print("now ÷ before: {:.2f} in time, {:.2f} in memory".format(*(now / before)))


if __name__ == "__main__":
    main()
