"""Dealing work out evenly, to hosts or to the streams of a host's devices."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

Shares = list[Int[np.ndarray, " item"]]
#: Pairs are dealt out one by one only if a share of them costs so many of their baselines.
_WORTH_A_BASELINE = 10
#: With so many windows for each worker, whole ones even out.
_PLENTY = 4


def balance(costs: Float[np.ndarray, " item"], workers: int) -> Shares:
    """The dearest first, each to the idlest worker."""
    loads, owner = np.zeros(workers), np.zeros(len(costs), int)
    for item in np.argsort(-costs, kind="stable"):
        owner[item] = loads.argmin()
        loads[owner[item]] += costs[item]
    return [np.flatnonzero(owner == worker) for worker in range(workers)]


def in_order(costs: Float[np.ndarray, " item"], workers: int) -> Int[np.ndarray, " item"]:
    """Each item's worker, where neighbours stay together."""
    return (
        ((np.cumsum(costs) - costs / 2) / costs.sum() * workers).astype(int).clip(max=workers - 1)
    )


class Dealt(NamedTuple):
    """An item is a window with some of its pairs. The first items are the windows, in order."""

    windows: Int[np.ndarray, " item"]
    wanted: Bool[np.ndarray, "item condition"]
    shares: Shares


def deal_pairs(
    wanted: Bool[np.ndarray, "window condition"],
    flops: Float[np.ndarray, "window condition"],
    movable: Bool[np.ndarray, " condition"],
    workers: int,
    lengths: Int[np.ndarray, " window"] | None,
) -> Dealt:
    """With `lengths`, like ones go together, since they fill one another's batches.

    Of a few dear windows, some are shared by two workers, which each decode the baseline. A pair
    that may equal the baseline must stay with the one that is kept, and so must not be `movable`.
    """
    costs = flops * (wanted | (np.arange(wanted.shape[1]) == 0))
    windows, is_dear = (
        np.arange(len(costs)),
        costs.sum() > _WORTH_A_BASELINE * workers * costs[:, 0].max(),
    )
    if len(costs) < _PLENTY * workers and is_dear:
        owners = in_order(costs.ravel(), workers).reshape(costs.shape)
        owners = np.where(movable & (costs > 0), owners, owners[:, :1])
        others = [(at, each) for at in windows for each in np.unique(owners[at])[1:]]
        windows, owner = np.array([*zip(windows, owners[:, 0], strict=True), *others]).T
        wanted = wanted[windows] & (owners[windows] == owner[:, None])
    elif lengths is None:
        return Dealt(windows, wanted, balance(costs.sum(1), workers))
    else:
        order = np.argsort(lengths, kind="stable")
        owner = in_order(costs.sum(1)[order], workers)[np.argsort(order)]
    return Dealt(windows, wanted, [np.flatnonzero(owner == each) for each in range(workers)])
