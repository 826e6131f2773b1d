"""A pretrained model and examples → a fine-tuned model in a folder."""

import dataclasses
import logging
import math
from typing import Any

import jax
from etils import epath

from mrcjax import devices
from mrcjax.data.examples import Dataset
from mrcjax.data.load import load_data
from mrcjax.engine.evaluation import score_baseline
from mrcjax.engine.pool import Task
from mrcjax.files import PathLike
from mrcjax.identity import flatten
from mrcjax.jobs.folders import claim_folder, holds_job, job_folder
from mrcjax.models.loading import describe_start, load_model, load_weights
from mrcjax.models.model import Model, save_model
from mrcjax.models.network import Network
from mrcjax.pages.curves import save_loss_curve
from mrcjax.pages.wording import counted
from mrcjax.progress import Progress, silent
from mrcjax.prompts.windows import Windowing
from mrcjax.settings import BiDAF, Decoding, Effort, Loop, Recipe, check_sample
from mrcjax.training.batches import Batches
from mrcjax.training.history import read_history
from mrcjax.training.loop import Assess, Training, train
from mrcjax.training.step import Trainer

_log = logging.getLogger(__name__)
FORMAT = 1


def fine_tune(
    model: PathLike,
    data: Any,
    *,
    out: PathLike | None = None,
    eval_data: Any = None,
    limit: int | None = None,
    seed: int = 0,
    precision: str | None = None,
    recipe: Recipe = Recipe(),
    loop: Loop = Loop(),
    windows: Windowing = Windowing(),
    decoding: Decoding = Decoding(),
    bidaf: BiDAF = BiDAF(),
    progress: Progress = silent,
) -> Model:
    """Trains a pretrained encoder, or a new `"bidaf"`, and saves the result to `OUT/model`.

    The same call on the same folder goes on from its last checkpoint.

    >>> model = fine_tune("google-bert/bert-base-cased", "train.json", recipe=Recipe(mask="q2p"))
    """
    check_sample(limit, seed)
    dataset = load_data(data)
    dev = None if eval_data is None else load_data(eval_data)
    examples = dataset.sample(limit, seed)
    start = describe_start(model, examples, seed, precision, bidaf).adding_mask(recipe.mask)
    windows = windows.within(start.max_length)
    start = load_weights(start, new_head_seed=seed)
    identity = _identity(start, dataset, len(examples), seed, windows, recipe)
    folder = job_folder(out, [start.name, dataset.name, "train"], identity)
    record = folder / "train.json"
    if holds_job(record, FORMAT, identity) and (folder / "model/config.json").exists():
        _log.info("%s is already trained.", folder / "model")
        return load_model(folder / "model", precision=precision)

    batches = Batches(examples, start.tokenizer, windows, recipe.batch_size, seed)
    steps = recipe.steps or math.ceil(recipe.epochs * batches.per_epoch)
    shardings = devices.Shardings(devices.make_mesh(), loop.shard_weights)
    training = Training(
        Trainer(start.network, recipe, loop, steps, shardings, devices.device_memory()),
        batches,
        devices.length_buckets(jax.default_backend(), windows.tokens),
        None if dev is None else _assessor(Task.of(start, dev, windows, decoding), loop, progress),
    )
    names = {"model": start.name, "data": dataset.name, "steps": steps}
    claim_folder(record, FORMAT, identity, **names)
    sizes = counted(steps, "step"), counted(recipe.batch_size, "window")
    _log.info("Training for %s of %s, in %s.", *sizes, folder)
    return _save(start, train(training, folder, progress), folder, loop)


def _identity(
    start: Model, data: Dataset, examples: int, seed: int, windows: Windowing, recipe: Recipe
) -> dict[str, Any]:
    """All that decides the weights."""
    return flatten(
        model=start.fingerprint,
        data=data.fingerprint,
        examples=examples,
        seed=seed,
        precision=start.network.precision,
        windows=windows,
        train=dataclasses.replace(recipe, mask=start.network.trained_mask.to_json()),
    )


def _assessor(task: Task, loop: Loop, progress: Progress) -> Assess:
    def assess(network: Network, final: bool) -> dict[str, float]:
        current = dataclasses.replace(task, model=dataclasses.replace(task.model, network=network))
        examples = task.data.sample(None if final else loop.eval_limit, seed=0)
        return score_baseline(current, examples, Effort(), progress)

    return assess


def _save(start: Model, network: Network, folder: epath.Path, loop: Loop) -> Model:
    name = str(folder / "model")
    trained = dataclasses.replace(start, name=name, network=network, is_fine_tuned=True)
    if devices.is_first_host():
        save_loss_curve(folder / "loss.png", read_history(folder))
        save_model(trained, folder / "model")
        if not loop.keep_checkpoints:
            (folder / "checkpoints").rmtree(missing_ok=True)
    devices.wait_for_hosts("saved")
    if network.trained_mask.parts:
        _log.warning(
            "mrcjax keeps %r hidden whenever it loads this model. PyTorch will not know of it.",
            network.trained_mask.name,
        )
    return trained
