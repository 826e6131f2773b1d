"""Times the patching of each head beside TransformerLens, on pairs of equal length.

python -m benchmarks.patching --data ioi.jsonl --prompt "{passage} {question}" --limit 16
python -m benchmarks.patching --data DEV --model HuggingFaceTB/SmolLM2-135M-Instruct \
    --counterfactual question --limit 4 --sample 10
"""

import argparse
import collections
import contextlib
import dataclasses
import functools
import tempfile
from collections.abc import Sequence

import numpy as np
import torch
from transformer_lens import TransformerBridge

import mrcjax
from benchmarks.inputs import with_first_answers
from benchmarks.measuring import Clock, machine, seconds
from benchmarks.torch_products import all_products_on_onednn
from mrcjax.engine.task import Task

Head = tuple[int, int]
_SEARCHED = 400


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--data", required=True)
    parser.add_argument("--prompt")
    parser.add_argument("--counterfactual")
    parser.add_argument("--limit", type=int, default=16, help="questions")
    parser.add_argument("--sample", type=int, default=36, help="heads that the peer patches")
    return parser.parse_args()


@dataclasses.dataclass(frozen=True)
class Lens:
    """A whole pass for each head. It generates nothing, and weighs no rival."""

    model: TransformerBridge

    @torch.inference_mode()
    def sweep(
        self, windows: Sequence[mrcjax.Window], heads: Sequence[Head], batch: int
    ) -> np.ndarray:
        """Takes windows of one length, and gives `[head, window]` log-probabilities."""
        length, answers = windows[0].prompt_length, np.stack([e.continuations[0] for e in windows])
        own = np.hstack([np.stack([each.ids[:length] for each in windows]), answers[:, :-1]])
        ids, other = torch.tensor(own).long(), np.stack([e.source.ids[:length] for e in windows])
        _, sources = self.model.run_with_cache(
            torch.tensor(other).long(), names_filter=lambda name: name.endswith("hook_z")
        )
        found = np.zeros((len(heads), len(windows)))
        for layer in sorted({layer for layer, _ in heads}):
            name = f"blocks.{layer}.attn.hook_z"
            rows = [
                (at, head, w)
                for at, (own_layer, head) in enumerate(heads)
                if own_layer == layer
                for w in range(len(windows))
            ]
            for first in range(0, len(rows), batch):
                places, chosen, window = np.array(rows[first : first + batch]).T
                patches = sources[name][window, :, chosen]
                hook = functools.partial(_patch, heads=chosen, patches=patches)
                logits = self.model.run_with_hooks(ids[window], [(name, hook)])
                logprobs = logits[:, length - 1 :].log_softmax(-1).numpy()
                found[places, window] = np.take_along_axis(
                    logprobs, answers[window, :, None], 2
                ).sum((1, 2))
        return found


def _patch(z: torch.Tensor, hook: object, heads: np.ndarray, patches: torch.Tensor) -> torch.Tensor:
    z[np.arange(len(z)), : patches.shape[1], heads] = patches
    return z


def equal_pairs(task: Task, count: int) -> list[mrcjax.Window]:
    """Gives pairs of equal length. If enough share one length, the peer can batch them."""
    windows = (task.paired(own)[0] for own in task.windows(task.data.sample(_SEARCHED, 0)))
    equal = [e for e in windows if e.source and e.source.prompt_length == e.prompt_length]
    alike = max(by_length(equal), key=len)
    return (alike if len(alike) >= count else equal)[:count]


def by_length(windows: Sequence[mrcjax.Window]) -> list[list[mrcjax.Window]]:
    groups = collections.defaultdict(list)
    for each in windows:
        groups[each.prompt_length, len(each.continuations[0])].append(each)
    return list(groups.values())


def main() -> None:
    options = parse()
    model, data = (
        mrcjax.load_model(options.model),
        with_first_answers(mrcjax.load_data(options.data)),
    )
    settings = mrcjax.Windowing(), mrcjax.Decoding(), 0, options.prompt
    task = Task.of(model, data, *settings, counterfactual=options.counterfactual)
    groups = by_length(equal_pairs(task, options.limit))
    examples = tuple(each.example for group in groups for each in group)
    data = dataclasses.replace(data, examples=examples)
    every = list(np.ndindex(model.anatomy.layers, model.anatomy.heads))
    # Whole layers, evenly spread, so that the peer can batch their heads.
    count = max(options.sample // model.anatomy.heads, 1)
    layers = [int((at + 0.5) * model.anatomy.layers / count) for at in range(count)]
    heads = [each for each in every if each[0] in layers]

    def ours() -> tuple[float, np.ndarray]:
        """Times a whole sweep, with its folder, statistics and report."""
        with tempfile.TemporaryDirectory() as out, (clock := Clock()).running():
            done = mrcjax.run_sweep(
                model, data, "each_head", op="patch", prompt=options.prompt, out=out
            )
            table = done.answers().pivot(index="condition", columns="id", values="gold_logprob")
        names = [f"head layer {layer} head {head} patch" for layer, head in heads]
        return clock.seconds, table.loc[names, [each.id for each in examples]].to_numpy()

    ours()
    before, wanted = ours()
    bridge = TransformerBridge.boot_transformers(options.model, device="cpu", dtype=torch.float32)
    lens = Lens(bridge)
    peers = {"TransformerLens": contextlib.nullcontext, "on oneDNN": all_products_on_onednn}
    lines, trial = [], heads[: model.anatomy.heads]
    sizes = (16, 64, 192) if len(groups[0]) > 1 else (1, 3, 9)
    for name, products in peers.items():
        with products():
            lens.sweep(groups[0], trial[:1], 1 if len(groups[0]) == 1 else 16)
            batch = min(sizes, key=lambda e: seconds(lambda: lens.sweep(groups[0], trial, e)))
            once = seconds(lambda: [lens.sweep(group, [], batch) for group in groups])  # noqa: B023
            with (clock := Clock()).running():
                found = np.hstack([lens.sweep(group, heads, batch) for group in groups])
        whole = once + (clock.seconds - once) * len(every) / len(heads)
        lines.append((f"{name} (batch {batch})", whole, abs(found - wanted).max()))
    own = (before + ours()[0]) / 2
    lengths = [each.prompt_length for group in groups for each in group]
    print(f"{options.model}, {len(every)} heads × prompts of {lengths} tokens, on {machine()}")
    print(f"mrcjax: {own:.3g} s, the mean of one sweep before the peers and one after")
    print(f"The peers' times are scaled from layers {layers}.")
    for name, whole, gap in lines:
        print(f"{name}: {whole:.4g} s, {whole / own:.2f}× ours; the values agree within {gap:.1e}")


if __name__ == "__main__":
    main()
