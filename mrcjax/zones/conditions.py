"""Conditions: operations on zones in chosen layers and heads."""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from jaxtyping import Bool

from mrcjax.errors import InputError
from mrcjax.prompts.windows import Role
from mrcjax.zones.anatomy import Anatomy
from mrcjax.zones.operations import HIDE, RANKS, Function, MaskFunction, Mean, Operation, Patch
from mrcjax.zones.zones import EVERY, Site, Zone

#: A layer, and a head in it.
Head = tuple[int, int]
#: Where a function may hide.
_CUSTOM = Zone("custom", EVERY, EVERY)


@dataclasses.dataclass(frozen=True)
class Part:
    """An operation, and where: one zone in some layers and heads. `None` stands for all of them."""

    zone: Zone
    layers: tuple[int, ...] | None = None
    heads: tuple[int, ...] | None = None
    operation: Operation = HIDE
    #: Single heads, in place of `layers` and `heads`.
    at: tuple[Head, ...] = ()
    #: Those that are spared.
    keep: tuple[Head, ...] = ()

    @classmethod
    def in_places(
        cls, zone: Zone, places: Bool[np.ndarray, "layer head"], operation: Operation = HIDE
    ) -> "Part":
        """The inverse of `places`, for one place or more. It lists the fewer of the two kinds."""
        is_most = places.mean() > 0.5
        listed = tuple((layer, head) for layer, head in np.argwhere(places != is_most).tolist())
        if is_most:
            return cls(zone, operation=operation, keep=listed)
        return cls(zone, operation=operation, at=listed)

    @property
    def site(self) -> Site:
        return self.zone.site

    @property
    def name(self) -> str:
        words = [self.zone.name]
        for noun, chosen in (("layer", self.layers), ("head", self.heads)):
            if chosen is not None:
                words += [noun if len(chosen) == 1 else f"{noun}s", *map(str, chosen)]
        for word, heads in (("at", self.at), ("keeping", self.keep)):
            if heads:
                words += [word] + [f"{layer}.{head}" for layer, head in heads]
        return " ".join([*words, self.operation.name]).strip()

    def places(self, layers: int, heads: int) -> Bool[np.ndarray, "layer head"]:
        """Where it acts, in a model of that size."""
        chosen = np.zeros((layers, heads), bool)
        chosen[np.ix_(self.layers or range(layers), self.heads or range(heads))] = not self.at
        for place in (*self.at, *self.keep):
            chosen[place] = place not in self.keep
        return chosen

    def to_json(self) -> dict[str, Any]:
        axes = {"layers": self.layers, "heads": self.heads, "at": self.at, "keep": self.keep}
        where = {noun: np.array(chosen).tolist() for noun, chosen in axes.items() if chosen}
        return {"zone": self.zone.to_json(), **where, **self.operation.to_json()}

    def indices(self, axis: int) -> tuple[int, ...] | None:
        """The layers (0) or the heads (1) that it names."""
        listed = tuple(sorted({place[axis] for place in self.at}))
        return listed or (self.layers, self.heads)[axis]

    def check_places(self, layers: int, heads: int) -> None:
        for axis, (noun, count) in enumerate((("layer", layers), ("head", heads))):
            for index in (*(self.indices(axis) or ()), *(place[axis] for place in self.keep)):
                if not 0 <= index < count:
                    raise InputError(
                        f"{noun.capitalize()} {index} is out of range in {self.name!r}: "
                        f"this model's {noun}s count from 0 to {count - 1}."
                    )


@dataclasses.dataclass(frozen=True)
class Control:
    """Makes a condition the random control of another, which has the same parts."""

    of: str
    #: What is drawn anew for each example: the heads in each layer, or the spans' tokens.
    draws: Literal["heads", "tokens"]


@dataclasses.dataclass(frozen=True)
class Condition:
    """All its parts at once."""

    name: str
    parts: tuple[Part, ...] = ()
    control: Control | None = None

    @classmethod
    def of_function(
        cls, name: str, function: MaskFunction | None, operation: Operation = HIDE, **where: Any
    ) -> "Condition":
        acting = Function(operation if operation != HIDE else None, function)
        return cls(name, (Part(_CUSTOM, operation=acting, **where),))

    @property
    def custom(self) -> bool:
        return any(isinstance(part.operation, Function) for part in self.parts)

    @property
    def function(self) -> MaskFunction | None:
        """A custom condition's, unless it was read from a run folder."""
        return getattr(self.parts[0].operation, "mask", None) if self.parts else None

    @property
    def needs_answer(self) -> bool:
        return any((part.zone.rows | part.zone.cols) & Role.ANSWER for part in self.parts)

    @property
    def is_tested(self) -> bool:
        """The baseline, the counterfactual and random controls are only there for comparison."""
        return bool(self.parts) and not self.control

    @property
    def patches(self) -> bool:
        return any(isinstance(part.operation, Patch) for part in self.parts)

    @property
    def spans(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for part in self.parts for name in part.zone.spans))

    def draws(self, what: str) -> bool:
        return self.control is not None and self.control.draws == what

    def joined(self, other: "Condition") -> "Condition":
        name = f"{self.name} + {other.name}" if self.parts else other.name
        return Condition(name, self.parts + other.parts)

    def check(self, anatomy: Anatomy) -> None:
        size = anatomy.layers, anatomy.heads
        for part in self.parts:
            anatomy.check(part.zone, part.operation)
            part.check_places(*size)
        replacing = [part for part in self.parts if isinstance(part.operation, Mean | Patch)]
        for one, two in itertools.combinations(replacing, 2):
            if one.zone.overlaps(two.zone) and (one.places(*size) & two.places(*size)).any():
                raise InputError(
                    f"In {self.name!r}, two parts may put a mean or a patch in the same cells. "
                    "Give one part a zone that holds both."
                )

    def to_json(self) -> dict[str, Any]:
        if self.custom:
            stored = {"custom": True, **self.parts[0].to_json()}
            del stored["zone"]
        elif len(self.parts) == 1:
            stored = self.parts[0].to_json()
        else:
            stored = {"parts": [part.to_json() for part in self.parts]}
        control = {"control": vars(self.control)} if self.control else {}
        return {"name": self.name, **stored, **control}

    def columns(self) -> dict[str, Any]:
        """How a table of results describes this condition."""

        def joined(texts: Iterable[str]) -> str:
            return " + ".join(dict.fromkeys(texts))

        def listed(axis: int) -> str:
            chosen = [part.indices(axis) for part in self.parts]
            if self.custom and chosen == [None]:
                return ""
            return joined("all" if each is None else " ".join(map(str, each)) for each in chosen)

        factors = {part.operation.factor for part in self.parts}
        return {
            "condition": self.name,
            "zone": joined(part.zone.name for part in self.parts),
            "layers": listed(0),
            "heads": listed(1),
            **{key: self.to_json().get(key) for key in RANKS},
            "op": joined(part.operation.op for part in self.parts),
            "factor": factors.pop() if len(factors) == 1 else None,
            "control_of": self.control.of if self.control else None,
        }


BASELINE = Condition("baseline")
#: The baseline of the window from which patches come. A patch's change is a share of this one's.
COUNTERFACTUAL = Condition("counterfactual")
