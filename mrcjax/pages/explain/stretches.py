"""The passage and the prompt, cut into the stretches that the page marks."""

import itertools
from collections.abc import Iterator

from mrcjax.pages.explain.links import UNDECODED, source_of
from mrcjax.prompts.windows import Role, Window, has_role


def passage_parts(window: Window) -> Iterator[tuple[str, str]]:
    """The passage in stretches: the answer, the rest of the window, and what lies outside it."""
    passage = window.example.passage
    offsets = window.offsets[has_role(window.roles, Role.PASSAGE)]
    first, last = offsets.min(), offsets.max()
    start, end = window.example.answer_span or (first, first)
    edges = [0, first, start, end, last, len(passage)]
    kinds = ("outside", "inside", "answer", "inside", "outside")
    for kind, begin, stop in zip(kinds, edges, edges[1:], strict=False):
        if begin < stop:
            yield kind, passage[begin:stop]


def prompt_parts(window: Window) -> Iterator[tuple[str, str]]:
    """A language model's tokens in stretches: the template, its two slots, and the answer."""

    def role_of(at: int) -> Role:
        if window.gold and window.gold[0] <= at <= window.gold[1]:
            return Role.RESPONSE
        slots = (role for role in (Role.PASSAGE, Role.QUESTION) if has_role(window.roles[at], role))
        return next(slots, Role.TEMPLATE)

    for role, together in itertools.groupby(range(len(window)), role_of):
        places = list(together)
        text = "".join(window.tokens[at] for at in places)
        if UNDECODED in text and role != Role.TEMPLATE:
            source, offsets = source_of(window, role)
            written = source[offsets[places[0]][0] : offsets[places[-1]][1]]
            text = text.replace(text.strip(), written.strip())
        yield {Role.TEMPLATE: "template", Role.RESPONSE: "before"}.get(role, "slot"), text
