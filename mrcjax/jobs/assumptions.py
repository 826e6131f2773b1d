"""Says what a job assumes of its questions, with counts, before it starts."""

import contextlib
import contextvars
import logging
from collections.abc import Iterator, Sequence

from mrcjax.data.examples import Example
from mrcjax.data.named_spans import ranges
from mrcjax.engine.task import Task
from mrcjax.errors import InputError
from mrcjax.zones.conditions import Condition

_log = logging.getLogger(__name__)
_told: contextvars.ContextVar[set | None] = contextvars.ContextVar("told", default=None)


@contextlib.contextmanager
def once_per_dataset() -> Iterator[None]:
    """For a job that is made of many."""
    before = _told.set(set())
    try:
        yield
    finally:
        _told.reset(before)


def state_assumptions(task: Task, examples: Sequence[Example], decodes: bool = True) -> None:
    if (told := _told.get()) is not None:
        # By content: two files may have one name, and a part of a dataset is no news.
        questions = {(decodes, each.question, each.passage) for each in task.data.examples}
        if questions <= told:
            return
        told |= questions
    caveats = task.prompt.caveats(examples)
    if decodes:
        _say_whether_no_answer_competes(task)
        _warn_of_trailing_space(task)
        caveats |= task.readout.caveats(examples, task.model.tokenizer)
    for caveat, ids in caveats.items():
        if ids:
            _log.warning(
                "%d of %d questions: %s. First: %r.", len(ids), len(examples), caveat, ids[0]
            )


def check_spans(task: Task, conditions: Sequence[Condition], examples: Sequence[Example]) -> None:
    for name in dict.fromkeys(name for condition in conditions for name in condition.spans):
        lacking = [each.id for each in examples if not ranges(each, name, task.data.language)]
        if len(lacking) == len(examples):
            raise InputError(f"None of the {len(examples)} questions has the span {name!r}.")
        if lacking:
            notice = "%d of %d questions lack the span %r, and do not count for it. First: %r."
            _log.warning(notice, len(lacking), len(examples), name, lacking[0])


def _say_whether_no_answer_competes(task: Task) -> None:
    count = sum(not each.answers for each in task.data.examples)
    share = f"{count or 'none'} of the data's {len(task.data)} questions are unanswerable"
    word, template = task.decoding.no_answer_word, task.model.template
    if task.decoding.no_answer and template:
        _log.info('The answer %r counts as "no answer"; %s.', word, share)
        if word.lower() not in template.text.lower():
            _log.warning("The prompt never names that word. See decoding.no_answer_word.")
    elif task.decoding.no_answer:
        _log.info('"No answer" competes with the best answer; %s.', share)
    else:
        notice = '"No answer" is off; %s. decoding.no_answer turns it on.'
        _log.log(logging.WARNING if count else logging.INFO, notice, share)


def _warn_of_trailing_space(task: Task) -> None:
    """An editor leaves it unseen, and most tokenizers expect it at the start of the next word."""
    template = task.model.template
    if template and not template.is_chat and (end := template.text[len(template.text.rstrip()) :]):
        _log.warning("The prompt ends in white space (%r). It is kept, and may cost answers.", end)
