"""What users write, and what folders store → conditions."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from mrcjax.errors import InputError, unknown
from mrcjax.settings.values import checked, from_record, parse_whole_numbers
from mrcjax.zones.anatomy import Anatomy
from mrcjax.zones.conditions import Condition, Control, Head, Part
from mrcjax.zones.operations import HIDE, MLP_EFFECTS, RANKS, Level, Operation, parse_operation
from mrcjax.zones.zones import parse_zone

_WHERE = ("layers", "heads", "at", "keep")
_KEYS = (*_WHERE, "op", "factor")


def parse_condition(spec: Any, anatomy: Anatomy | None = None) -> Condition:
    """A zone's name, a mask function, or an entry of a conditions file."""
    condition = _parse(spec)
    if anatomy and "choices" in anatomy.spans:
        parts = (dataclasses.replace(e, zone=e.zone.with_span("choices")) for e in condition.parts)
        condition = dataclasses.replace(condition, parts=tuple(parts))
    if anatomy:
        condition.check(anatomy)
    return condition


def stored_condition(stored: Mapping[str, Any]) -> Condition:
    """The inverse of `Condition.to_json`."""
    rest = {key: value for key, value in stored.items() if key not in ("control", "custom")}
    if "custom" in stored:
        condition = _parse_function(rest.pop("name"), rest | {"mask": None})
    else:
        condition = Condition(stored["name"]) if stored.get("parts") == [] else _parse(rest)
    if "control" not in stored:
        return condition
    control = from_record(Control, stored["control"], "A condition's control")
    return dataclasses.replace(condition, control=control)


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
    if callable(rest.get("mask")):
        return _parse_function(name, rest)
    specs = rest.pop("parts") if "parts" in rest else None
    if specs is not None and (rest or not isinstance(specs, list | tuple) or not specs):
        raise InputError(f'A joint condition has only a "name" and a list of "parts": {spec!r}.')
    parts = tuple(_parse_part(each) for each in specs or [rest])
    return Condition(name or " + ".join(part.name for part in parts), parts)


def _parse_function(name: str | None, spec: Mapping[str, Any]) -> Condition:
    for key in spec:
        if key not in ("mask", *_KEYS):
            raise unknown("key of a mask function's condition", key, ("name", "mask", *_KEYS))
    if spec.get("op") == "patch":
        raise InputError("A mask function's cells cannot be patched. Name them with spans.")
    found = Condition.of_function("", spec["mask"], _parse_operation(spec), **_parse_where(spec))
    own = getattr(spec["mask"], "__name__", "custom")
    return dataclasses.replace(found, name=name or found.parts[0].name.replace("custom", own, 1))


def _parse_part(spec: Any) -> Part:
    spec = {"zone": spec} if isinstance(spec, str) else spec
    if not isinstance(spec, Mapping):
        raise InputError(f'A part looks like {{"zone": "p2q", "layers": [0]}}, not {spec!r}.')
    for key in spec:
        if key not in ("zone", *_KEYS, *RANKS):
            raise unknown("key of a condition", key, ("name", "parts", "zone", *_KEYS, *RANKS))
    if "zone" not in spec:
        raise InputError(f'The condition {spec!r} names no "zone".')
    zone, operation = parse_zone(spec["zone"]), _parse_operation(spec)
    if zone.name == "uniform":
        if operation != HIDE:
            given = next(iter(operation.to_json()))
            raise InputError(f"The zone 'uniform' levels the whole map, so it takes no {given}.")
        operation = Level()
    part = Part(zone, operation=operation, **_parse_where(spec))
    if part.site == "mlp" and (part.heads or part.at or part.keep):
        raise InputError(f"A feed-forward block has no heads, so {zone.name!r} takes only layers.")
    if part.site == "mlp" and operation.effect not in (None, *MLP_EFFECTS):
        raise InputError(f"{zone.name!r} takes the op hide, zero, mean, patch or scale_weights.")
    return part


def _parse_operation(spec: Mapping[str, Any]) -> Operation:
    ranks = [
        kind(checked(value_type, spec[key], key))
        for key, (kind, value_type) in RANKS.items()
        if spec.get(key) is not None
    ]
    if len(ranks) > 1:
        raise InputError(f"Give {' or '.join(RANKS)}, not both: {spec!r}.")
    operation = parse_operation(spec.get("op"), spec.get("factor"))
    if ranks and operation != HIDE:
        raise InputError(f"{ranks[0].key} hides cells, so it takes no other op: {spec!r}.")
    return ranks[0] if ranks else operation


def _parse_where(spec: Mapping[str, Any]) -> dict[str, Any]:
    layers, heads = (parse_indices(spec.get(noun), noun) for noun in ("layers", "heads"))
    at, keep = (_parse_heads(spec.get(key), key) for key in ("at", "keep"))
    if spec.get("at") is not None and not at:
        raise InputError("at must list one or more [layer, head] pairs.")
    if at and (layers or heads):
        raise InputError(
            f"at stands in place of layers and heads; give one or the other: {spec!r}."
        )
    return {"layers": layers, "heads": heads, "at": at, "keep": keep}


def _parse_heads(listed: Any, key: str) -> tuple[Head, ...]:
    pairs = checked(list[tuple[int, int]] | None, listed, f"{key}, as [layer, head] pairs,")
    return tuple(sorted(set(pairs or ())))


def parse_indices(chosen: Any, noun: str) -> tuple[int, ...] | None:
    """Layers or heads, in order and each once. `None` stands for all, and `"2-5"` includes 5."""
    if chosen is None or (isinstance(chosen, str) and chosen == "all"):
        return None
    listed = checked(list[int], parse_whole_numbers(chosen), noun)
    if not listed:
        raise InputError(f"{noun} must list one or more whole numbers.")
    return tuple(sorted(set(listed)))
