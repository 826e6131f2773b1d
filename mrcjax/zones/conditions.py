"""Conditions: zones hidden in chosen layers and heads, and their JSON form."""

import dataclasses
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike

from mrcjax.errors import InputError, unknown
from mrcjax.prompts.windows import Role, Window
from mrcjax.zones.zones import SPECIAL, ZONES, Zone, parse_zone

#: A window → booleans that broadcast to `[layers, heads, L, L]`. True hides.
MaskFunction = Callable[[Window], ArrayLike]

_PART_KEYS = ("zone", "layers", "heads", "top_k", "kth")


@dataclasses.dataclass(frozen=True)
class Anatomy:
    """What a model has that a condition can name."""

    layers: int
    heads: int
    zones: tuple[str, ...] = tuple(ZONES)

    def has(self, zone: Zone) -> bool:
        """A user's zone must share cells with one of the model's."""
        if zone.name in ZONES:
            return zone.name in self.zones
        # Without the zone `special`, no special token attends or is attended to.
        rows = zone.rows if "special" in self.zones else zone.rows & ~SPECIAL
        rows, cols = (
            side | Role.PASSAGE if side & Role.ANSWER else side for side in (rows, zone.cols)
        )
        return any(rows & ZONES[name].rows and cols & ZONES[name].cols for name in self.zones)


@dataclasses.dataclass(frozen=True)
class Part:
    """One zone in some layers and heads. `None` stands for all of them."""

    zone: Zone
    layers: tuple[int, ...] | None = None
    heads: tuple[int, ...] | None = None
    top_k: int | None = None
    kth: int | None = None

    @property
    def ranks(self) -> tuple[int, int] | None:
        """The first and last rank that is hidden, from 1, unless the whole zone is."""
        if self.top_k:
            return 1, self.top_k
        return (self.kth, self.kth) if self.kth else None

    @property
    def name(self) -> str:
        words = [self.zone.name]
        for noun, chosen in (("layer", self.layers), ("head", self.heads)):
            if chosen is not None:
                words += [noun + "s" * (len(chosen) > 1), *map(str, chosen)]
        if self.ranks:
            words.append(f"top {self.top_k}" if self.top_k else f"kth {self.kth}")
        return " ".join(words)

    def to_json(self) -> dict[str, Any]:
        values = (self.zone.to_json(), self.layers, self.heads, self.top_k, self.kth)
        return {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in zip(_PART_KEYS, values, strict=True)
            if value is not None
        }

    def check(self, anatomy: Anatomy) -> None:
        if not anatomy.has(self.zone):
            known = " and ".join(anatomy.zones)
            raise InputError(f"This model has no zone {self.zone.name!r}, only {known}.")
        axes = (("layer", self.layers, anatomy.layers), ("head", self.heads, anatomy.heads))
        for noun, chosen, count in axes:
            for index in chosen or ():
                if not 0 <= index < count:
                    raise InputError(
                        f"{noun.capitalize()} {index} is out of range in {self.name!r}: "
                        f"this model's {noun}s count from 0 to {count - 1}."
                    )


@dataclasses.dataclass(frozen=True)
class Condition:
    """Hides the union of its parts, or what a user's function says."""

    name: str
    parts: tuple[Part, ...] = ()
    function: MaskFunction | None = dataclasses.field(default=None, compare=False)
    #: Whether it is a function's. Read from a run folder, it lacks the function itself.
    custom: bool = False

    @property
    def needs_answer(self) -> bool:
        return any((part.zone.rows | part.zone.cols) & Role.ANSWER for part in self.parts)

    def joined(self, other: "Condition") -> "Condition":
        name = f"{self.name} + {other.name}" if self.parts else other.name
        return Condition(name, self.parts + other.parts)

    def to_json(self) -> dict[str, Any]:
        if self.custom:
            return {"name": self.name, "custom": self.custom}
        if len(self.parts) == 1:
            return {"name": self.name, **self.parts[0].to_json()}
        return {"name": self.name, "parts": [part.to_json() for part in self.parts]}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Condition":
        """The inverse of `to_json`. What users write goes through `parse_condition`."""
        if "custom" in stored or stored.get("parts") == []:
            return cls(stored["name"], custom="custom" in stored)
        return parse_condition(stored)

    def columns(self) -> dict[str, Any]:
        """How a table of results describes this condition."""

        def listed(chosen: Iterable[tuple[int, ...] | None]) -> str:
            texts = ("all" if each is None else " ".join(map(str, each)) for each in chosen)
            return " + ".join(dict.fromkeys(texts))

        only = self.parts[0] if len(self.parts) == 1 else None
        zones = " + ".join(dict.fromkeys(part.zone.name for part in self.parts))
        return {
            "condition": self.name,
            "zone": "custom" if self.custom else zones,
            "layers": listed(part.layers for part in self.parts),
            "heads": listed(part.heads for part in self.parts),
            "top_k": only and only.top_k,
            "kth": only and only.kth,
        }


BASELINE = Condition("baseline")


def parse_condition(spec: Any, anatomy: Anatomy | None = None) -> Condition:
    """A zone's name, a mask function, or an entry of a conditions file."""
    condition = _parse(spec)
    if anatomy:
        for part in condition.parts:
            part.check(anatomy)
    return condition


def _parse(spec: Any) -> Condition:
    if isinstance(spec, Condition):
        return spec
    if isinstance(spec, str):
        spec = {"zone": spec}
    elif callable(spec):
        spec = {"mask": spec}
    elif not isinstance(spec, Mapping):
        raise InputError(f'A condition looks like {{"zone": "p2q", "layers": [0]}}, not {spec!r}.')
    rest = dict(spec)
    name = rest.pop("name", None)
    if name is not None and not (isinstance(name, str) and name.strip()):
        raise InputError(f"A condition's name must be text, not {name!r}.")
    if set(rest) == {"mask"} and callable(rest["mask"]):
        function = rest["mask"]
        return Condition(name or getattr(function, "__name__", "custom"), (), function, custom=True)
    specs = rest.pop("parts") if "parts" in rest else None
    if specs is not None and (rest or not isinstance(specs, list | tuple) or not specs):
        raise InputError(f'A joint condition has only a "name" and a list of "parts": {spec!r}.')
    parts = tuple(_parse_part(each) for each in specs or [rest])
    return Condition(name or " + ".join(part.name for part in parts), parts)


def _parse_part(spec: Any) -> Part:
    spec = {"zone": spec} if isinstance(spec, str) else spec
    if not isinstance(spec, Mapping):
        raise InputError(f'A part looks like {{"zone": "p2q", "layers": [0]}}, not {spec!r}.')
    for key in spec:
        if key not in _PART_KEYS:
            raise unknown("key of a condition", key, ("name", "parts", *_PART_KEYS))
    if "zone" not in spec:
        raise InputError(f'The condition {spec!r} names no "zone".')
    part = Part(
        parse_zone(spec["zone"]),
        parse_indices(spec.get("layers"), "layers"),
        parse_indices(spec.get("heads"), "heads"),
        _parse_rank(spec.get("top_k"), "top_k"),
        _parse_rank(spec.get("kth"), "kth"),
    )
    if part.top_k and part.kth:
        raise InputError(f"Give top_k or kth, not both: {spec!r}.")
    if part.ranks and part.zone.levels:
        raise InputError("The zone 'uniform' levels the whole map, so it takes no top_k or kth.")
    return part


def parse_indices(chosen: Any, noun: str) -> tuple[int, ...] | None:
    """Layers or heads, in order and each once. `None` stands for all."""
    if chosen is None or (isinstance(chosen, str) and chosen == "all"):
        return None
    listed = list(chosen) if isinstance(chosen, Iterable) else [chosen]
    if not listed or not all(map(_is_whole, listed)):
        raise InputError(f"{noun} must list one or more whole numbers, not {chosen!r}.")
    return tuple(sorted({int(index) for index in listed}))


def _parse_rank(rank: Any, noun: str) -> int | None:
    if rank is not None and not (_is_whole(rank) and 1 <= rank < 2**31):
        raise InputError(f"{noun} must be a whole number from 1 up, not {rank!r}.")
    return rank and int(rank)


def _is_whole(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)
