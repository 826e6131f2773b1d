"""The answers that a user's own system logged, as the ones to follow."""

import dataclasses
import logging

from mrcjax.data.columns import simplified
from mrcjax.data.examples import Dataset, Example
from mrcjax.data.offsets import first_mention
from mrcjax.errors import InputError, unknown

_log = logging.getLogger(__name__)
_USUAL = ("answer", "response", "reply", "actualoutput", "output", "prediction", "result")


def mention_replies(data: Dataset) -> None:
    if logged := [name for name in data.examples[0].fields if simplified(name) in _USUAL]:
        said = "This follows the model's own answers. For the logged ones, add --reply %s."
        _log.info(said, logged[0])


def is_read_as_gold(data: Dataset, field: str) -> bool:
    """Where a log has no other answer, its `answer` is taken for the gold one."""
    is_field = any(field in each.fields for each in data.examples)
    return not is_field and data.has_answers and simplified(field) in ("answer", "answers")


def with_replies(data: Dataset, field: str) -> tuple[Dataset, Dataset]:
    """Gives the data with that field's texts as its answers, and with its true gold ones."""
    if is_read_as_gold(data, field):
        replies = {each.id: next(iter(each.answers), "") for each in data.examples}
        unlabelled = (
            dataclasses.replace(_answered(e, ""), is_labelled=False) for e in data.examples
        )
        data = dataclasses.replace(data, examples=tuple(unlabelled))
    else:
        known = {name: None for each in data.examples for name in each.scalar_fields}
        if field not in known:
            raise unknown("field", field, known)
        replies = {e.id: str(e.scalar_fields.get(field, "")).strip() for e in data.examples}
    examples = tuple(_answered(each, replies[each.id]) for each in data.examples)
    followed = dataclasses.replace(data, examples=examples, has_answers=True)
    blank = {name: "its reply is blank" for name, text in replies.items() if not text}
    if len(blank) == len(data):
        raise InputError(f"The field {field!r} is blank throughout {data.name}.")
    if blank:
        notice = f"{len(blank)} of {len(data)} questions are left out: their {field!r} is blank."
        _log.warning("%s", notice)
        followed = followed.without(blank, notice)
    return followed, data


def _answered(example: Example, text: str) -> Example:
    return dataclasses.replace(
        example,
        answers=(text,) if text else (),
        answer_span=first_mention(example.passage, text),
        answer_starts=(),
        choices=(),
        stands_for={},
        is_labelled=True,
    )
