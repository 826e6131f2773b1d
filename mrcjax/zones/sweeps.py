"""Named sweeps, and whatever else a user calls a sweep → a list of conditions."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from mrcjax.errors import InputError, unknown
from mrcjax.zones.conditions import BASELINE, Anatomy, Condition, parse_condition, parse_indices
from mrcjax.zones.zones import FOUR_ZONES, ZONES

_FIVE_ZONES = (*FOUR_ZONES, "all")


@dataclasses.dataclass(frozen=True)
class _Sweep:
    zones: tuple[str, ...]
    each_layer: bool = False
    each_head: bool = False
    ranks: tuple[Mapping[str, int], ...] = ({},)


SWEEPS = {
    "layers": _Sweep(_FIVE_ZONES, each_layer=True),
    "heads": _Sweep(_FIVE_ZONES, each_head=True),
    "grid": _Sweep(FOUR_ZONES, each_layer=True, each_head=True),
    "each_head": _Sweep(("head",), each_layer=True, each_head=True),
    "zones": _Sweep(_FIVE_ZONES),
    "topk": _Sweep((*_FIVE_ZONES, "head"), ranks=({"top_k": 10},)),
    "kth": _Sweep(FOUR_ZONES, ranks=tuple({"kth": k} for k in range(1, 11))),
    "special": _Sweep(("cls", "mid_sep", "end_sep", "special", "diagonal")),
}


def list_conditions(
    sweep: Any,
    anatomy: Anatomy,
    layers: Iterable[int] | None = None,
    heads: Iterable[int] | None = None,
    zones: Sequence[str] | None = None,
) -> list[Condition]:
    """The baseline and the conditions of named sweeps (`"zones,topk"`) or of a list."""
    if isinstance(sweep, str):
        chosen = parse_indices(layers, "layers"), parse_indices(heads, "heads")
        zones = zones.split(",") if isinstance(zones, str) else zones
        names = [name.strip() for name in sweep.split(",")]
        specs = [spec for name in names for spec in _expand(name, anatomy, *chosen, zones)]
    elif any(choice is not None for choice in (layers, heads, zones)):
        raise InputError("layers, heads and zones narrow a named sweep, not a list of conditions.")
    else:
        is_list = isinstance(sweep, Iterable) and not isinstance(sweep, Mapping)
        specs = list(sweep) if is_list else [sweep]
    return _distinct([BASELINE, *(parse_condition(spec, anatomy) for spec in specs)])


def _expand(
    name: str,
    anatomy: Anatomy,
    layers: tuple[int, ...] | None,
    heads: tuple[int, ...] | None,
    zones: Sequence[str] | None,
) -> Iterator[dict[str, Any]]:
    if name not in SWEEPS:
        if name in ZONES:
            raise InputError(
                f"{name!r} is a zone, not a sweep. Use the sweep 'zones', narrowed to that zone."
            )
        raise unknown("sweep", name, SWEEPS)
    sweep = SWEEPS[name]
    zones = zones or [zone for zone in sweep.zones if zone in anatomy.zones]
    if not zones:
        known = " and ".join(anatomy.zones)
        raise InputError(f"This model has none of the zones of the sweep {name!r}, only {known}.")
    each_layer: Iterable[Any] = (layers or range(anatomy.layers)) if sweep.each_layer else [layers]
    each_head: Iterable[Any] = (heads or range(anatomy.heads)) if sweep.each_head else [heads]
    for layer, head, zone, ranks in itertools.product(each_layer, each_head, zones, sweep.ranks):
        yield {"zone": zone, "layers": layer, "heads": head, **ranks}


def _distinct(conditions: Iterable[Condition]) -> list[Condition]:
    named: dict[str, Condition] = {}
    for condition in conditions:
        first = named.setdefault(condition.name, condition)
        if first != condition or first.function is not condition.function:
            raise InputError(f"Two different conditions are named {condition.name!r}. Rename one.")
    return list(named.values())
