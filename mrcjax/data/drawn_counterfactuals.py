"""Counterfactuals that are drawn from the data itself: another question, or another answer."""

import collections
import dataclasses
import logging
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Literal

from mrcjax.data.clusters import cluster_keys
from mrcjax.data.examples import Counterfactual, Dataset, Example
from mrcjax.data.named_spans import Ranges
from mrcjax.data.offsets import in_word
from mrcjax.data.question_words import LANGUAGES, types_of
from mrcjax.errors import InputError
from mrcjax.settings.identity import digest

_log = logging.getLogger(__name__)
Kind = Literal["question", "answer"]
_CAUSES = {
    "question": "their passage has no other question with another answer",
    "answer": "their passage lacks the answer, or no question of their type has another one",
}


def with_drawn_counterfactuals(data: Dataset, kind: Kind, seed: int) -> Dataset:
    """Replaces the data's own. Examples for which none can be drawn are left out."""
    if kind == "question":
        clusters = cluster_keys(data.examples)
        keys: list[Hashable] = [
            (e.passage, c) for e, c in zip(data.examples, clusters, strict=True)
        ]
    else:
        keys = [_type_of(each, data.language) for each in data.examples]
    groups = collections.defaultdict(list)
    for key, example in zip(keys, data.examples, strict=True):
        groups[key].append(example)
    drawn = {}
    for group in groups.values():
        group.sort(key=lambda each: digest([seed, each.id]))
        for example in group:
            found = (
                _MAKERS[kind](example, e, data.language) for e in _others(example, group, seed)
            )
            drawn[example.id] = next(filter(None, found), None)
    examples = (dataclasses.replace(e, counterfactual=drawn[e.id]) for e in data.examples)
    data = dataclasses.replace(data, examples=tuple(examples))
    causes = {name: _CAUSES[kind] for name, found in drawn.items() if not found}
    if len(causes) == len(data):
        raise InputError(
            f"--counterfactual {kind} suits none of the questions of {data.name}: {_CAUSES[kind]}."
        )
    if not causes:
        return data
    notice = f"{len(causes)} of {len(data)} questions are left out: {_CAUSES[kind]}."
    _log.warning("%s", notice)
    return data.without(causes, notice)


def _others(example: Example, group: Sequence[Example], seed: int) -> Iterator[Example]:
    """Goes once round the group, from a place that the seed and the example decide."""
    first = int(digest([seed, "counterfactual", example.id]), 16)
    return (group[(first + step) % len(group)] for step in range(len(group)))


def _type_of(example: Example, language: str) -> Hashable:
    """A number is replaced by a number, and a name by a name, so that the passage still reads."""
    words = types_of(example.question, language) if language in LANGUAGES else ()
    answer = _answer_in_passage(example)
    return frozenset(words), any(map(str.isdigit, answer)), answer[:1].isupper()


def _answer_in_passage(example: Example) -> str:
    return example.passage[slice(*example.answer_span)] if example.answer_span else ""


def _is_another(answer: str, example: Example) -> bool:
    """One that holds a gold answer, or lies within one, would be half right."""
    own = answer.casefold()
    golds = (each.casefold() for each in example.meant_answers)
    return bool(own) and not any(own in gold or gold in own for gold in golds)


def _other_question(example: Example, other: Example, _: str) -> Counterfactual | None:
    if other.question.casefold() == example.question.casefold():
        return None
    if not example.is_labelled:
        return Counterfactual(question=other.question)
    answer = next(iter(other.meant_answers), "")
    return Counterfactual(other.question, answer=answer) if _is_another(answer, example) else None


def _other_answer(example: Example, other: Example, language: str) -> Counterfactual | None:
    answer = _answer_in_passage(other)
    if not (example.answer_span and _is_another(answer, example)):
        return None
    if answer.casefold() in f"{example.question}\n{example.passage}".casefold():
        return None
    mentions, passage = _mentions(example), example.passage
    for start, end in reversed(mentions):
        passage = passage[:start] + answer + passage[end:]
    spans = {**example.spans, "answer_sentence": example.ranges("answer_sentence", language)}
    return Counterfactual(
        passage=passage,
        answer=answer,
        spans={name: _moved(ranges, mentions, len(answer)) for name, ranges in spans.items()},
        answer_span=_moved((example.answer_span,), mentions, len(answer))[0],
    )


def _mentions(example: Example) -> Ranges:
    """Finds the answer's own place, and every other that is no part of a longer word."""
    assert example.answer_span
    passage, (first, last) = example.passage, example.answer_span

    def splits_a_word(at: int) -> bool:
        return 0 < at < len(passage) and in_word(passage[at - 1]) and in_word(passage[at])

    found = (each.span() for each in re.finditer(re.escape(passage[first:last]), passage, re.I))
    others = (
        (start, end)
        for start, end in found
        if (end <= first or start >= last) and not (splits_a_word(start) or splits_a_word(end))
    )
    return tuple(sorted((example.answer_span, *others)))


def _moved(ranges: Ranges, mentions: Ranges, length: int) -> Ranges:
    """Follows ranges through the replacement. One that touches a mention gets all of it."""

    def moved(at: int, within: int) -> int:
        shift = 0
        for start, end in mentions:
            if start < at < end:
                return start + shift + within
            shift += (length - (end - start)) * (end <= at)
        return at + shift

    return tuple((moved(start, 0), moved(end, length)) for start, end in ranges)


_MAKERS: dict[str, Callable[[Example, Example, str], Counterfactual | None]] = {
    "question": _other_question,
    "answer": _other_answer,
}
