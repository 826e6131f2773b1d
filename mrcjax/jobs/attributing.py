"""A model and questions → the sentences or documents on which each answer rests."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from etils import epath

from mrcjax.analysis.evidence import Evidence
from mrcjax.attribution.measuring import Measurer, unit_conditions
from mrcjax.attribution.replies import mention_replies, with_replies
from mrcjax.data.examples import Dataset, Example
from mrcjax.data.load import load_data
from mrcjax.data.one_question import one_question
from mrcjax.data.units import Unit, units_of
from mrcjax.engine.costs import pass_flops
from mrcjax.engine.pool import DevicePool
from mrcjax.engine.task import Task
from mrcjax.errors import InputError
from mrcjax.files.outputs import ATTRIBUTION
from mrcjax.files.paths import PathLike
from mrcjax.filling.shares import own_share, work_through
from mrcjax.jobs.folders import claim_folder, job_folder
from mrcjax.models.loading import ModelSource, as_model
from mrcjax.pages.attribution.attribution import Attribution
from mrcjax.prompts.given import PromptSource
from mrcjax.prompts.windows import Role
from mrcjax.runtime import devices
from mrcjax.runtime.progress import Meter, Progress, silent
from mrcjax.settings.identity import digest
from mrcjax.settings.sections import Attributing, Decoding, Effort, UnsetCount, Windowing
from mrcjax.settings.values import Positive, Seed, checks_arguments
from mrcjax.store import attributions
from mrcjax.store.attributions import Attributed
from mrcjax.store.metrics import Target

_log = logging.getLogger(__name__)
#: Unless the user says otherwise, a written answer may have so many tokens: a few sentences.
_LONGEST_ANSWER = 128
#: A question costs about so many forward passes, if its passage is read only once.
_PASSES = 5


@checks_arguments
def attribute(
    model: ModelSource,
    data: Any,
    passage: str | Sequence[str] | None = None,
    *,
    answer: str | None = None,
    unit: Unit = Attributing.unit,
    candidates: Positive[int] = Attributing.candidates,
    target: Target | None = None,
    reply: str | None = Attributing.reply,
    limit: Positive[int] | None = None,
    seed: Seed = 0,
    out: PathLike | None = None,
    prompt: PromptSource | None = None,
    system: str | None = None,
    windows: Windowing = Windowing(),
    decoding: Decoding = Decoding(),
    effort: Effort = Effort(),
    progress: Progress = silent,
) -> Attribution:
    """Finds the `unit`, a sentence or a document, on which each answer rests.

    `data` is as for `run_sweep`. With a `passage` or a list of documents, it is one question
    instead, which may have a gold `answer`, and which gets a folder only if `out` names one.
    Each unit is hidden, and the best `candidates` are then deleted. The `target` is by default
    the model's `"own"` answer. `reply` names a field with the answers that a system logged, to
    follow those.

    >>> attribute(model, "Who sang?", "An owl slept. A lark sang.").evidence
    ['A lark sang.']
    """
    dataset = _dataset(data, passage, answer)
    loaded = as_model(model)
    if loaded.anatomy.causal and isinstance(decoding.max_answer_length, UnsetCount):
        decoding = dataclasses.replace(decoding, max_answer_length=_LONGEST_ANSWER)
    if reply is None:
        mention_replies(dataset)
        followed, target = dataset, target or "own"
    elif target is None:
        (followed, dataset), target = with_replies(dataset, reply), "gold"
    else:
        raise InputError("Give --reply or --target, not both: each says which answer is followed.")
    task = Task.of(loaded, followed, windows, decoding, seed, prompt, system=system, target=target)
    if Role.PASSAGE not in task.anatomy.roles:
        raise InputError("This prompt has no {passage}, so there is nothing to attribute to.")
    examples = task.data.sample(limit, seed)
    most = max(len(units_of(each, unit, task.data.language)) for each in examples)
    if unit == "document" and most < 2:
        raise InputError(
            f"No passage of {dataset.name} has several documents. Give them as a list, or with "
            "blank lines between them; or use --unit sentence."
        )
    notes = [*task.data.notices, *(caveats := task.caveats(examples))]
    for caveat in caveats:
        _log.warning("%s", caveat)
    folder = None
    if out is not None or passage is None:
        identity = _identity(task, unit, candidates, reply)
        folder = job_folder(out, [loaded.name, dataset.name, "attribute"], [identity, limit])
        claim_folder(folder, ATTRIBUTION, identity)
        _log.info("Attributing %d answers to their %ss, in %s.", len(examples), unit, folder)
    with DevicePool(task, unit_conditions(task, most), effort) as pool:
        measurer = Measurer(pool, unit, candidates, follows_replies=reply is not None)
        if folder is None:
            found = measurer.measure(examples, Meter("Attributing", 1, progress).part(1))
        else:
            found = _filled(folder, measurer, examples, effort, progress)
    given = {each.id: each for each in dataset.examples}
    evidence = Evidence([given[e.id] for e in examples], found, unit, dataset.language, task.scorer)
    kind: Any = "reply" if reply else target
    attribution = Attribution(
        loaded.name, dataset.name, kind, evidence, decoding.max_answer_length, notes, folder
    )
    if folder and devices.is_first_host():
        attribution.write_files(folder)
    devices.wait_for_hosts("attributed")
    return attribution


def _dataset(data: Any, passage: str | Sequence[str] | None, answer: str | None) -> Dataset:
    if passage is None:
        if answer is not None:
            raise InputError("An answer goes with one question and its passage. Data has its own.")
        return load_data(data)
    if not isinstance(data, str):
        raise InputError("With a passage, give one question as text. Data has its own passages.")
    if isinstance(passage, str):
        return one_question(data, passage, answer)
    record = {"id": "question", "question": data, "documents": list(passage)}
    loaded = load_data([record | ({} if answer is None else {"answer": answer})])
    return dataclasses.replace(loaded, name="The question")


def _identity(task: Task, unit: Unit, candidates: int, reply: str | None) -> dict[str, Any]:
    units = sorted(
        (each.id, units_of(each, unit, task.data.language)) for each in task.data.examples
    )
    own = {"unit": unit, "units": digest(units), "candidates": candidates, "reply": reply}
    return task.identity | own


def _filled(
    folder: epath.Path,
    measurer: Measurer,
    examples: Sequence[Example],
    effort: Effort,
    progress: Progress,
) -> list[Attributed]:
    """Does this host's share of what the folder lacks, and gives all that was asked for."""
    done = attributions.read_pieces(folder)
    pending = [each for each in examples if each.id not in done]
    # No host may write before all have seen the same pending questions.
    devices.wait_for_hosts("listed")
    if pending:
        if finished := len(examples) - len(pending):
            _log.info("%d of %d questions are already done.", finished, len(examples))
        seconds = _PASSES * pass_flops(measurer.pool.task, pending) / devices.host_speed()
        longest = min(effort.piece_seconds, seconds.sum() / jax.process_count())
        numbers = (seconds.cumsum() - seconds / 2) // longest
        pieces = {str(each): np.flatnonzero(numbers == each) for each in np.unique(numbers)}

        def work(name: str, advance: Callable[[float], None]) -> None:
            own = [pending[at] for at in pieces[name]]
            attributions.write_piece(folder, measurer.measure(own, advance))

        own = own_share({name: seconds[places].sum() for name, places in pieces.items()})
        work_through(own, work, Meter("Attributing", sum(own.values()), progress))
    devices.wait_for_hosts("filled")
    done = attributions.read_pieces(folder)
    return [done[each.id] for each in examples]
