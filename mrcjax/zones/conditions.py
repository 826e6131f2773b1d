"""Conditions: operations on zones in chosen layers and heads, and their JSON form."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from mrcjax.errors import InputError, unknown
from mrcjax.prompts.windows import Role
from mrcjax.values import checked
from mrcjax.zones.operations import HIDE, OPERATIONS, Function, Level, MaskFunction, Operation
from mrcjax.zones.zones import EVERY, ZONES, Zone, parse_zone

_WHERE = ("zone", "layers", "heads")
#: Where a function may hide.
_CUSTOM = Zone("custom", EVERY, EVERY)


@dataclasses.dataclass(frozen=True)
class Anatomy:
    """What a model has that a condition can name."""

    layers: int
    heads: int
    zones: tuple[str, ...] = tuple(ZONES)
    #: Outside these cells it never attends.
    attends: tuple[Zone, ...] = dataclasses.field(default=(ZONES["head"],), repr=False)
    #: For each layer, how far from itself a token attends. Empty where no layer has a limit.
    radii: tuple[int, ...] = ()

    def has(self, zone: Zone) -> bool:
        is_built_in = zone.name in ZONES
        return zone.name in self.zones if is_built_in else any(map(zone.overlaps, self.attends))


@dataclasses.dataclass(frozen=True)
class Part:
    """An operation, and where: one zone in some layers and heads. `None` stands for all of them."""

    zone: Zone
    layers: tuple[int, ...] | None = None
    heads: tuple[int, ...] | None = None
    operation: Operation = HIDE

    @property
    def name(self) -> str:
        words = [self.zone.name]
        for noun, chosen in (("layer", self.layers), ("head", self.heads)):
            if chosen is not None:
                words += [noun + "s" * (len(chosen) > 1), *map(str, chosen)]
        return " ".join([*words, self.operation.name]).strip()

    def to_json(self) -> dict[str, Any]:
        axes = {"layers": self.layers, "heads": self.heads}
        key, value = self.operation.key, self.operation.value
        where = {noun: list(chosen) for noun, chosen in axes.items() if chosen is not None}
        return {"zone": self.zone.to_json(), **where, **({key: value} if key else {})}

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
    """All its parts at once."""

    name: str
    parts: tuple[Part, ...] = ()

    @classmethod
    def of_function(cls, name: str, function: MaskFunction | None) -> "Condition":
        return cls(name, (Part(_CUSTOM, operation=Function(mask=function)),))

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
        if "custom" in stored:
            return cls.of_function(stored["name"], None)
        return cls(stored["name"]) if stored.get("parts") == [] else parse_condition(stored)

    def columns(self) -> dict[str, Any]:
        """How a table of results describes this condition."""

        def listed(chosen: Iterable[tuple[int, ...] | None]) -> str:
            texts = ("all" if each is None else " ".join(map(str, each)) for each in chosen)
            return " + ".join(dict.fromkeys(texts))

        placed, stored = () if self.custom else self.parts, self.to_json()
        return {
            "condition": self.name,
            "zone": " + ".join(dict.fromkeys(part.zone.name for part in self.parts)),
            "layers": listed(part.layers for part in placed),
            "heads": listed(part.heads for part in placed),
            **{key: stored.get(key) for key in OPERATIONS},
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
        return Condition.of_function(name or getattr(function, "__name__", "custom"), function)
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
        if key not in (*_WHERE, *OPERATIONS):
            raise unknown("key of a condition", key, ("name", "parts", *_WHERE, *OPERATIONS))
    if "zone" not in spec:
        raise InputError(f'The condition {spec!r} names no "zone".')
    zone = parse_zone(spec["zone"])
    operations = [
        kind(checked(value_type, spec[key], key))
        for key, (kind, value_type) in OPERATIONS.items()
        if spec.get(key) is not None
    ]
    keys = " or ".join(str(each.key) for each in operations)
    if len(operations) > 1:
        raise InputError(f"Give {keys}, not both: {spec!r}.")
    if zone.name == "uniform":
        if operations:
            raise InputError(f"The zone 'uniform' levels the whole map, so it takes no {keys}.")
        operations = [Level()]
    layers, heads = (parse_indices(spec.get(noun), noun) for noun in ("layers", "heads"))
    return Part(zone, layers, heads, *operations)


def parse_indices(chosen: Any, noun: str) -> tuple[int, ...] | None:
    """Layers or heads, in order and each once. `None` stands for all."""
    if chosen is None or (isinstance(chosen, str) and chosen == "all"):
        return None
    listed = checked(int | list[int], chosen, noun)
    if listed == []:
        raise InputError(f"{noun} must list one or more whole numbers.")
    return (listed,) if isinstance(listed, int) else tuple(sorted(set(listed)))
