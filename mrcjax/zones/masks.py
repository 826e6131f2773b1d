"""Conditions as arrays, and what they do to attention scores."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, UInt8

from mrcjax.errors import InputError
from mrcjax.zones.conditions import Anatomy, Condition, Part, parse_condition
from mrcjax.zones.effects import EFFECTS
from mrcjax.zones.zones import ITSELF, ROLES

#: Stands for minus infinity where that would turn into NaN.
VERY_LOW = -1e30


class _Indexable:
    """Indexes all arrays of a pytree alike, which lead with the same axes."""

    def __getitem__(self, index: Any) -> Self:
        return jax.tree.map(lambda array: array[index], self)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Rule(_Indexable):
    """A part of a condition that depends on the scores, such as `top_k` or `uniform`."""

    #: The part's zone, empty in the layers and heads that it leaves alone.
    table: UInt8[Any, "*layer head role"]
    numbers: Float[Any, "*layer head number"]
    effect: str = dataclasses.field(metadata={"static": True})
    size: int = dataclasses.field(metadata={"static": True})


ScoreRules = tuple[Rule, ...]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Hiding(_Indexable):
    """A whole condition as data, so that one compiled program serves many conditions."""

    table: UInt8[Any, "*layer head role"]
    rules: ScoreRules = ()

    @classmethod
    def of(cls, condition: Condition, anatomy: Anatomy) -> "Hiding":
        table, rules = np.zeros((anatomy.layers, anatomy.heads, len(ROLES)), np.uint8), []
        for part in () if condition.custom else condition.parts:
            operation, placed = part.operation, place(part, anatomy)
            if operation.effect:
                numbers = np.tile(np.array(operation.numbers, np.float32), (*table.shape[:2], 1))
                rules.append(Rule(placed, numbers, operation.effect, operation.size))
            else:
                table |= placed
        return cls(table, tuple(sorted(rules, key=lambda rule: list(EFFECTS).index(rule.effect))))

    @property
    def layers(self) -> Bool[np.ndarray, " layer"]:
        """Those in which it acts."""
        return np.any([self.table, *(rule.table for rule in self.rules)], (0, 2, 3))

    def mask(self, roles: UInt8[ArrayLike, " token"]) -> "Mask":
        return Mask(cells(self.table, roles), self.rules)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Mask(_Indexable):
    """A condition applied to one window."""

    hidden: Bool[Any, "*layer head row col"]
    rules: ScoreRules = ()

    def mask(self, roles: UInt8[ArrayLike, " token"]) -> "Mask":
        return self


def place(part: Part, anatomy: Anatomy) -> UInt8[np.ndarray, "layer head role"]:
    """A part's zone in its own layers and heads."""
    table = np.zeros((anatomy.layers, anatomy.heads, len(ROLES)), np.uint8)
    where = np.ix_(part.layers or range(anatomy.layers), part.heads or range(anatomy.heads))
    table[where] = part.zone.table
    return table


def cells(
    table: UInt8[ArrayLike, "*map role"], roles: UInt8[ArrayLike, " token"], xp: Any = jnp
) -> Bool[Array, "*map row col"]:
    """The cells that a zone's table covers in a window. Padding lies in no zone."""
    table, roles = xp.asarray(table), xp.asarray(roles, np.uint8)
    has_role = (roles[:, None] >> xp.arange(len(ROLES), dtype=np.uint8)) & 1
    columns = xp.bitwise_or.reduce(table[..., None, :] * has_role, axis=-1)
    flags = roles | xp.eye(len(roles), dtype=np.uint8) * ITSELF
    return (columns[..., None] & flags) != 0


def zone_mask(
    condition: Any, roles: UInt8[ArrayLike, " token"], anatomy: Anatomy
) -> Bool[Array, "layer head row col"]:
    """The cells that a condition hides in a window. True hides.

    `condition` is a zone's name or an entry of a conditions file. Parts with `top_k`, `kth` or
    `uniform` have no fixed cells: they are left out here, and come from `score_rules`.

    >>> mask = zone_mask({"zone": "p2q", "layers": [0]}, window.roles, model.anatomy)
    >>> logits = model.network(window.ids, window.roles, mask)
    """
    parsed = parse_condition(condition, anatomy)
    hiding = Hiding.of(parsed, anatomy)
    if parsed.function or (hiding.rules and not hiding.table.any()):
        raise InputError(
            f"{parsed.name!r} hides no fixed cells, so it has no mask: see score_rules."
        )
    return dense_mask(hiding.table, roles)


def score_rules(condition: Any, anatomy: Anatomy) -> ScoreRules | None:
    """A condition's `top_k`, `kth` and `uniform` parts, for the network's `rules` argument."""
    return Hiding.of(parse_condition(condition, anatomy), anatomy).rules or None


def dense_mask(
    table: UInt8[np.ndarray, "layer head role"], roles: UInt8[ArrayLike, " token"]
) -> Bool[Array, "layer head row col"]:
    """Like `cells`, but what all layers or heads share is computed once and broadcast."""
    shared = table[:1] if (table == table[:1]).all() else table
    shared = shared[:, :1] if (shared == shared[:, :1]).all() else shared
    hidden = cells(shared, roles)
    return jnp.broadcast_to(hidden, (*table.shape[:2], *hidden.shape[2:]))


def apply_masks(
    scores: Float[Array, "head row col"],
    absent: Bool[Array, "#head #row col"],
    roles: UInt8[Array, " token"],
    masks: Sequence[Mask | Hiding],
) -> tuple[Float[Array, "head row col"], Bool[Array, "#head #row col"]]:
    """One layer's scores and hidden cells. Each mask acts on what the earlier ones leave."""
    hidden = absent
    for mask in (each.mask(roles) for each in masks):
        before, hidden = hidden, hidden | mask.hidden
        for rule in mask.rules:
            zone = cells(rule.table, roles) & ~before
            scores, hidden = EFFECTS[rule.effect](scores, hidden, zone, rule.numbers, rule.size)
    return scores, hidden
