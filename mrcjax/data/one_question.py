"""A question that was typed → a dataset of one example. Its texts are taken as they are."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from mrcjax.data.choices import Choices, find_naming
from mrcjax.data.examples import Counterfactual, Dataset, Example
from mrcjax.data.language import guess_language
from mrcjax.data.offsets import first_mention
from mrcjax.data.rows import UnusableRow
from mrcjax.errors import InputError, check_choice
from mrcjax.settings.values import checked, parse_list


def one_question(
    question: str,
    passage: str | None = None,
    answer: str | int | None = None,
    choices: str | Sequence[str | int] | None = None,
    foil: str | None = None,
    fields: Mapping[str, Any] | None = None,
    counterfactual: Mapping[str, str | None] | None = None,
) -> Dataset:
    """Among choices, the answer is one's text, letter or number, as in a data file."""
    listed = checked(list[str | int], parse_list(choices or ()), "choices")
    example = Example(
        id="question",
        question=_text("question", question),
        passage=_text("passage", passage),
        answers=(),
        fields=fields or {},
        choices=tuple(_text("choice", each) for each in listed),
        foil=_text("foil", foil) or None,
        counterfactual=None if counterfactual is None else _counterfactual(counterfactual),
        is_labelled=answer is not None,
    )
    if example.choices and len(set(example.choices)) < max(len(example.choices), 2):
        raise InputError(f"Give two choices or more, and none twice; not {list(example.choices)}.")
    if answer is not None:
        example = _answered(example, _text("answer", answer))
    language = guess_language([example.passage or example.question])
    return Dataset("The question", (example,), language, has_answers=example.is_labelled)


def _counterfactual(given: Mapping[str, str | None]) -> Counterfactual:
    for key in given:
        check_choice("key of a counterfactual", key, ("question", "passage", "answer"))
    texts: Any = {key: _text(f"counterfactual {key}", each) or None for key, each in given.items()}
    if not (texts.get("question") or texts.get("passage")):
        raise InputError("A counterfactual needs another question or another passage.")
    return Counterfactual(**texts)


def _answered(example: Example, answer: str) -> Example:
    if example.choices:
        choices = Choices(example.choices)
        try:
            answer = find_naming([(answer, choices)]).right_choice([answer], choices)
        except UnusableRow:
            raise InputError(
                f"The answer {answer!r} is not the text, letter or number of any of the choices "
                f"{list(example.choices)}."
            ) from None
    if answer == example.foil:
        raise InputError("The foil is the answer itself. Give a wrong one.")
    span = first_mention(example.passage, answer)
    return dataclasses.replace(example, answers=(answer,), answer_span=span)


def _text(noun: str, given: str | int | None) -> str:
    text = "" if given is None else str(given)
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"The {noun} is not valid UTF-8 at character {error.start}.") from None
    return text.strip()
