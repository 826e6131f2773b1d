"""Says what a job assumes of its questions, with counts, before it starts."""

import contextlib
import contextvars
import logging
from collections.abc import Iterator, Sequence

from mrcjax.data.examples import Example
from mrcjax.engine.task import Task
from mrcjax.errors import InputError
from mrcjax.zones.conditions import Condition

_log = logging.getLogger(__name__)
_told: contextvars.ContextVar[set | None] = contextvars.ContextVar("told", default=None)


@contextlib.contextmanager
def once_per_dataset() -> Iterator[None]:
    """Keeps a job that is made of many from saying the same of one dataset twice."""
    before = _told.set(set())
    try:
        yield
    finally:
        _told.reset(before)


def state_assumptions(task: Task, examples: Sequence[Example], decodes: bool = True) -> list[str]:
    """Logs those that reading the data has not, and returns all, for the job's record."""
    caveats = task.caveats(examples, decodes)
    if _is_news(task, decodes):
        if decodes and task.data.has_answers and not task.readout.takes_choices:
            _say_whether_no_answer_competes(task)
        for caveat in caveats:
            _log.warning("%s", caveat)
    return [*task.data.notices, *caveats]


def _is_news(task: Task, decodes: bool) -> bool:
    if (told := _told.get()) is None:
        return True
    # By content: two files may have one name, and a part of a dataset is no news.
    questions = {(decodes, each.question, each.passage) for each in task.data.examples}
    is_news = not questions <= told
    told |= questions
    return is_news


def check_spans(task: Task, conditions: Sequence[Condition], examples: Sequence[Example]) -> None:
    for name in dict.fromkeys(name for condition in conditions for name in condition.spans):
        lacking = [each.id for each in examples if not task.has_span(each, name)]
        if len(lacking) == len(examples):
            raise InputError(f"None of the {len(examples)} questions has the span {name!r}.")
        if lacking:
            notice = "%d of %d questions lack the span %r, and do not count for it. First: %r."
            _log.warning(notice, len(lacking), len(examples), name, lacking[0])


def check_pairs(task: Task, conditions: Sequence[Condition], examples: Sequence[Example]) -> None:
    if not any(each.patches for each in conditions):
        if task.reverse:
            raise InputError("--reverse turns a patch round, and there is none. Add --op patch.")
        return
    if not any(each.counterfactual for each in examples):
        raise InputError(
            f"A patch comes from a counterfactual, and none of the {len(examples)} questions has "
            "one. Give them in the data, or draw them with --counterfactual question."
        )
    if not task.counterfactual:
        raise InputError("This folder was begun without the counterfactuals. Choose another --out.")
    if not any(task.paired(own)[0].source for own in task.each_examples_windows(examples)):
        raise InputError(
            f"None of the {len(examples)} questions fits one window together with its passage, as "
            "a patch needs of it and of its counterfactual. See windows.length."
        )


def _say_whether_no_answer_competes(task: Task) -> None:
    count = sum(not each.answers for each in task.data.examples)
    share = f"{count or 'none'} of the data's {len(task.data)} questions are unanswerable"
    if task.decoding.no_answer and task.readout.generates:
        _log.info('The answer %r counts as "no answer"; %s.', task.decoding.no_answer_word, share)
    elif task.decoding.no_answer:
        _log.info('"No answer" competes with the best answer; %s.', share)
    elif not count:
        _log.info('"No answer" is off; %s. decoding.no_answer turns it on.', share)
