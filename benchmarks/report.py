"""Time, memory and size of the report of a BERT-base grid on as many questions as SQuAD dev.

    python -m benchmarks.report [--questions N] [--sweep NAMES]

The answers are made up, and the texts are random words at SQuAD's lengths.
"""

import argparse
import concurrent.futures
import multiprocessing
import pathlib
import resource
import sys
import tempfile
import time

import numpy as np

from mrcjax.data.examples import Example
from mrcjax.pages.report.page import write_summary
from tests.analysis.synthetic import usual_rate, write_synthetic


def write_run(folder: pathlib.Path, questions: int, sweep: str) -> None:
    rng = np.random.default_rng(0)

    def words(count: int) -> str:
        return " ".join(f"{word:x}" for word in rng.integers(16**5, size=count))

    passages = [words(130) for _ in range(questions // 5 + 1)]
    asks = rng.choice(["What", "What", "What", "How", "Who", "When", "Why"], questions)
    examples = [
        Example(f"{at:024}", f"{asks[at]} {words(9)}?", passages[at // 5], (words(3), words(3)))
        for at in rng.permutation(questions)
    ]
    write_synthetic(
        folder,
        sweep,
        examples,
        layers=12,
        heads=12,
        # Every condition changes enough answers to fill its lists.
        rate=lambda condition: usual_rate(condition) + 0.02 * bool(condition.parts),
        pieces=max(questions // 20, 1),
    )


def measure(folder: pathlib.Path) -> str:
    start, cpu_start = time.perf_counter(), time.process_time()
    results = write_summary(folder)
    wall, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    size = (folder / "report.html").stat().st_size
    return (
        f"{len(results) - 1} conditions × {results['n'].max():,} questions: {wall:.1f} s, "
        f"{cpu:.1f} s of CPU, {peak / 1e9:.2f} GB at the peak, a page of {size / 1e6:.1f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=10_570)
    parser.add_argument("--sweep", default="grid")
    flags = parser.parse_args()
    # A process for each step, so that the peak is the report's own.
    processes = concurrent.futures.ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    )
    with tempfile.TemporaryDirectory() as name, processes:
        folder = pathlib.Path(name)
        processes.submit(write_run, folder, flags.questions, flags.sweep).result()
        print(processes.submit(measure, folder).result())


if __name__ == "__main__":
    main()
