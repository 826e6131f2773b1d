"""ModernBERT on one long window: its states beside PyTorch's, and a sweep's time and memory.

python -m benchmarks.long_window --tokens 2000

Rounding builds up over the layers, so both float32 runs are set against PyTorch in float64. A local
layer still scores the whole map, so its cost grows with the square of the length.
"""

import argparse
import tempfile

import jax
import numpy as np

import mrcjax
from benchmarks.inputs import questions
from benchmarks.measuring import in_new_process, machine, seconds
from mrcjax.models.loading import describe_model, load_weights

_NAME = "answerdotai/ModernBERT-base"


def _inputs(tokens: int) -> tuple[mrcjax.Model, mrcjax.Dataset, mrcjax.Windowing]:
    """The pretrained encoder, with a new head."""
    model = load_weights(describe_model(_NAME), new_head_seed=0)
    return model, questions(model.tokenizer, [tokens]), mrcjax.Windowing(length=tokens)


def compare_states(tokens: int) -> str:
    import torch
    import transformers

    model, data, windowing = _inputs(tokens)
    (window,) = model.windows(data.examples[0], windowing)
    stack = model.network.stack()
    x, step = (
        stack.embed(window.ids, window.roles, None),
        jax.jit(lambda b, x: b(x, window.roles, [])[0]),
    )
    for block in stack.blocks:
        x = step(block, x)
    theirs = transformers.AutoModel.from_pretrained(_NAME)
    ids = torch.tensor(window.ids)[None].long()
    with torch.inference_mode():
        single, double = (
            theirs.to(each)(ids)[0][0].numpy() for each in (torch.float32, torch.float64)
        )
    ours = np.asarray(stack.head.final_norm(x))
    pairs = {
        "ours and PyTorch's": ours - single,
        "ours and PyTorch's in float64": ours - double,
        "PyTorch's and its own in float64": single - double,
    }
    lines = [f"{len(window)} tokens; the last states are {abs(double).mean():.2f} on average"]
    for name, gaps in pairs.items():
        lines.append(f"  {name} differ by {abs(gaps).mean():.1e}, at most {abs(gaps).max():.1e}")
    return "\n".join(lines)


def sweep(tokens: int) -> float:
    model, data, windowing = _inputs(tokens)
    with tempfile.TemporaryDirectory() as out:
        return seconds(lambda: mrcjax.run_sweep(model, data, "zones", windows=windowing, out=out))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=2000)
    tokens = parser.parse_args().tokens
    print(f"{_NAME}, on {machine()}")
    print(in_new_process(compare_states, tokens)[0])
    print(
        "zones: {:.0f} s with compiling, {:.2f} GB at the peak".format(
            *in_new_process(sweep, tokens)
        )
    )


if __name__ == "__main__":
    main()
