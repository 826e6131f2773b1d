"""A model and data → the model without the heads, or the cells, that it can do without."""

import contextlib
import dataclasses
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from etils import epath

from mrcjax import devices
from mrcjax.data.examples import Dataset
from mrcjax.data.load import load_data
from mrcjax.engine.task import Task
from mrcjax.errors import InputError
from mrcjax.files import PathLike, find_paths, write_json, write_whole
from mrcjax.identity import digest, flatten
from mrcjax.jobs.assumptions import state_assumptions
from mrcjax.jobs.folders import claim_folder, holds_job, job_folder, record_job
from mrcjax.models.loading import ModelSource, as_model
from mrcjax.models.model import Model, save_model
from mrcjax.outputs import PRUNING
from mrcjax.pages.cell_map import save_cell_map
from mrcjax.pages.curves import save_curve
from mrcjax.progress import Progress, silent
from mrcjax.prompts.pairs import Windowing
from mrcjax.pruning.cells import WHOLE_HEADS, Cell, checked_zones, hiding, noun, remaining, without
from mrcjax.pruning.measuring import Measurer
from mrcjax.pruning.rounds import Rounds
from mrcjax.pruning.search import choose, held_out_curve
from mrcjax.settings import Decoding, Effort, Pruning
from mrcjax.values import Positive, Seed, checks_arguments
from mrcjax.zones.conditions import Head

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class Pruned:
    model: Model
    #: The whole heads that went, each as (layer, head), in the order of removal.
    heads: list[Head]
    #: On the held-out passages, after each round: F1 with its change, and F1 in random order.
    curve: pd.DataFrame
    folder: epath.Path
    #: All that went, each as (layer, head, zone), in the order of removal.
    cells: list[Cell] = dataclasses.field(default_factory=list)
    zones: tuple[str, ...] = WHOLE_HEADS


@checks_arguments
def prune_heads(
    model: ModelSource,
    data: Any,
    *,
    zones: Sequence[str] | str | None = None,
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
    """Switches idle heads off, or only idle `zones` in them, and saves the result to `OUT/model`.

    >>> prune_heads(model, data, zones="q2,q2p,p2q,p2", pruning=Pruning(max_drop=0.5)).curve
    """
    task = Task.of(as_model(model), load_data(data), windows, decoding, seed, prompt)
    whole, dataset, names = task.model, task.data, checked_zones(zones, task.model)
    guiding, held_out = _split(dataset, limit, seed, pruning.held_out)
    identity = flatten(
        model=whole.fingerprint,
        trained_mask=whole.network.trained_mask.to_json(),
        data=[guiding.fingerprint, held_out.fingerprint],
        precision=whole.network.precision,
        **whole.prompt_identity,
        prune=pruning,
        windows=windows,
        decoding=dataclasses.replace(decoding, no_answer=task.decoding.no_answer),
        **({} if names == WHOLE_HEADS else {"zones": names}),
    )
    folder = job_folder(out, [whole.name, dataset.name, "prune"], identity)
    claim_folder(folder, PRUNING, identity, model=whole.name, data=dataset.name)
    state_assumptions(task, dataset.sample(limit, seed))

    known = Rounds(folder, () if out else _namesakes(folder, identity))
    measurer = Measurer(task, known, effort, progress)
    rounds = choose(measurer, guiding, names, pruning)
    curve = held_out_curve(measurer, held_out, names, rounds, pruning)
    known.save()
    pruned = _save(whole, names, rounds[-1], curve, folder)
    record_job(folder, PRUNING, identity, model=whole.name, data=dataset.name)
    return pruned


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


def _namesakes(folder: epath.Path, identity: Mapping[str, Any]) -> Iterator[epath.Path]:
    """Without `out`, each `max_drop` has a folder of its own. These are the others'."""
    stem = folder.name.rpartition("-")[0]
    for other in find_paths(folder.parent, "*"):
        is_namesake = other.name != folder.name and other.name.startswith(stem)
        with contextlib.suppress(InputError):
            if is_namesake and holds_job(other, PRUNING, identity):
                yield other


def _save(
    whole: Model, zones: tuple[str, ...], cells: list[Cell], curve: pd.DataFrame, folder: epath.Path
) -> Pruned:
    masked, heads = without(whole, cells), [each[:2] for each in cells if each.zone == "head"]
    network = masked.network.without_heads(heads)
    model = dataclasses.replace(masked, name=str(folder / "model"), network=network)
    if heads and network is masked.network:
        _log.warning("Its layers share weights, so only mrcjax, not PyTorch, sees the heads gone.")
    pruned = Pruned(model, heads, curve, folder, cells, zones)
    if devices.is_first_host():
        save_model(model, folder / "model")
        _write_results(pruned)
    devices.wait_for_hosts("saved")
    return pruned


def _write_results(pruned: Pruned) -> None:
    folder, curve, anatomy = pruned.folder, pruned.curve, pruned.model.anatomy
    what = noun(pruned.zones)
    keys = Cell._fields[: 2 if what == "heads" else 3]
    write_json(folder / f"{what}.json", [dict(zip(keys, e, strict=False)) for e in pruned.cells])
    removal = hiding(f"{len(pruned.cells)} pruned {what}", pruned.cells, anatomy)
    write_json(folder / "pruned-conditions.json", [removal.to_json()] * bool(pruned.cells))
    write_whole(folder / "curve.csv", curve.to_csv(index=False))
    series = {"least useful first": curve.f1, "in random order": curve.f1_random}
    axes = f"{what} removed", "held-out F1"
    save_curve(folder / "curve.png", curve[f"{what}_removed"], series, *axes)
    remains = {zone: np.zeros((anatomy.layers, anatomy.heads), bool) for zone in pruned.zones}
    for layer, head, zone in remaining(pruned.model, pruned.zones):
        remains[zone][layer, head] = True
    save_cell_map(folder / "map.png", remains)
