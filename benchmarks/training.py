"""Useful tokens per second in fine-tuning, beside PyTorch padded per batch and to 384 tokens.

python -m benchmarks.training --model random-mini

All train with dropout on the same length-sorted batches, in turns. PyTorch gets the fastest of four
microbatch sizes. It runs on MKL's products, and on oneDNN's, whose gradients we write out.
"""

import argparse
import collections

import jax

import mrcjax
from benchmarks.inputs import model_folder, questions, squad_like_lengths
from benchmarks.measuring import Clock, compile_clock, machine, seconds
from benchmarks.torch_products import train_on_onednn
from benchmarks.torch_training import EVERY_LENGTH, TorchTrainer
from mrcjax.models.loading import describe_model, load_weights
from mrcjax.runtime import devices
from mrcjax.training.batches import Batch, Batches
from mrcjax.training.step import Trainer

_PADDINGS = {"padded per batch": EVERY_LENGTH, "padded to 384": [384]}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--steps", type=int, default=12)
    return parser.parse_args()


def squad_like(model: mrcjax.Model, batch_size: int) -> Batches:
    """All sides get the same length-sorted batches."""
    data = questions(model.tokenizer, squad_like_lengths(32 * batch_size))
    return Batches(data.examples, model, mrcjax.Windowing(length=384), batch_size, 0)


def fastest_microbatch(peer: TorchTrainer, trial: Batch) -> int:
    return min((2, 4, 8, 64), key=lambda size: seconds(lambda: peer.step(trial, size)))


def main() -> None:
    options = parse()
    name = model_folder(options.model)
    model = load_weights(describe_model(name, "float32"), new_head_seed=0)
    recipe, steps = mrcjax.Recipe(batch_size=options.batch_size), range(options.steps)
    batches = squad_like(model, recipe.batch_size)
    buckets = devices.length_buckets(jax.default_backend(), 384)

    shardings = devices.Shardings(devices.make_mesh(jax.devices()[:1]))
    trainer = Trainer(
        model.network, recipe, mrcjax.Loop(), 1000, shardings, devices.device_memory()
    )
    state, compiling = trainer.new_state(model.network), compile_clock()
    for batch in {(b := batches.at(step, buckets)).ids.shape: b for step in steps}.values():
        state, _ = jax.block_until_ready(trainer.step(state, trainer.place(batch)))

    peers = {"MKL": TorchTrainer(name, recipe, 1000), "oneDNN": TorchTrainer(name, recipe, 1000)}
    train_on_onednn(peers["oneDNN"].model)
    sizes = {}
    for products, peer in peers.items():
        peer.step(batches.at(0, EVERY_LENGTH), 4)
        for title, padding in _PADDINGS.items():
            sizes[products, title] = fastest_microbatch(peer, batches.at(0, padding))

    clocks: dict[str, Clock] = collections.defaultdict(Clock)
    for step in steps:
        with clocks["mrcjax"].running():
            batch = trainer.place(batches.at(step, buckets))
            state, _ = jax.block_until_ready(trainer.step(state, batch))
        for (products, title), size in sizes.items():
            with clocks[f"{title}, on {products} ({size} at once)"].running():
                peers[products].step(batches.at(step, _PADDINGS[title]), size)

    tokens = sum((batches.at(step, buckets).roles != 0).sum() for step in steps)
    ours = tokens / clocks.pop("mrcjax").seconds
    print(f"{options.model}, batch {recipe.batch_size}, float32, on {machine()}")
    print(f"mrcjax: {ours:,.0f} tokens/s, and {compiling.seconds:.0f} s of compiling")
    for title, clock in clocks.items():
        theirs = tokens / clock.seconds
        print(f"PyTorch, {title}: {theirs:,.0f}; we are {ours / theirs:.2f}×")


if __name__ == "__main__":
    main()
