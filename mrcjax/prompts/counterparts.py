"""Which token of a counterfactual stands for which token of its example."""

import dataclasses
import difflib
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Bool, Int

from mrcjax.data.named_spans import BUILT_IN
from mrcjax.prompts.windows import BASE_ROLES, Role, Window, has_role

Counterparts = Int[np.ndarray, " token"]


def paired(own: Window, other: Window, reverse: bool = False) -> Window:
    """Gives an example's window with its counterfactual's as the source, or the other way round.

    Where the counterfactual does not place a span or the answer, they lie on the counterparts.
    """
    assert own.example.counterfactual
    forward = find_counterparts(own, other)
    names = {*own.example.spans, *BUILT_IN} - other.example.spans.keys()
    lent = {name: carried(own.span(name), forward, len(other)) for name in names}
    other = dataclasses.replace(other, lent_spans=lent)
    if (placed := own.example.counterfactual.answer_span) is None:
        is_answer = carried(has_role(own.roles, Role.ANSWER), forward, len(other))
    else:
        is_answer = has_role(other.answered_at(placed).roles, Role.ANSWER)
    roles = other.roles & ~np.uint32(Role.ANSWER) | is_answer * np.uint32(Role.ANSWER)
    other = dataclasses.replace(other, roles=roles)
    if not reverse:
        return dataclasses.replace(own, source=other, counterparts=forward)
    backward = np.full(len(other), -1)
    backward[forward[forward >= 0]] = np.flatnonzero(forward >= 0)
    return dataclasses.replace(other, source=own, counterparts=backward)


def find_counterparts(own: Window, other: Window) -> Counterparts:
    """Matches the prompts' tokens within each base role. A token with no counterpart gets -1."""
    found = np.full(len(own), -1)
    for places, others in zip(_by_base_role(own), _by_base_role(other), strict=True):
        for one, two in _matches(_ids(own)[places].tolist(), _ids(other)[others].tolist()):
            found[places[one]] = others[two]
    return found


def carried(
    tokens: Bool[np.ndarray, " token"], counterparts: Counterparts, length: int
) -> Bool[np.ndarray, " other"]:
    """Marks those tokens' counterparts, in a window of that length."""
    return np.isin(np.arange(length), counterparts[tokens])


def first_difference(window: Window) -> int | None:
    """Gives the first position at which a prompt and its source differ, if they do."""
    source = window.source
    assert source and window.counterparts is not None
    shared = min(window.prompt_length, source.prompt_length)
    differs = (_ids(window)[:shared] != _ids(source)[:shared]) | (
        window.roles[:shared] != source.roles[:shared]
    )
    if differs.any():
        return int(differs.argmax())
    return None if window.prompt_length == source.prompt_length else shared


def _ids(window: Window) -> Int[np.ndarray, " token"]:
    """A word's id comes before those of its characters."""
    return window.ids.reshape(len(window), -1)[:, 0]


def _by_base_role(window: Window) -> Iterator[Int[np.ndarray, " token"]]:
    left = np.arange(len(window)) < window.prompt_length
    for role in BASE_ROLES:
        yield np.flatnonzero(left & has_role(window.roles, role))
        left &= ~has_role(window.roles, role)


def _matches(ones: Sequence[int], others: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Goes by position if the counts are equal, and else by the ids."""
    if len(ones) == len(others):
        yield from ((at, at) for at in range(len(ones)))
        return
    start = _common_length(ones, others)
    end = _common_length(ones[start:][::-1], others[start:][::-1])
    yield from ((at, at) for at in range(start))
    yield from ((len(ones) - back, len(others) - back) for back in range(1, end + 1))
    middles = ones[start : len(ones) - end], others[start : len(others) - end]
    matcher = difflib.SequenceMatcher(None, *middles, autojunk=False)
    # The last token of a word or a name is the one that holds all of it.
    for _, first, stop, other_first, other_stop in matcher.get_opcodes():
        for back in range(1, min(stop - first, other_stop - other_first) + 1):
            yield start + stop - back, start + other_stop - back


def _common_length(ones: Sequence[int], others: Sequence[int]) -> int:
    pairs = enumerate(zip(ones, others, strict=False))
    return next((at for at, (one, two) in pairs if one != two), min(len(ones), len(others)))
