"""How much of a single head's effect each precision keeps, over a model's whole grid.

python -m benchmarks.precision --data DEV --out runs/precision

It takes the shortest passages, with one question each and its first gold answer. An effect is a
pair's change of gold log-probability. A CPU simulates the rounding of the products, and is then no
faster than in float32.
"""

import argparse
import dataclasses
import pathlib

import numpy as np
import pandas as pd

import mrcjax
from benchmarks.inputs import with_first_answers
from benchmarks.measuring import machine
from mrcjax.models.arithmetic import PRECISIONS

#: A pair counts if its gold log-probability moves by more nats than this in float32.
_LEAST_EFFECT = 0.001
#: Short answers keep a language model's grid cheap.
_ANSWER_CHARACTERS, _ANSWER_TOKENS = 12, 6


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilbert-base-cased-distilled-squad")
    parser.add_argument("--data", default="sample")
    parser.add_argument("--questions", type=int, default=20)
    parser.add_argument("--out", type=pathlib.Path, required=True, help="runs go on from here")
    return parser.parse_args()


def on_shortest_passages(data: mrcjax.Dataset, count: int) -> mrcjax.Dataset:
    """For each passage, one question that has a short answer."""
    by_passage = {
        each.passage: each
        for each in data.examples
        if each.answers and len(each.answers[0]) <= _ANSWER_CHARACTERS
    }
    examples = sorted(by_passage.values(), key=lambda each: len(each.passage))
    return with_first_answers(dataclasses.replace(data, examples=tuple(examples[:count])))


def grid_effects(name: str, precision: str, data: mrcjax.Dataset, out: pathlib.Path) -> pd.Series:
    """Each pair's change of gold log-probability, from the baseline at the same precision."""
    model = mrcjax.load_model(name, precision=precision)
    prompt, decoding = None, mrcjax.Decoding()
    if model.template is not None:
        prompt, decoding = "chat", mrcjax.Decoding(max_answer_length=_ANSWER_TOKENS)
    folder = out / pathlib.Path(name).name / precision
    done = mrcjax.run_sweep(model, data, "grid", out=folder, prompt=prompt, decoding=decoding)
    table = done.answers().pivot(index="condition", columns="id", values="gold_logprob")
    return (table.drop("baseline") - table.loc["baseline"]).stack()


def main() -> None:
    options = parse()
    data = on_shortest_passages(mrcjax.load_data(options.data), options.questions)
    effects = pd.DataFrame(
        {each: grid_effects(options.model, each, data, options.out) for each in PRECISIONS}
    )
    moved = effects[effects.float32.abs() > _LEAST_EFFECT]
    questions = moved.index.get_level_values("id").nunique()
    print(f"{options.model}, {questions} questions, on {machine()}")
    print(f"{len(moved)} of {len(effects)} pairs move by over {_LEAST_EFFECT} nats in float32")
    for precision in PRECISIONS[1:]:
        error = (moved[precision] / moved.float32 - 1).abs()
        flipped = np.sign(moved[precision]) != np.sign(moved.float32)
        print(
            f"{precision}: the error is {error.median():.2%} of the effect at the median, and "
            f"{error.quantile(0.99):.2%} at the 99th percentile; "
            f"{flipped.sum()} pairs change sign ({flipped.mean():.2%})"
        )


if __name__ == "__main__":
    main()
