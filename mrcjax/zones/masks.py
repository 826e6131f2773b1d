"""Conditions as arrays, and what they do to attention scores."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, UInt32

from mrcjax.errors import InputError
from mrcjax.zones.anatomy import Anatomy
from mrcjax.zones.conditions import Condition, Part
from mrcjax.zones.controls import drawn_spans
from mrcjax.zones.effects import EFFECTS, Treated, base_roles
from mrcjax.zones.operations import Function, Operation, Zero
from mrcjax.zones.parsing import parse_condition
from mrcjax.zones.zones import Site

#: Stands for minus infinity where that would turn into NaN.
VERY_LOW = -1e30
#: A table has room for one of these numbers of zones, so that few programs serve all tables.
_ZONES_IN_A_HEAD = (4, 32)

#: For each head, the `Zone.flags` of the zones that are in play there, and then zeros.
ZoneTable = UInt32[Any, "*layer head zone 3"]


class Sides(NamedTuple):
    """The roles of a map's rows and columns, which need not be the same tokens."""

    rows: UInt32[Any, " row"]
    cols: UInt32[Any, " col"]
    #: Where the two are one token.
    itself: Bool[Any, "#row #col"]
    #: Of the columns, in their window.
    positions: Int[Any, " col"] | None = None

    @classmethod
    def square(cls, roles: UInt32[ArrayLike, " token"], xp: Any = jnp) -> "Sides":
        roles = xp.asarray(roles, np.uint32)
        return cls(roles, roles, xp.eye(len(roles), dtype=bool), xp.arange(len(roles)))


class _Indexable:
    """Indexes all arrays of a pytree alike, which lead with the same axes."""

    def __getitem__(self, index: Any) -> Self:
        return jax.tree.map(lambda array: array[index], self)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Rule(_Indexable):
    """A part of a condition that does more than hide fixed cells, such as `top_k` or `zero`."""

    #: The part's zone, empty in the layers and heads that it leaves alone; or a function's cells.
    table: ZoneTable | Bool[Any, "*layer head row col"]
    #: A patch has none until a program fills them in: see `Patches`.
    numbers: Float[Any, "*layer head number"]
    effect: str = dataclasses.field(metadata={"static": True})
    size: int = dataclasses.field(metadata={"static": True})
    #: At a feed-forward block, all heads hold the same zone and numbers.
    site: Site = dataclasses.field(default="attention", metadata={"static": True})

    @classmethod
    def of(cls, operation: Operation, table: Any, site: Site = "attention") -> "Rule":
        assert operation.effect
        numbers = np.tile(np.array(operation.numbers, np.float32), (*table.shape[:2], 1))
        return cls(table, numbers, operation.effect, operation.size, site)

    def cells(self, sides: Sides) -> Bool[Array, "*layer head row col"]:
        found = self.table if self.table.dtype == bool else cells(self.table, sides)
        if self.effect != "hide_columns":
            return found
        first, stop = jnp.moveaxis(self.numbers, -1, 0)[..., None, None]
        return found & (first <= sides.positions) & (sides.positions < stop)


ScoreRules = tuple[Rule, ...]


class _Ruled(_Indexable):
    rules: ScoreRules

    @property
    def ranks(self) -> bool:
        """Whether it ranks a zone's cells, so that what it does to a row depends on the others."""
        return any(rule.size for rule in self.rules)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Intervention(_Ruled):
    """A whole condition as data, so that one compiled program serves many conditions."""

    table: ZoneTable
    rules: ScoreRules = ()

    @classmethod
    def of(cls, condition: Condition, anatomy: Anatomy) -> "Intervention":
        parts = acting_parts(condition)
        rules = [
            Rule.of(part.operation, place([part], anatomy), part.site)
            for part in parts
            if part.operation.effect
        ]
        table = place([part for part in parts if not part.operation.effect], anatomy)
        return cls(table, tuple(rules))

    @property
    def heads(self) -> Bool[np.ndarray, "layer head"]:
        """Those in which it acts."""
        tables = self.table, *(rule.table for rule in self.rules)
        return np.logical_or.reduce([each.any((-2, -1)) for each in tables])

    def mask(self, sides: Sides) -> "Mask":
        return Mask(cells(self.table, sides), self.rules)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Mask(_Ruled):
    """A condition applied to one window."""

    hidden: Bool[Any, "*layer head row col"]
    rules: ScoreRules = ()

    def mask(self, sides: Sides) -> "Mask":
        return self


def acting_parts(condition: Condition) -> list[Part]:
    """Those on zones that change something, in the order in which they act."""
    order, parts = [None, *EFFECTS], []
    for part in condition.parts:
        if part.operation.is_idle or isinstance(part.operation, Function):
            continue
        if part.site == "mlp" and not part.operation.effect:
            part = dataclasses.replace(part, operation=Zero())
        parts.append(drawn_spans(part) if condition.draws("tokens") else part)
    return sorted(parts, key=lambda part: order.index(part.operation.effect))


def place(parts: Sequence[Part], anatomy: Anatomy) -> ZoneTable:
    """The parts' zones, each in its own layers and heads."""
    size = anatomy.layers, anatomy.heads
    where: dict[tuple[int, int, int], Any] = {}
    for part in parts:
        flags = part.zone.flags(anatomy.spans)
        where[flags] = where.get(flags, False) | part.places(*size)
    most = np.max(sum(where.values(), 0))
    if most > _ZONES_IN_A_HEAD[-1]:
        raise InputError(f"A condition may have {_ZONES_IN_A_HEAD[-1]} zones in one head at most.")
    table = np.zeros((*size, min(n for n in _ZONES_IN_A_HEAD if n >= most), 3), np.uint32)
    used = np.zeros(size, int)
    for flags, chosen in sorted(where.items(), key=lambda entry: entry[0]):
        table[chosen, used[chosen]] = flags
        used += chosen
    return table


def cells(table: ZoneTable, sides: Sides, xp: Any = jnp) -> Bool[Array, "*layer head row col"]:
    """The cells that a table's zones cover in a map. Padding lies in no zone."""
    rows, unless, cols = xp.moveaxis(xp.asarray(table)[..., None], -2, 0)
    bits = np.uint32(1) << np.arange(rows.shape[-2], dtype=np.uint32)[:, None]

    def packed(is_in: Any) -> Any:
        """A bit for each zone, so that a cell costs one comparison however many there are."""
        return (is_in * bits).sum(-2, dtype=np.uint32)

    in_rows = packed((sides.rows & rows != 0) & (sides.rows & unless == 0))
    in_cols, own = packed(sides.cols & cols != 0), packed(cols == 0)
    return in_rows[..., None] & (in_cols[..., None, :] | sides.itself * own[..., None]) != 0


def zone_mask(
    condition: Any, roles: UInt32[ArrayLike, " token"], anatomy: Anatomy
) -> Bool[Array, "layer head row col"]:
    """The cells that a condition hides in a window. True hides.

    `condition` is a zone's name or an entry of a conditions file. Parts with `top_k`, `kth`,
    `uniform` or an `op` hide no fixed cells: they are left out here, and come from `score_rules`.

    >>> mask = zone_mask({"zone": "p2q", "layers": [0]}, window.roles, model.anatomy)
    >>> logits = model.network(window.ids, window.roles, mask)
    """
    parsed = parse_condition(condition, anatomy)
    intervention = Intervention.of(parsed, anatomy)
    if parsed.function or (intervention.rules and not intervention.table.any()):
        raise InputError(
            f"{parsed.name!r} hides no fixed cells, so it has no mask: see score_rules."
        )
    return dense_mask(intervention.table, roles)


def score_rules(condition: Any, anatomy: Anatomy) -> ScoreRules | None:
    """A condition's parts that hide no fixed cells, for the network's `rules` argument."""
    rules = Intervention.of(parse_condition(condition, anatomy), anatomy).rules
    for op in {rule.effect for rule in rules} & {"mean", "patch"}:
        raise InputError(f"The op {op} takes its values from data: use run_sweep.")
    return rules or None


def dense_mask(
    table: ZoneTable, roles: UInt32[ArrayLike, " token"]
) -> Bool[Array, "layer head row col"]:
    """Like `cells`, but what all layers or heads share is computed once and broadcast."""
    shared = table[:1] if (table == table[:1]).all() else table
    shared = shared[:, :1] if (shared == shared[:, :1]).all() else shared
    hidden = cells(shared, Sides.square(roles))
    return jnp.broadcast_to(hidden, (*table.shape[:2], *hidden.shape[2:]))


def apply_masks(
    scores: Float[Array, "head row col"],
    absent: Bool[Array, "#head #row col"],
    sides: Sides,
    masks: Sequence[Mask | Intervention],
) -> Treated:
    """One layer's attention. Each mask acts on the cells that the earlier ones leave."""
    now = Treated(scores, absent)
    for mask in (each.mask(sides) for each in masks):
        before, now = now.hidden, now._replace(hidden=now.hidden | mask.hidden)
        for rule in (each for each in mask.rules if each.site == "attention"):
            zone = rule.cells(sides) & ~before
            now = EFFECTS[rule.effect](now, zone, sides.rows, rule.numbers, rule.size)
    return now


def mlp_treatment(
    masks: Sequence[Mask | Intervention], roles: UInt32[Array, "*row"]
) -> Callable[[Array], Array] | None:
    """Gives what one layer's masks do to its feed-forward output, as `Block.feed` takes it.

    Before their axis of heads, the masks may have axes that broadcast against the roles.
    """
    rules = [rule for mask in masks for rule in mask.rules if rule.site == "mlp"]
    if not rules:
        return None

    def treat(output: Float[Array, "row width"]) -> Float[Array, "row width"]:
        for rule in rules:
            is_inside = (roles[..., None] & rule.table[..., 0, :, 0] != 0).any(-1)
            by_role = output.reshape(*roles.shape, -1)
            treated = _mlp_output(rule, by_role, roles).reshape(output.shape)
            is_kept = ~is_inside.reshape(-1, 1) | jnp.isnan(treated)
            output = jnp.where(is_kept, output, treated.astype(output.dtype))
        return output

    return treat


def _mlp_output(
    rule: Rule, output: Float[Array, "*row width"], roles: UInt32[Array, "*row"]
) -> Float[Array, "..."]:
    """Gives what a rule would make of every row. A patch has NaN where it has nothing to put in."""
    if rule.effect == "patch":
        return rule.numbers
    numbers = rule.numbers[..., 0, :]
    if rule.effect == "mean":
        means = numbers.reshape(*numbers.shape[:-1], -1, output.shape[-1])
        return (base_roles(roles)[..., None] * means).sum(-2)
    return output * numbers
