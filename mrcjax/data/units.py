"""A passage's units, its sentences or its documents, and the passage without some of them."""

import dataclasses
import itertools
import re
from collections.abc import Iterable
from typing import Literal

from mrcjax.data.examples import Example
from mrcjax.data.named_spans import DOCUMENT_NAME, Ranges
from mrcjax.data.offsets import first_mention
from mrcjax.data.sentences import sentences

Unit = Literal["sentence", "document"]
_PARAGRAPH = re.compile(r"\S(?:[^\n]|\n(?![^\S\n]*\n))*")


def units_of(example: Example, unit: Unit, language: str) -> Ranges:
    """Gives them in order, with no white space at their ends. No sentence spans two documents."""
    passage = example.passage
    named = (own for name, own in example.spans.items() if DOCUMENT_NAME.fullmatch(name))
    documents = sorted({each for own in named for each in own})
    if unit == "document":
        found = documents or [each.span() for each in _PARAGRAPH.finditer(passage)]
    else:
        ends = (at for each in (*documents, *sentences(passage, language)) for at in each)
        cuts = sorted({0, *ends, len(passage)})
        found = list(itertools.pairwise(cuts))
    texts = ((start, passage[start:end]) for start, end in found)
    return tuple(
        (start + len(text) - len(text.lstrip()), start + len(text.rstrip()))
        for start, text in texts
        if text.strip()
    )


def without_units(example: Example, units: Iterable[tuple[int, int]]) -> Example:
    """Of the two gaps around a unit the longer stays, so that documents stay apart.

    The answer keeps its place, or else goes to its first mention that is left.
    """
    passage, span = example.passage, example.answer_span
    answer = passage[slice(*span)] if span else ""
    for start, end in sorted(units, reverse=True):
        before, after = passage[:start].rstrip(), passage[end:].lstrip()
        gaps = passage[len(before) : start], passage[end : len(passage) - len(after)]
        shortened = before + (max(gaps, key=len) if before and after else "") + after
        if span and span[0] >= end:
            span = span[0] + len(shortened) - len(passage), span[1] + len(shortened) - len(passage)
        elif span and span[1] > start:
            span = None
        passage = shortened
    span = span or first_mention(passage, answer)
    return dataclasses.replace(
        example, passage=passage, answer_span=span, answer_starts=(), spans={}, counterfactual=None
    )
