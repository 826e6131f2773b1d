"""Removes the least useful heads, round by round, until F1 would fall too far.

Every measurement is an ordinary sweep in a folder of its own, so a stopped job goes on.
"""

import dataclasses
import functools
import logging
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from etils import epath

from mrcjax import devices
from mrcjax.data.examples import Dataset
from mrcjax.data.load import load_data
from mrcjax.engine.task import Task
from mrcjax.errors import InputError
from mrcjax.files import PathLike, write_json, write_whole
from mrcjax.identity import digest, flatten
from mrcjax.jobs.assumptions import once_per_dataset, state_assumptions
from mrcjax.jobs.folders import claim_folder, job_folder
from mrcjax.jobs.sweeping import Sweep, run_sweep
from mrcjax.models.loading import ModelSource, as_model
from mrcjax.models.model import Model, save_model
from mrcjax.outputs import PRUNING
from mrcjax.pages.curves import save_curve
from mrcjax.progress import Progress, silent
from mrcjax.prompts.pairs import Windowing
from mrcjax.settings import Decoding, Effort, Pruning
from mrcjax.values import Positive, Seed, checks_arguments
from mrcjax.zones.conditions import Condition, Part
from mrcjax.zones.operations import HIDE
from mrcjax.zones.zones import ZONES

_log = logging.getLogger(__name__)
Head = tuple[int, int]


@dataclasses.dataclass(frozen=True, eq=False)
class Pruned:
    model: Model
    #: Each as (layer, head), in the order of removal.
    heads: list[Head]
    #: On the held-out passages, after each round: F1 with its change, and F1 in random order.
    curve: pd.DataFrame
    folder: epath.Path


@checks_arguments
@once_per_dataset()
def prune_heads(
    model: ModelSource,
    data: Any,
    *,
    out: PathLike | None = None,
    limit: Positive[int] | None = None,
    seed: Seed = 0,
    pruning: Pruning = Pruning(),
    prompt: PathLike | None = None,
    windows: Windowing = Windowing(),
    decoding: Decoding = Decoding(),
    effort: Effort = Effort(),
    progress: Progress = silent,
) -> Pruned:
    """Switches idle heads off, and saves the result to `OUT/model`.

    >>> prune_heads(model, data, pruning=Pruning(max_drop=0.5)).curve
    """
    whole, dataset = as_model(model), load_data(data)
    if "head" not in whole.anatomy.zones:
        raise InputError("This model has one attention and no heads, so there is nothing to prune.")
    task = Task.of(whole, dataset, windows, decoding, seed, prompt)
    whole, dataset = task.model, task.data
    decoding = dataclasses.replace(decoding, no_answer=task.decoding.no_answer)
    guiding, held_out = _split(dataset, limit, seed, pruning.held_out)
    identity = flatten(
        model=whole.fingerprint,
        trained_mask=whole.network.trained_mask.to_json(),
        data=[guiding.fingerprint, held_out.fingerprint],
        precision=whole.network.precision,
        **whole.prompt_identity,
        prune=pruning,
        windows=windows,
        decoding=decoding,
    )
    folder = job_folder(out, [whole.name, dataset.name, "prune"], identity)
    claim_folder(folder, PRUNING, identity, model=whole.name, data=dataset.name)
    state_assumptions(task, dataset.sample(limit, seed))

    sweep = functools.partial(
        run_sweep, windows=windows, decoding=decoding, effort=effort, progress=progress
    )
    rounds = _choose(whole, guiding, pruning, sweep, folder / "rounds")
    curve = _curve(
        whole, held_out, rounds, pruning, seed, functools.partial(sweep, out=folder / "held-out")
    )
    return _save(whole, rounds[-1], curve, folder)


def _split(data: Dataset, limit: int | None, seed: int, share: float) -> tuple[Dataset, Dataset]:
    """By passage, since questions on one passage are not independent."""
    examples = data.sample(limit, seed)
    passages = sorted({each.passage_id for each in examples}, key=lambda id: digest([seed, id]))
    if len(passages) < 2:
        raise InputError("Pruning needs two passages or more: some to choose on, some to test on.")
    held = set(passages[: min(math.ceil(share * len(passages)), len(passages) - 1)])
    guiding = tuple(each for each in examples if each.passage_id not in held)
    held_out = tuple(each for each in examples if each.passage_id in held)
    return dataclasses.replace(data, examples=guiding), dataclasses.replace(data, examples=held_out)


def _hiding(name: str, heads: Iterable[Head]) -> Condition:
    by_layer: dict[int, list[int]] = {}
    for layer, head in sorted(heads):
        by_layer.setdefault(layer, []).append(head)
    return Condition(name, tuple(Part(ZONES["head"], (n,), tuple(h)) for n, h in by_layer.items()))


def _without(model: Model, heads: Sequence[Head]) -> Model:
    return model.adding_mask(_hiding(f"{len(heads)} pruned heads", heads)) if heads else model


def _remaining(model: Model) -> list[Head]:
    """The heads that the model's own mask has not switched off."""
    on = np.ones((model.anatomy.layers, model.anatomy.heads), bool)
    for part in model.network.trained_mask.parts:
        if part.zone.name == "head" and part.operation == HIDE:
            on &= ~part.places(*on.shape)
    return [(layer, head) for layer, head in np.argwhere(on).tolist()]


def _choose(
    model: Model, data: Dataset, pruning: Pruning, sweep: Callable[..., Sweep], folder: epath.Path
) -> list[list[Head]]:
    """All that is removed after each round, beginning with nothing."""
    rounds: list[list[Head]] = [[]]
    most = math.ceil(pruning.round_share * model.anatomy.layers * model.anatomy.heads)
    while left := _remaining(current := _without(model, rounds[-1])):
        here = folder / str(len(rounds))
        each = [_hiding(f"layer {layer} head {head}", [(layer, head)]) for layer, head in left]
        probed = sweep(
            current, data, each, limit=pruning.probes, seed=len(rounds), out=here / "heads"
        )
        use = _usefulness(probed.answers())
        ranked = [left[at] for at in np.argsort([use[c.name] for c in each], kind="stable")]
        trials = {
            f"{len(rounds[-1]) + size} heads": rounds[-1] + ranked[:size]
            for size in sorted({min(math.ceil(most / 2**n), len(left)) for n in range(3)} | {1})
        }
        conditions = [_hiding(name, heads) for name, heads in trials.items()]
        changes = sweep(model, data, conditions, out=here / "trials").results.set_index("condition")
        passed = [name for name in trials if changes.f1_delta[name] >= -pruning.max_drop]
        if not passed:
            break
        rounds.append(trials[passed[-1]])
        _log.info("Without %s, F1 changes by %+.2f.", passed[-1], changes.f1_delta[passed[-1]])
    return rounds


def _usefulness(answers: pd.DataFrame) -> pd.Series:
    """How far hiding a head moves the gold answer's log-probability, either way.

    F1 moves in steps too coarse for one head, and a signed mean would rank by noise.
    """
    measure = "gold_logprob" if answers.gold_logprob.notna().any() else "score"
    table = answers.pivot(index="id", columns="condition", values=measure)
    return table.sub(table["baseline"], axis=0).abs().mean()


def _curve(
    model: Model,
    data: Dataset,
    rounds: Sequence[Sequence[Head]],
    pruning: Pruning,
    seed: int,
    sweep: Callable[..., Sweep],
) -> pd.DataFrame:
    rng, heads = np.random.RandomState(seed), _remaining(model)
    orders = {"chosen": rounds[-1]}
    for number in range(pruning.random_orders):
        orders[f"random order {number}"] = [heads[at] for at in rng.permutation(len(heads))]
    counts = [len(removed) for removed in rounds]
    names = {
        order: [f"{n} heads, {order}" if n else "baseline" for n in counts] for order in orders
    }
    conditions = [
        _hiding(name, orders[order][:count])
        for order in orders
        for count, name in zip(counts[1:], names[order][1:], strict=True)
    ]
    results = sweep(model, data, conditions).results.set_index("condition")
    columns = ["n", "em", "f1", "f1_delta", "f1_delta_low", "f1_delta_high"]
    curve = results.loc[names.pop("chosen"), columns].reset_index(drop=True)
    curve.insert(0, "heads_removed", counts)
    return curve.assign(f1_random=np.mean([results.f1[each] for each in names.values()], axis=0))


def _save(whole: Model, heads: list[Head], curve: pd.DataFrame, folder: epath.Path) -> Pruned:
    masked = _without(whole, heads)
    network = masked.network.without_heads(heads)
    model = dataclasses.replace(masked, name=str(folder / "model"), network=network)
    if heads and network is masked.network:
        _log.warning("Its layers share weights, so only mrcjax, not PyTorch, sees the heads gone.")
    if devices.is_first_host():
        save_model(model, folder / "model")
        write_json(folder / "heads.json", [{"layer": at, "head": head} for at, head in heads])
        write_whole(folder / "curve.csv", curve.to_csv(index=False))
        series = {"least useful first": curve.f1, "in random order": curve.f1_random}
        axes = "heads removed", "held-out F1"
        save_curve(folder / "curve.png", curve.heads_removed, series, *axes)
    devices.wait_for_hosts("saved")
    return Pruned(model, heads, curve, folder)
