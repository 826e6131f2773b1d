"""What hiding a zone's ten highest scores costs, beside hiding all of it. They take turns.

python -m benchmarks.top_k
"""

import argparse
import contextlib

import numpy as np

import mrcjax
from benchmarks.inputs import model_folder, questions
from benchmarks.measuring import Clock, machine
from mrcjax.engine.pool import DevicePool
from mrcjax.engine.task import Task
from mrcjax.zones.sweeps import list_conditions

_ZONES, _TURNS = ("q2", "q2p", "p2q", "p2"), 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilbert-base-cased-distilled-squad")
    parser.add_argument("--tokens", type=int, nargs="+", default=[280, 300, 310, 320])
    options = parser.parse_args()
    model = mrcjax.load_model(model_folder(options.model))
    data = questions(model.tokenizer, options.tokens)
    task = Task.of(model, data, mrcjax.Windowing(), mrcjax.Decoding())
    windows, clocks = task.windows(data.examples), {}
    with contextlib.ExitStack() as stack:
        for top_k in (None, 10):
            conditions = list_conditions(
                [{"zone": z, "top_k": top_k} for z in _ZONES], model.anatomy
            )
            clocks[stack.enter_context(DevicePool(task, conditions, mrcjax.Effort()))] = Clock()
        every_pair = np.ones((len(windows), 1 + len(_ZONES)), bool)
        baseline, alone = every_pair & (np.arange(1 + len(_ZONES)) == 0), Clock()
        for pool in clocks:
            pool.rows(windows, every_pair, lambda _: None)  # compiles
        for _ in range(_TURNS):
            for pool, clock in clocks.items():
                with clock.running():
                    pool.rows(windows, every_pair, lambda _: None)
            with alone.running():
                pool.rows(windows, baseline, lambda _: None)
    whole, ranked = ((clock.seconds - alone.seconds) / _TURNS for clock in clocks.values())
    print(f"{options.model}, windows of {options.tokens} tokens, on {machine()}")
    print(f"without the baseline, four zones whole: {whole:.2f} s; their top 10: {ranked:.2f} s")
    print(f"top 10 ÷ whole: {ranked / whole:.2f}")


if __name__ == "__main__":
    main()
