"""Named sweeps, and whatever else a user calls a sweep → a list of conditions."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from mrcjax.errors import InputError, check_choice, unknown
from mrcjax.settings.values import checked, parse_list
from mrcjax.zones.anatomy import Anatomy
from mrcjax.zones.conditions import BASELINE, COUNTERFACTUAL, Condition
from mrcjax.zones.controls import controls_of
from mrcjax.zones.operations import OPERATIONS
from mrcjax.zones.parsing import parse_condition, parse_indices
from mrcjax.zones.zones import FOUR_ZONES, ZONES, parse_zone

_FIVE_ZONES = (*FOUR_ZONES, "all")
_SIX_ZONES = (*FOUR_ZONES, "r2p", "r2q")
#: By which one slot reaches the other, and the answer.
_ROUTES = ("q2p", "p2q", "r2p", "r2q")
Indices = tuple[int, ...] | None


@dataclasses.dataclass(frozen=True)
class _Sweep:
    zones: tuple[str, ...]
    #: Under causal attention the prompt's order empties `q2p` or `p2q`, which is then left out.
    causal_zones: tuple[str, ...]
    layers: Literal["all", "each", "cumulative"] = "all"
    each_head: bool = False
    ranks: tuple[Mapping[str, int], ...] = ({},)


SWEEPS = {
    "layers": _Sweep(_FIVE_ZONES, _SIX_ZONES, "each"),
    "heads": _Sweep(_FIVE_ZONES, _ROUTES, each_head=True),
    "grid": _Sweep(FOUR_ZONES, _ROUTES, "each", each_head=True),
    "each_head": _Sweep(("head",), ("head",), "each", each_head=True),
    "zones": _Sweep(_FIVE_ZONES, _SIX_ZONES),
    "cumulative": _Sweep(FOUR_ZONES, _SIX_ZONES, "cumulative"),
    "topk": _Sweep((*_FIVE_ZONES, "head"), FOUR_ZONES, ranks=({"top_k": 10},)),
    "kth": _Sweep(FOUR_ZONES, FOUR_ZONES, ranks=tuple({"kth": k} for k in range(1, 11))),
    "special": _Sweep(("cls", "mid_sep", "end_sep", "special", "diagonal"), ("sink", "diagonal")),
}


def list_conditions(
    sweep: Any,
    anatomy: Anatomy,
    layers: Iterable[int] | int | str | None = None,
    heads: Iterable[int] | int | str | None = None,
    zones: Sequence[str] | str | None = None,
    *,
    window: int | None = None,
    op: Sequence[str] | str | None = None,
    factor: Sequence[float] | float | None = None,
    controls: bool = False,
) -> list[Condition]:
    """The baseline and the conditions of named sweeps (`"zones,topk"`) or of a list."""
    if isinstance(sweep, str):
        sweeps = {name: _named(name) for name in parse_list(sweep) or [sweep]}
        if window and not any(each.layers == "each" for each in sweeps.values()):
            raise InputError("window is for a sweep over single layers: layers, grid or each_head.")
        chosen = parse_indices(layers, "layers"), parse_indices(heads, "heads")
        operations = _operations(parse_list(op or ()) or ["hide"], factor)
        specs = [
            {**where, **operation}
            for operation, name in itertools.product(operations, sweeps)
            for where in _expand(
                name, anatomy, *chosen, _zones(name, anatomy, zones, operation["op"]), window
            )
        ]
    elif any(choice is not None for choice in (layers, heads, zones)):
        raise InputError("layers, heads and zones narrow a named sweep, not a list of conditions.")
    elif any(choice is not None for choice in (window, op, factor)):
        raise InputError(
            "window, op and factor are for a named sweep. In a list, each condition has its own "
            '"layers", "op" and "factor".'
        )
    else:
        is_list = isinstance(sweep, Iterable) and not isinstance(sweep, Mapping)
        specs = list(sweep) if is_list else [sweep]
    conditions = [parse_condition(spec, anatomy) for spec in specs]
    drawn = [c for each in conditions for c in controls_of(each, anatomy)] if controls else []
    if controls and not drawn:
        raise InputError("controls are for conditions that name heads or a span, and none does.")
    unchanged = [BASELINE, COUNTERFACTUAL] if any(e.patches for e in conditions) else [BASELINE]
    return _distinct([*unchanged, *conditions, *drawn])


def _named(name: str) -> _Sweep:
    if name in SWEEPS:
        return SWEEPS[name]
    if name in ZONES:
        raise InputError(
            f"{name!r} is a zone, not a sweep. Use the sweep 'zones', narrowed to that zone."
        )
    raise unknown("sweep", name, SWEEPS)


def _operations(ops: Sequence[str], factor: Any) -> list[dict[str, Any]]:
    """Each operation that scales is run with each factor."""
    factors = checked(float | list[float] | None, factor, "factor")
    factors = factors if isinstance(factors, list) else [factors]
    for op in ops:
        check_choice("op", op, OPERATIONS)
    scaling = [op for op in ops if OPERATIONS[op].key] or ops
    return [
        {"op": op, "factor": each} for op in ops for each in (factors if op in scaling else [None])
    ]


def _zones(name: str, anatomy: Anatomy, given: Sequence[str] | str | None, op: str) -> list[str]:
    if chosen := parse_list(given or ()):
        return chosen
    usual = SWEEPS[name].causal_zones if anatomy.causal else SWEEPS[name].zones
    if not (zones := [zone for zone in usual if zone in anatomy.zones]):
        known = " and ".join(anatomy.zones)
        raise InputError(f"This model has none of the zones of the sweep {name!r}, only {known}.")
    # What a patch carries need not pass through attention at all.
    if op == "patch" and name == "layers":
        zones.append("mlp:response" if anatomy.causal else "mlp:passage")
    return zones


def _expand(
    name: str,
    anatomy: Anatomy,
    layers: Indices,
    heads: Indices,
    zones: Sequence[str],
    window: int | None,
) -> Iterator[dict[str, Any]]:
    sweep = SWEEPS[name]
    chosen = layers or tuple(range(anatomy.layers))
    each_layer: Sequence[Indices] = [layers]
    if sweep.layers == "each":
        each_layer = _neighbours(chosen, window or 1)
    elif sweep.layers == "cumulative":
        places = range(len(chosen))
        each_layer = [chosen[: at + 1] for at in places] + [chosen[at:] for at in places]
    each_head: Iterable[Any] = (heads or range(anatomy.heads)) if sweep.each_head else [heads]
    for layer, head, zone, ranks in itertools.product(each_layer, each_head, zones, sweep.ranks):
        has_heads = parse_zone(zone).site == "attention"
        yield {"zone": zone, "layers": layer, "heads": head if has_heads else None, **ranks}


def _neighbours(layers: tuple[int, ...], count: int) -> list[Indices]:
    runs = (range(first, first + count) for first in layers)
    if found := [tuple(run) for run in runs if all(layer in layers for layer in run)]:
        return list(found)
    raise InputError(f"window is {count}, but the sweep has no {count} neighbouring layers.")


def _distinct(conditions: Iterable[Condition]) -> list[Condition]:
    named: dict[str, Condition] = {}
    for condition in conditions:
        first = named.setdefault(condition.name, condition)
        if first != condition or first.function is not condition.function:
            raise InputError(f"Two different conditions are named {condition.name!r}. Rename one.")
    return list(named.values())
