"""Times a language model's exact grid beside batched `generate` and a loop with a shared cache.

python -m benchmarks.language_model --data DEV

The peers get the fastest of several batch sizes, and the faster of PyTorch's matrix products. The
loop recomputes only the rows that a zone changes, and takes the first gold answer in the same pass.
We gain on it by starting at the masked layer, which at most halves the layers' work, and by
checking the baseline's answer in one pass. Neither saves the output layer.
"""

import argparse
import dataclasses
import tempfile

import numpy as np
import pandas as pd

import mrcjax
from benchmarks.inputs import with_first_answers
from benchmarks.measuring import Clock, compile_clock, machine, seconds
from benchmarks.torch_generate import (
    ZONES,
    CachedLoop,
    Generate,
    Knockout,
    Prompt,
)
from benchmarks.torch_products import onednn_is_faster
from mrcjax.prompts import standard

_PAIR = ["condition", "id"]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a Llama")
    parser.add_argument("--data", default="sample")
    parser.add_argument("--limit", type=int, default=4, help="questions")
    parser.add_argument("--sample", type=int, default=48, help="conditions that `generate` runs")
    parser.add_argument("--precisions", nargs="+", default=["float32", "bfloat16"])
    parser.add_argument("--no-onednn", action="store_true", help="PyTorch's default products")
    return parser.parse_args()


@dataclasses.dataclass
class Peer:
    loop: Generate | CachedLoop
    #: How many of the grid's conditions it runs on each question.
    count: int
    batch: int = 1
    clock: Clock = dataclasses.field(default_factory=Clock)
    rows: list[tuple[str, str, str, float]] = dataclasses.field(default_factory=list)

    def tune(self, prompt: Prompt, grid: list[Knockout]) -> None:
        """It gets whichever batch size is fastest here."""
        trial = spread(grid, self.loop.TRIAL, 0.5)
        self.loop.sweep(prompt, trial[:2], 2)
        self.batch = min(
            self.loop.BATCHES,
            key=lambda size: seconds(lambda: self.loop.sweep(prompt, trial, size)),
        )

    def run(self, example: mrcjax.Example, grid: list[Knockout], shift: float) -> None:
        chosen = spread(grid, self.count, shift)
        with self.clock.running():
            outcomes = self.loop.sweep(
                self.loop.prompt(standard.DEFAULT, example), chosen, self.batch
            )
        for knockout, outcome in zip(chosen, outcomes, strict=True):
            self.rows.append((knockout.name, example.id, *outcome))

    def answers(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows, columns=[*_PAIR, "answer", "gold_logprob"]).set_index(_PAIR)


@dataclasses.dataclass(frozen=True)
class Ours:
    answers: pd.DataFrame
    seconds: float
    preparing: str


def list_grid(layers: int, heads: int) -> list[Knockout]:
    return [Knockout("baseline", ZONES[0], (), ())] + [
        Knockout(f"{zone} layer {layer} head {head}", zone, (layer,), (head,))
        for zone in ZONES
        for layer in range(layers)
        for head in range(heads)
    ]


def spread(grid: list[Knockout], count: int, shift: float) -> list[Knockout]:
    """`count` conditions at even steps. Each `shift`, from 0 to below 1, gives others."""
    count = min(count, len(grid))
    return [grid[int((at + shift) * len(grid) / count)] for at in range(count)]


def run_ours(name: str, precision: str, data: mrcjax.Dataset, compiling: Clock) -> Ours:
    """The second of two whole sweeps, folder and statistics included. The first one compiles."""
    loading, first, second, before = Clock(), Clock(), Clock(), compiling.seconds
    with loading.running():
        model = mrcjax.load_model(name, precision=precision)
    for clock in (first, second):
        compiled = compiling.seconds
        with tempfile.TemporaryDirectory() as out:
            with clock.running():
                done = mrcjax.run_sweep(model, data, "grid", out=out, prompt=standard.DEFAULT)
            answers = done.answers().set_index(_PAIR)
    preparing = (
        f"{loading.seconds:.1f} s of loading, and a first sweep of {first.seconds:.1f} s with "
        f"{compiled - before:.1f} s of compiling"
    )
    if (late := compiling.seconds - compiled) > 0.1:
        preparing += f". The timed sweep compiled again, and includes those {late:.1f} s"
    return Ours(answers, second.seconds, preparing)


def agreement(theirs: pd.DataFrame, ours: pd.DataFrame) -> str:
    ours = ours.loc[theirs.index]
    same, gaps = ours.answer == theirs.answer, np.abs(ours.gold_logprob - theirs.gold_logprob)
    return (
        f"{same.sum()} of {len(same)} answers agree, "
        f"and gold log-probabilities within {gaps.max(skipna=False):.1e}"
    )


def changed_share(answers: pd.DataFrame) -> float:
    """Of the pairs under a knockout, those whose answer is not the baseline's."""
    table = answers.answer.unstack("id")
    return (table.drop("baseline") != table.loc["baseline"]).to_numpy().mean()


def main() -> None:
    options = parse()
    data = mrcjax.load_data(options.data)
    examples = [each for each in data.sample(None, 0) if each.answers][: options.limit]
    data = with_first_answers(dataclasses.replace(data, examples=tuple(examples)))
    onednn = not options.no_onednn and onednn_is_faster()
    longest, preparing = mrcjax.Decoding().max_answer_length, Clock()
    with preparing.running():
        generate, cached = (kind(options.model, longest, onednn) for kind in (Generate, CachedLoop))
        config = cached.model.config
        grid = list_grid(config.num_hidden_layers, config.num_attention_heads)
        peers = {"generate": Peer(generate, options.sample), "cached loop": Peer(cached, len(grid))}
        prompts = sorted((cached.prompt(standard.DEFAULT, each) for each in examples), key=len)
        for peer in peers.values():
            peer.tune(prompts[(len(prompts) - 1) // 2], grid)

    # Ours run between the peers' two halves, so that a drift in the machine's speed evens out.
    compiling = compile_clock()
    for at, example in enumerate(examples):
        if at == len(examples) // 2:
            ours = {
                each: run_ours(options.model, each, data, compiling) for each in options.precisions
            }
        for peer in peers.values():
            peer.run(example, grid, (at + 0.5) / len(examples))

    pairs = len(grid) * len(examples)
    print(f"{options.model}, grid, on {machine()}")
    print(f"{len(grid)} conditions × prompts of {[len(each) for each in prompts]} tokens")
    changed = changed_share(peers["cached loop"].answers())
    print(f"{changed:.1%} of the knockouts' answers differ from the baseline's")
    for precision, run in ours.items():
        print(f"mrcjax, {precision}: {run.seconds:.3g} s, {pairs / run.seconds:.3g} pairs/s")
        print(f"  not counted: {run.preparing}")
    print(f"PyTorch runs in float32, with {'oneDNN' if onednn else 'its default'} products")
    print(f"  not counted: {preparing.seconds:.1f} s of loading and of choosing batch sizes")
    for kind, peer in peers.items():
        rate = len(peer.rows) / peer.clock.seconds
        print(f"{kind} (batch {peer.batch}): {pairs / rate:.4g} s, {rate:.3g} pairs/s")
        if len(peer.rows) < pairs:
            print(f"  scaled from {peer.count} evenly spread conditions of each question")
        for precision, run in ours.items():
            agreed = agreement(peer.answers(), run.answers)
            print(f"  {pairs / rate / run.seconds:.2f}× ours in {precision}; {agreed}")


if __name__ == "__main__":
    main()
