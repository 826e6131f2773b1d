"""A batch as a table of tokens: first the baselines', and then each pair's own, end to end."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, UInt32

#: Places in the KV cache. Each computed token has one.
Slots = Int[np.ndarray, " slot"]
_TYPES = {"roles": np.uint32, "is_new": bool, "chooses": bool}


class Tokens(NamedTuple):
    """A *place* is an index into the table. Padding has zeros in every field."""

    ids: Int[Any, "*token"]
    positions: Int[Any, "*token"]
    roles: UInt32[Any, "*token"]
    slots: Int[Any, "*token"]
    #: Whether this batch computes it. The others are only attended to.
    is_new: Bool[Any, "*token"]
    #: Whether it chooses a next token. No other needs the last layer's output.
    chooses: Bool[Any, "*token"]
    #: Below its first layer it is not computed, and the baseline's same token stands in.
    first_layers: Int[Any, "*token"]
    baseline_slots: Int[Any, "*token"]
    #: It attends to the shared prefix: so many tokens of a baseline's prompt, from that place on.
    prefix_starts: Int[Any, "*token"]
    prefix_lengths: Int[Any, "*token"]
    #: So many of its own pair's tokens lie before it.
    earlier: Int[Any, "*token"]
    #: So many tokens attend to it, from itself on. Behind them lies another answer, or pair.
    followers: Int[Any, "*token"]
    #: Which of the batch's masks acts on it.
    entries: Int[Any, "*token"]
    #: Where its counterpart lies in `Patches`.
    patch_slots: Int[Any, "*token"]

    @classmethod
    def blank(cls, count: int) -> "Tokens":
        return cls(*(np.zeros(count, _TYPES.get(name, np.int32)) for name in cls._fields))

    @classmethod
    def joined(cls, parts: Sequence["Tokens"], count: int | None = None) -> "Tokens":
        """Lays them end to end, and pads them to `count` tokens."""
        used = sum(each.length for each in parts)
        whole = cls.blank(count or used)
        for field, arrays in zip(whole, zip(*parts, strict=True), strict=True):
            np.concatenate(arrays, out=field[:used], casting="unsafe")
        return whole

    @property
    def length(self) -> int:
        return len(self.ids)

    def at(self, places: Any) -> "Tokens":
        """On the host."""
        return Tokens(*(field[places] for field in self))

    def take(self, places: Int[Array, "*token"]) -> "Tokens":
        """On the device. A place outside the table gives padding."""
        return Tokens(*(jnp.take(field, places, mode="fill", fill_value=0) for field in self))


def counting(lengths: Int[np.ndarray, " run"]) -> Int[np.ndarray, " token"]:
    """Numbers the tokens within each run.

    >>> counting(np.array([2, 3])).tolist()
    [0, 1, 0, 1, 2]
    """
    return np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths)


class FreeSlots:
    """Hands out the lowest ones first, so that a prompt's keys and values lie together."""

    def __init__(self, slots: range) -> None:
        self._first, self._is_free, self._count = slots.start, np.ones(len(slots), bool), len(slots)

    def __len__(self) -> int:
        return self._count

    def take(self, count: int) -> Slots:
        assert count <= self._count
        taken = np.flatnonzero(self._is_free)[:count]
        self._is_free[taken] = False
        self._count -= count
        return taken + self._first

    def give(self, slots: Slots) -> None:
        self._is_free[slots - self._first] = True
        self._count += len(slots)
