"""Weighs our evidence against the best single deletion and against ContextCite, and times both.

python -m benchmarks.attribution --data hotpot-dev.json --out runs/attribution.jsonl

A stopped run goes on from that file. All deletions are measured in PyTorch.
"""

import argparse
import copy
import json
import pathlib
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
import transformers
from sklearn import linear_model, preprocessing

import mrcjax
from benchmarks.measuring import Clock, machine, seconds
from benchmarks.torch_products import move_to_onednn, onednn_is_faster
from mrcjax.attribution.measuring import TOGETHER, Measurer, unit_conditions
from mrcjax.data.units import units_of, without_units
from mrcjax.engine.pool import DevicePool
from mrcjax.engine.task import Task
from mrcjax.prompts.windows import Window

Ranges = Sequence[tuple[int, int]]
#: ContextCite's defaults: so many random contexts, each with half of the units, and its penalty.
_SAMPLES, _KEPT, _PENALTY = 64, 0.5, 0.01


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--data", required=True)
    parser.add_argument("--out", type=pathlib.Path, required=True)
    parser.add_argument("--first", type=int, default=0, help="skips so many of the sample")
    parser.add_argument("--limit", type=int, default=20, help="questions")
    parser.add_argument(
        "--candidates", type=int, default=mrcjax.default_config().attribute.candidates
    )
    parser.add_argument("--no-contextcite", action="store_true")
    parser.add_argument("--no-singles", action="store_true", help="halves the time of this run")
    return parser.parse_args()


class Reference:
    """PyTorch on our prompts. Only the answer's rows go through the output layer."""

    def __init__(self, name: str, task: Task) -> None:
        self.task = task
        self.model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        if onednn_is_faster():
            move_to_onednn(self.model)

    def prompt(self, example: mrcjax.Example, deleted: Ranges) -> np.ndarray:
        return next(self.task.prompt.windows([without_units(example, deleted)]))[0].ids

    @torch.inference_mode()
    def logprob(self, prompt: np.ndarray, answer: np.ndarray, cache: object = None) -> float:
        ids = torch.tensor(np.concatenate([prompt, answer[:-1]]))[None].long()
        found = self.model(
            ids, past_key_values=cache, use_cache=bool(cache), logits_to_keep=len(answer)
        )
        return float(found.logits[0].log_softmax(-1).numpy()[np.arange(len(answer)), answer].sum())

    @torch.inference_mode()
    def deletions(self, window: Window, groups: Sequence[Ranges]) -> np.ndarray:
        """This is not timed, so it shares what it can of the whole prompt's cache."""
        whole, answer = window.ids[: window.prompt_length], window.continuations[0]
        kept = self.model(torch.tensor(whole)[None].long(), logits_to_keep=1).past_key_values
        found = []
        for group in [[], *groups]:
            prompt, cache = self.prompt(window.example, group), copy.deepcopy(kept)
            shared = int((prompt[:-1] == whole[: len(prompt) - 1]).cumprod().sum())
            cache.crop(shared - len(whole))
            found.append(self.logprob(prompt[shared:], answer, cache))
        return found[0] - np.array(found[1:])

    @torch.inference_mode()
    def contextcite(self, window: Window, units: Ranges) -> np.ndarray:
        """Generates the answer, and fits a Lasso to its log-odds in random parts of the context."""
        prompt, answer = window.ids[: window.prompt_length], window.continuations[0]
        ids = torch.tensor(prompt)[None].long()
        self.model.generate(ids, max_new_tokens=len(answer) + 1, do_sample=False)
        kept = np.random.default_rng(0).random((_SAMPLES, len(units))) < _KEPT
        prompts = [
            self.prompt(window.example, [units[at] for at in np.flatnonzero(~e)]) for e in kept
        ]
        logprobs = np.array([self.logprob(each, answer) for each in prompts])
        odds = (logprobs - np.log(-np.expm1(logprobs))) / len(answer)
        scaler = preprocessing.StandardScaler().fit(kept)
        lasso = linear_model.Lasso(_PENALTY, random_state=0).fit(scaler.transform(kept), odds)
        return lasso.coef_ / scaler.scale_


def measure(
    example: mrcjax.Example, ours: Measurer, reference: Reference, options: argparse.Namespace
) -> dict:
    with (clock := Clock()).running():
        (own,) = ours.measure([example], float)
    ((window,),) = ours.pool.windows([example])
    units = list(zip(own.starts, own.ends, strict=True))
    row = {"id": example.id, "tokens": window.prompt_length, "seconds": clock.seconds}
    groups = {"one": own.best[:1], "three": own.best[:TOGETHER]}
    if not options.no_contextcite:
        with (clock := Clock()).running():
            theirs = np.argsort(-reference.contextcite(window, units))
        groups |= {"peer_one": theirs[:1], "peer_three": theirs[:TOGETHER]}
        row["peer_seconds"] = clock.seconds
    each_alone = [] if options.no_singles else [[at] for at in range(len(units))]
    deleted = [[units[at] for at in each] for each in [*groups.values(), *each_alone]]
    found = reference.deletions(window, deleted).tolist()
    row |= dict(zip(groups, found, strict=False))
    if singles := found[len(groups) :]:
        row |= {"best": max(singles), "singles": singles}
    gap = max(abs(row["one"] - own.deletions[own.best[0]]), abs(row["three"] - own.together))
    return row | {"gap": gap, "effects": own.effects}


def summarize(rows: pd.DataFrame) -> None:
    def compared(what: str, own: pd.Series, other: pd.Series) -> None:
        print(
            f"{what}: {own.mean():.3g} against {other.mean():.3g} in the mean, "
            f"{own.sum() / other.sum():.1%}; medians {own.median():.3g} and {other.median():.3g}; "
            f"the median ratio is {(own / other)[other > 0].median():.1%}"
        )

    sizes = f"{rows.tokens.median():.0f} tokens and {rows.effects.map(len).median():.0f} sentences"
    print(f"{len(rows)} questions, of {sizes} in the median, on {machine()}")
    print(f"Our deletions are PyTorch's within {rows.gap.max():.1e}.")
    if "best" in rows:
        compared("Deleting our evidence, against the best single deletion", rows.one, rows.best)
        print(f"  It is the best one for {np.isclose(rows.one, rows.best).sum()} questions.")
    if "peer_three" in rows:
        compared("Deleting our evidence, against ContextCite's first", rows.one, rows.peer_one)
        compared("Deleting our first three, against ContextCite's", rows.three, rows.peer_three)
        compared("Our seconds, against ContextCite's", rows.seconds, rows.peer_seconds)


def main() -> None:
    options = parse()
    model, data = mrcjax.load_model(options.model), mrcjax.load_data(options.data)
    task = Task.of(model, data, mrcjax.Windowing(), mrcjax.Decoding(), target="own")
    examples = task.data.sample(options.first + options.limit, 0)[options.first :]
    most = max(len(units_of(each, "sentence", data.language)) for each in examples)
    reference = Reference(options.model, task)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.touch()
    done = {json.loads(line)["id"] for line in options.out.read_text().splitlines()}
    with DevicePool(task, unit_conditions(task, most), mrcjax.Effort()) as pool:
        ours = Measurer(pool, "sentence", options.candidates, follows_replies=False)
        # Each of a CPU's two streams compiles for the longest passage, and sizes its cache.
        longest = max(examples, key=lambda each: len(each.passage))
        print(
            f"Not counted: {seconds(lambda: ours.measure([longest] * 2, float)):.0f} s to warm up."
        )
        for example in (each for each in examples if each.id not in done):
            row = measure(example, ours, reference, options)
            with options.out.open("a") as file:
                print(json.dumps(row), file=file)
    summarize(pd.read_json(options.out, lines=True))


if __name__ == "__main__":
    main()
