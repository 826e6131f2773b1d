"""A model and one question → its attention, and its answer under each condition."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int, UInt32

from mrcjax.data.one_question import one_question
from mrcjax.engine.means import mean_conditions
from mrcjax.engine.pool import DevicePool
from mrcjax.engine.task import Task
from mrcjax.errors import InputError
from mrcjax.files.paths import PathLike
from mrcjax.jobs.assumptions import check_pairs
from mrcjax.models.loading import ModelSource, as_model
from mrcjax.models.model import Model
from mrcjax.models.network import Network
from mrcjax.pages.explain.explanation import PROBABILITIES, Explanation
from mrcjax.pages.templates import page_path
from mrcjax.prompts.given import PromptSource
from mrcjax.prompts.windows import Role, Window, has_role, round_up
from mrcjax.runtime.padding import pad
from mrcjax.runtime.progress import Meter, Progress, silent
from mrcjax.settings.sections import Decoding, Effort, Windowing
from mrcjax.settings.values import checks_arguments
from mrcjax.store.metrics import GOLD_LOGPROB, LOGIT_DIFFERENCE, Target
from mrcjax.zones.anatomy import Anatomy
from mrcjax.zones.conditions import Condition
from mrcjax.zones.sweeps import list_conditions

_log = logging.getLogger(__name__)
#: Windows are padded to a multiple of this, so that a second question seldom waits to compile.
_LENGTH_STEP = 64


@checks_arguments
def explain(
    model: ModelSource,
    question: str,
    passage: str | None = None,
    *,
    answer: str | int | None = None,
    choices: str | Sequence[str | int] | None = None,
    foil: str | None = None,
    fields: Mapping[str, Any] | None = None,
    counterfactual: Mapping[str, str | None] | None = None,
    reverse: bool = False,
    target: Target | None = None,
    sweep: Any = None,
    out: PathLike | None = None,
    prompt: PromptSource | None = None,
    system: str | None = None,
    windows: Windowing = Windowing(),
    decoding: Decoding = Decoding(),
    effort: Effort = Effort(),
    progress: Progress = silent,
) -> Explanation:
    """Looks inside the model on one question, and writes the page to the file `out`, if given.

    `sweep` is as in `run_sweep`. By default each zone is hidden in all layers, and in each alone.
    `answer`, `choices`, `foil`, `fields` and `counterfactual` are as in a record of the data. With
    a counterfactual, the zones are by default patched from it, and not hidden. With no `answer`,
    the model's own stands in for it, in the role `answer` too.

    >>> explain(model, "Where is the pen?", "The book is on the desk, the pen on the chair.").answer
    'on the chair'
    """
    data = one_question(question, passage, answer, choices, foil, fields, counterfactual)
    path = None if out is None else page_path(out, "explain")
    choice: Any = {"prompt": prompt, "system": system, "target": target, "reverse": reverse}
    task = Task.of(as_model(model), data, windows, decoding, **choice)
    _check_texts(task)
    for note in task.prompt.notes(task.decoding):
        _log.warning("%s", note)
    anatomy, trained = task.anatomy, task.model.network.trained_mask
    if sweep is None:
        op = "patch" if counterfactual else None
        conditions = list_conditions(_usual_sweep(anatomy), anatomy, op=op)
    else:
        conditions = list_conditions(sweep, anatomy)
    check_pairs(task, conditions, task.data.examples)
    with DevicePool(task, conditions, effort) as pool:
        if mean_conditions(pool.engine.tables):
            raise InputError("`mean` averages over a dataset, and explain has one question. Sweep.")
        (cut,) = pool.windows(task.data.examples)
        if not (counted := pool.engine.tables.counted(cut)).all():
            name = conditions[counted.argmin()].name
            raise InputError(f"This question lacks a span that the condition {name!r} needs.")
        wanted = np.ones((1, len(conditions)), bool)
        rows = pool.rows([cut], wanted, Meter("Explaining", 1, progress).part(1)).to_pandas()
        _check_weighed(cut[0], rows.iloc[0])
        drawn = _likeliest_window(pool, cut)
    shown = task.readout.shown(cut[drawn])
    explanation = Explanation(
        model=task.model.name,
        anatomy=anatomy,
        trained_mask=trained.name if trained.parts else None,
        window=shown,
        window_index=drawn,
        window_count=len(cut),
        attention=_attention(task.model, shown),
        answers=_answers(conditions, rows, task.target),
        target=task.target,
    )
    if path is not None:
        explanation.save(path)
    return explanation


def _usual_sweep(anatomy: Anatomy) -> str:
    offered = {"zones": True, "special": "diagonal" in anatomy.zones, "layers": anatomy.layers > 1}
    return ",".join(name for name, applies in offered.items() if applies)


def _check_texts(task: Task) -> None:
    (windows,) = task.windows(task.data.examples)
    for noun, role in (("question", Role.QUESTION), ("passage", Role.PASSAGE)):
        if role in task.anatomy.roles and not has_role(windows[0].roles, role).any():
            raise InputError(f"The {noun} has no character that the model's tokenizer keeps.")


def _check_weighed(window: Window, baseline: pd.Series) -> None:
    """A sweep leaves such a figure empty, but here it is what the user asked for."""
    example = window.example
    for texts, metric in ((example.answers, GOLD_LOGPROB), (example.rivals, LOGIT_DIFFERENCE)):
        if texts and pd.isna(baseline[metric.name]):
            raise InputError(
                f"This model can only point at the passage, and no window of it holds {texts[0]!r}."
            )


def _likeliest_window(pool: DevicePool, windows: Sequence[Window]) -> int:
    """Windows overlap, and the answer counts in the one where it is likeliest."""
    holding = [at for at, window in enumerate(windows) if window.gold]
    if len(holding) < 2:
        return holding[0] if holding else 0
    baseline = np.zeros((len(holding), len(pool.conditions)), bool)
    baseline[:, 0] = True
    rows = pool.rows([[windows[at]] for at in holding], baseline, lambda _: None)
    return holding[np.argmax(rows[GOLD_LOGPROB.name])]


def _answers(conditions: Sequence[Condition], rows: pd.DataFrame, target: Target) -> pd.DataFrame:
    answers = pd.DataFrame([condition.columns() for condition in conditions])
    answers["answer"] = rows.answer
    answers["score"] = rows.score
    answers["changed"] = rows.answer != rows.answer[0]
    answers[PROBABILITIES[target]] = np.exp(rows.gold_logprob)
    return answers.join(rows.filter([LOGIT_DIFFERENCE.name]).dropna(axis=1, how="all"))


def _attention(model: Model, window: Window) -> Float[np.ndarray, "layer head row col"]:
    length = min(round_up(len(window), _LENGTH_STEP), model.max_length)
    maps = _attend(model.network, pad(window.ids, length), pad(window.roles, length))
    return np.asarray(maps)[..., : len(window), : len(window)]


@jax.jit
def _attend(
    network: Network, ids: Int[Array, "token ..."], roles: UInt32[Array, " token"]
) -> Float[Array, "layer head row col"]:
    return network.attention(ids, roles)
