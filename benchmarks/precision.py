"""How many answers bfloat16 changes, and how far that moves a sweep's results.

python -m benchmarks.precision --data DEV --limit 100
"""

import argparse
import tempfile

import mrcjax
from benchmarks.measuring import machine


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilbert-base-cased-distilled-squad")
    parser.add_argument("--data", default="sample")
    parser.add_argument("--sweep", default="layers")
    parser.add_argument("--limit", type=int)
    options = parser.parse_args()
    answers, deltas = [], []
    for precision in ("float32", "bfloat16"):
        model = mrcjax.load_model(options.model, precision=precision)
        with tempfile.TemporaryDirectory() as out:
            done = mrcjax.run_sweep(
                model, options.data, options.sweep, limit=options.limit, out=out
            )
            answers.append(done.answers().set_index(["condition", "id"]).answer.sort_index())
            deltas.append(done.results.f1_delta)
    differs = answers[0] != answers[1]
    print(f"{options.model}, {options.sweep}, on {machine()}")
    for title, pairs in (("baseline", differs["baseline"]), ("all conditions", differs)):
        print(f"{title}: {pairs.sum()} of {len(pairs)} answers differ ({pairs.mean():.2%})")
    print(f"largest difference in an F1 delta: {(deltas[0] - deltas[1]).abs().max():.2f}")


if __name__ == "__main__":
    main()
