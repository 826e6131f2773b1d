"""What a grid costs under each operation, and on a named span, beside hiding. They take turns.

python -m benchmarks.operations --data DEV
"""

import argparse
import contextlib

import numpy as np

import mrcjax
from benchmarks.measuring import Clock, machine
from mrcjax.engine.pool import DevicePool
from mrcjax.engine.task import Task
from mrcjax.zones.sweeps import list_conditions

_OPERATIONS = {
    "hide": None,
    "zero": None,
    "mean": None,
    "patch": None,
    "scale_weights": 0.5,
    "scale_scores": 2,
}
_TURNS = 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilbert-base-cased-distilled-squad")
    parser.add_argument("--data", default="sample")
    parser.add_argument("--limit", type=int, default=2, help="questions")
    options = parser.parse_args()
    model, data = mrcjax.load_model(options.model), mrcjax.load_data(options.data)
    task = Task.of(model, data, mrcjax.Windowing(), mrcjax.Decoding(), counterfactual="question")
    windows = list(map(task.paired, task.windows(task.data.sample(options.limit, 0))))
    zone, on_span = "r2p", "response:answer_sentence"
    if not model.template:
        zone, on_span = "p2", "passage:answer_sentence"
    grids = {op: {"zones": zone, "op": op, "factor": each} for op, each in _OPERATIONS.items()}
    grids["hide, on a span"] = {"zones": on_span}
    firsts, clocks, pools = {name: Clock() for name in grids}, {name: Clock() for name in grids}, {}
    with contextlib.ExitStack() as stack:
        for turn in range(1 + _TURNS):
            for name, choices in grids.items():
                if not turn:
                    conditions = list_conditions("grid", task.anatomy, **choices)
                    pools[name] = stack.enter_context(DevicePool(task, conditions, mrcjax.Effort()))
                every_pair = np.ones((len(windows), len(pools[name].conditions)), bool)
                with (clocks if turn else firsts)[name].running():
                    pools[name].rows(windows, every_pair, lambda _: None, attention=True)
    print(f"{options.model}, a grid of {zone} on {options.limit} questions, on {machine()}")
    for name, clock in clocks.items():
        each = clock.seconds / _TURNS
        once = f"{firsts[name].seconds - each:.1f} s more at first, to compile or take means"
        print(f"{name}: {each:.2f} s, {clock.seconds / clocks['hide'].seconds:.2f}× hiding; {once}")


if __name__ == "__main__":
    main()
