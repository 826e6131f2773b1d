"""Times a sweep beside nnsight and a PyTorch loop, unpadded and padded to 384 tokens.

python -m benchmarks.sweep --model random-distil

All contenders take turns. The PyTorch loop uses fused attention and inference mode, and masks only
the one layer. It gets the fastest of three batch sizes, and oneDNN's matrix products where those
beat PyTorch's default. nnsight does the same, and also skips the layers before the masked one.

Our rate counts only the arithmetic that a sweep needs. XLA's is that of one large matrix product,
timed before and after each of our turns. It is a yardstick, and not a ceiling.
"""

import argparse
import collections

import jax
import numpy as np

import mrcjax
from benchmarks.inputs import model_folder, questions, repeated
from benchmarks.measuring import Clock, compile_clock, machine
from benchmarks.peers import PEERS, make_peer
from mrcjax.check.trials import product_rate
from mrcjax.engine.pool import DevicePool
from mrcjax.engine.task import Task
from mrcjax.zones.sweeps import list_conditions

_TURNS = 2


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilbert-base-cased-distilled-squad")
    parser.add_argument("--sweep", default="grid", choices=["grid", "layers"])
    parser.add_argument("--tokens", type=int, nargs="+", default=[140, 180], help="one a window")
    parser.add_argument("--repeat", type=int, default=1, help="those windows, to fill a GPU")
    parser.add_argument("--rounds", type=int, default=1, help="to steady a short sweep's times")
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--peers", nargs="*", default=list(PEERS)[:3], choices=PEERS)
    return parser.parse_args()


def main() -> None:
    options = parse()
    model = mrcjax.load_model(model_folder(options.model), precision=options.precision)
    data = repeated(questions(model.tokenizer, options.tokens), options.repeat)
    task = Task.of(model, data, mrcjax.Windowing(), mrcjax.Decoding())
    conditions = list_conditions(options.sweep, model.anatomy)
    cut = task.windows(data.examples)
    peers = {kind: make_peer(kind, model) for kind in options.peers}
    for peer in peers.values():
        peer.tune(cut[0][0], conditions)

    size = 2048 if jax.default_backend() == "cpu" else 8192
    clocks: dict[str, Clock] = collections.defaultdict(Clock)
    compiling, rates, gaps = compile_clock(), [], [0.0]
    with DevicePool(task, conditions, mrcjax.Effort()) as pool:
        everything = np.ones((len(cut), len(conditions)), bool)
        # A CPU's programs serve every batch. An accelerator's batches come in two sizes.
        enough = len(conditions) if pool.engine.tiling.padded else 2
        pool.rows(cut, everything & (np.arange(len(conditions)) < enough), lambda _: None)
        compiled = compiling.seconds
        # In turns, so that a slow minute of the machine falls on all alike. We take all windows
        # in each turn, as a real run does.
        for turn in list(range(_TURNS)) * options.rounds:
            rates.append(product_rate(options.precision, size))
            with clocks["mrcjax"].running():
                rows = pool.rows(task.windows(data.examples), everything, lambda _: None)
            rates.append(product_rate(options.precision, size))
            scores = rows["score"].to_numpy().reshape(everything.shape)
            share = [window for (window,) in cut[turn::_TURNS]]
            for kind, peer in peers.items() if share else ():
                with clocks[kind].running():
                    theirs = peer.sweep(share, conditions)[..., 0]
                gaps.append(np.abs(theirs - scores[turn::_TURNS]).max())
        flops = sum(pool.engine.flops(window).sum() for (window,) in cut)

    ours, rate = clocks["mrcjax"].seconds / _TURNS / options.rounds, np.mean(rates) / 1e9
    print(f"{options.model}, {options.sweep}, {options.precision}, on {machine()}")
    print(f"{len(conditions)} conditions, {options.repeat} × windows of {options.tokens} tokens")
    print(f"mrcjax: {ours:.3g} s, and {compiled:.1f} s of compiling")
    print(
        f"  {flops / ours / 1e9:.0f} GFLOP/s: {flops / ours / 1e9 / rate:.0%} of XLA's {rate:.0f}"
    )
    for kind, peer in peers.items():
        taken = clocks[kind].seconds / options.rounds
        settings = f"batch {peer.batch}" + ", oneDNN" * peer.loop.onednn
        print(f"{kind} ({settings}): {taken:.3g} s, {taken / ours:.2f}× ours")
    print(f"largest difference in a score: {max(gaps):.1e}")


if __name__ == "__main__":
    main()
