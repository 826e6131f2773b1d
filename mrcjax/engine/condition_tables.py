"""A sweep's conditions as arrays, and what of them depends on the example."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from mrcjax.errors import InputError
from mrcjax.prompts.counterparts import carried
from mrcjax.prompts.windows import Role, Window, has_role
from mrcjax.runtime.padding import pad
from mrcjax.zones.anatomy import Anatomy
from mrcjax.zones.conditions import COUNTERFACTUAL, Condition, Part
from mrcjax.zones.controls import DRAWN, drawn_heads, drawn_spans, span_tokens
from mrcjax.zones.masks import Intervention, acting_parts
from mrcjax.zones.operations import Mean, Patch
from mrcjax.zones.zones import MOST_SPANS, span_flag

#: By `mean_key`, or by the name of a function's condition: each head's mean for each base role.
#: A feed-forward block counts as one head.
Means = dict[Any, Float[np.ndarray, "layer head role*head_dim"]]


@dataclasses.dataclass(frozen=True, eq=False)
class Marked(Window):
    """A window whose roles hold the flags of a sweep's spans."""

    #: The spans of which it has a token, and the controls for which it has too few.
    held: frozenset[str] = frozenset()
    cramped: frozenset[str] = frozenset()

    @classmethod
    def of(cls, window: Window, roles: np.ndarray, **changes: Any) -> "Marked":
        fields: dict[str, Any] = vars(window) | {"roles": roles, **changes}
        return cls(**fields)


class ConditionTables:
    """`seed` is the run's, from which controls are drawn."""

    def __init__(self, conditions: Sequence[Condition], anatomy: Anatomy, seed: int) -> None:
        self.conditions, self.seed = conditions, seed
        self._needs = [_spans_needed(condition) for condition in conditions]
        self.anatomy = dataclasses.replace(anatomy, spans=tuple(sorted(set().union(*self._needs))))
        if len(self.anatomy.spans) > MOST_SPANS:
            raise InputError(
                f"A run can use {MOST_SPANS} named spans, and a span's control counts as one; "
                f"this has {len(self.anatomy.spans)}. Split it over several folders."
            )
        #: Set by whoever has the data, before a `mean` is decoded.
        self.means: Means = {}
        interventions = [Intervention.of(condition, self.anatomy) for condition in conditions]
        #: The layers in which each condition acts.
        self.acts = np.stack([intervention.heads.any(1) for intervention in interventions])
        by_form: dict[Any, list[int]] = collections.defaultdict(list)
        for index, intervention in enumerate(interventions):
            function = conditions[index].parts[0].operation.op if conditions[index].custom else ""
            by_form[jax.tree.structure(intervention), intervention.table.shape, function].append(
                index
            )
        #: Conditions of one form are stacked, and share their compiled programs.
        self.forms, self.places = np.zeros((2, len(conditions)), int)
        self.stacks = []
        for form, members in enumerate(by_form.values()):
            self.forms[members], self.places[members] = form, range(len(members))
            self.stacks.append(pad([interventions[at] for at in members], len(members)))
        #: The part behind each of a condition's rules, and its key in `means` if it has one.
        self._ruled = [[e for e in acting_parts(c) if e.operation.effect] for c in conditions]
        self.mean_keys = [list(map(self.mean_key, parts)) for parts in self._ruled]
        self.brings_data = np.array(
            [any(each.operation.brings_data for each in parts) for parts in self._ruled]
        )
        self.patches = np.array([each.patches for each in conditions])
        self.is_counterfactual = np.array([each == COUNTERFACTUAL for each in conditions])
        self.needs_source = self.patches | self.is_counterfactual
        patched = [e for parts in self._ruled for e in parts if isinstance(e.operation, Patch)]
        flags = {e.zone.flags(self.anatomy.spans) for e in patched if e.site == "attention"}
        self.patched_zones = np.array(sorted(flags), np.uint32).reshape(-1, 3)
        self.patches_mlp = any(each.site == "mlp" for each in patched)
        self.draws_heads = np.array([condition.draws("heads") for condition in conditions])
        self.calls_function = np.array(
            [bool(each.function) and not each.parts[0].operation.is_idle for each in conditions]
        )
        self._drawn = functools.lru_cache(maxsize=1 << 14)(
            lambda index, example: drawn_heads(conditions[index], example, anatomy, seed)
        )

    def marked(self, window: Window) -> Window:
        if isinstance(window, Marked) or not self.anatomy.spans:
            return window
        roles, held, cramped = window.roles.copy(), set(), set()
        for index, name in enumerate(self.anatomy.spans):
            if (tokens := span_tokens(window, name, self.seed)) is None:
                cramped.add(name)
            elif tokens.any():
                held.add(name)
                roles[tokens] |= np.uint32(span_flag(index))
        spans = {"held": frozenset(held), "cramped": frozenset(cramped)}
        return Marked.of(window, roles, source=self._marked_source(window, roles), **spans)

    def _marked_source(self, window: Window, marks: np.ndarray) -> Window | None:
        """A control is not drawn again there. It lies on the counterparts of its tokens."""
        if (source := window.source) is None or window.counterparts is None:
            return None
        roles = source.roles.copy()
        for index, name in enumerate(self.anatomy.spans):
            flag = np.uint32(span_flag(index))
            if name.startswith(DRAWN):
                roles[carried(marks & flag != 0, window.counterparts, len(source))] |= flag
            else:
                roles[source.span(name)] |= flag
        return Marked.of(source, roles)

    def typical(self, window: Window) -> Window:
        """To cost a job by: every span is the first quarter of the passage, and a source differs
        from its first token on."""
        roles, passage = window.roles.copy(), np.flatnonzero(has_role(window.roles, Role.PASSAGE))
        roles[passage[: len(passage) // 4 + 1]] |= np.uint32(
            span_flag(len(self.anatomy.spans)) - span_flag(0)
        )
        marked = Marked.of(window, roles)
        if not self.needs_source.any():
            return marked
        places = np.arange(len(window))
        counterparts = np.where(places < window.prompt_length, places, -1)
        source = Marked.of(marked, roles, ids=window.ids ^ 1)
        return Marked.of(marked, roles, source=source, counterparts=counterparts)

    def counted(self, windows: Sequence[Window]) -> Bool[np.ndarray, " condition"]:
        """The conditions for which an example has all the spans, and a source if need be."""
        marked = [each for each in map(self.marked, windows) if isinstance(each, Marked)]
        held = set().union(*(each.held for each in marked)).difference(*(e.cramped for e in marked))
        has_spans = np.array([needs <= held for needs in self._needs])
        return has_spans if windows[0].source else has_spans & ~self.needs_source

    def idle_in(self, window: Window) -> list[int]:
        """Finds the conditions to which the example's own arguments leave nothing to do."""
        return [
            index
            for index in np.flatnonzero(self.brings_data).tolist()
            if all(part.operation.is_idle_in(window) for part in self.conditions[index].parts)
        ]

    def drawn_heads(self, index: int, window: Window) -> Int[np.ndarray, "layer head"]:
        """For a control that draws heads: the head whose treatment each one gets."""
        return self._drawn(index, window.example.id)

    def whole(self, index: int, window: Window | None = None) -> Intervention:
        """A condition in all layers. Without a window, as it stands before any draw or mean."""
        intervention = self.stacks[self.forms[index]][self.places[index]]
        if window is None:
            return intervention
        drawn = self.drawn_heads(index, window) if self.draws_heads[index] else None
        return completed(intervention, drawn, self._numbers(index, window))

    def in_layer(
        self, layer: int, conditions: Int[np.ndarray, " pair"], windows: Sequence[Window]
    ) -> Intervention:
        """Takes pairs of one form. Those beyond the last window only fill their batch."""
        intervention = self.stacks[self.forms[conditions[0]]][self.places[conditions], layer]
        drawn = None
        numbers: list[np.ndarray | None] = [None] * len(intervention.rules)
        if drawing := np.flatnonzero(self.draws_heads[conditions[: len(windows)]]).tolist():
            drawn = np.tile(np.arange(self.anatomy.heads), (len(conditions), 1))
            drawn[drawing] = [
                self.drawn_heads(conditions[at], windows[at])[layer] for at in drawing
            ]
        if any(self.mean_keys[conditions[0]]) or self.brings_data[conditions].any():
            by_pair = map(self._numbers, conditions, itertools.cycle(windows))
            numbers = [np.stack([e[layer] for e in rule]) for rule in zip(*by_pair, strict=True)]
        return completed(intervention, drawn, numbers)

    def _numbers(self, index: int, window: Window) -> list[Float[np.ndarray, "layer head number"]]:
        """Gives each rule's arguments for one example: a mean, its own, or those of all."""
        stack, found = self.stacks[self.forms[index]], []
        for rule, part, key in zip(
            stack.rules, self._ruled[index], self.mean_keys[index], strict=True
        ):
            numbers = self.means[key] if key else rule.numbers[self.places[index]]
            if (own := part.operation.numbers_for(window)) is not None:
                numbers = np.broadcast_to(np.asarray(own, np.float32), numbers.shape)
            found.append(numbers)
        return found

    def mean_key(self, part: Part) -> Any:
        is_mean = isinstance(part.operation, Mean)
        return (part.site, part.zone.flags(self.anatomy.spans)) if is_mean else None


def _spans_needed(condition: Condition) -> set[str]:
    parts = map(drawn_spans, condition.parts) if condition.draws("tokens") else condition.parts
    return {name for part in parts for name in part.zone.spans}


def completed(
    intervention: Intervention, drawn: Int[np.ndarray, "any head"] | None, numbers: Sequence[Any]
) -> Intervention:
    """Moves its zones to the drawn heads, and gives its rules those numbers that are not None."""

    def moved(table: np.ndarray) -> np.ndarray:
        return table if drawn is None else np.take_along_axis(table, drawn[..., None, None], 1)

    rules = (
        dataclasses.replace(
            rule, table=moved(rule.table), numbers=rule.numbers if own is None else own
        )
        for rule, own in zip(intervention.rules, numbers, strict=True)
    )
    return Intervention(moved(intervention.table), tuple(rules))
