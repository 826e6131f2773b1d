"""A patch's share of the counterfactual's effect: a ratio of two means, with Fieller's interval."""

import dataclasses

import numpy as np
from jaxtyping import Float

from mrcjax.analysis.changes import changes_of
from mrcjax.analysis.groups import RunGroup
from mrcjax.analysis.intervals import total_and_reach
from mrcjax.analysis.samples import Sample
from mrcjax.zones.conditions import COUNTERFACTUAL

_COLUMNS = "share", "share_low", "share_high"


def share_columns(group: RunGroup, sample: Sample) -> dict[str, Float[np.ndarray, " condition"]]:
    """Takes the finest metric, on the questions that count for both. Only a patch has a share.

    The interval holds each θ for which `change - θ × effect` may have a mean of zero. It is
    unbounded if the effect itself may be zero.
    """
    found = np.full((3, len(group.conditions)), np.nan)
    patches = [at for at, each in enumerate(group.conditions) if each.patches]
    if not patches:
        return dict(zip(_COLUMNS, found, strict=True))
    changes = changes_of(sample, sample.metrics[-1])
    effect = changes.weighted[:, [group.conditions.index(COUNTERFACTUAL)]]
    own = changes.weighted[:, patches] + 0 * effect
    effect = effect + 0 * own

    def squared(values: np.ndarray, is_drawn: bool = True) -> tuple[np.ndarray, np.ndarray]:
        unseen = changes.unseen_variance[patches] * is_drawn
        part = dataclasses.replace(changes, weighted=values, unseen_variance=unseen)
        total, reach = total_and_reach(part, sample.clusters)
        return total, reach**2

    (x, _), (y, yy) = squared(own), squared(effect, is_drawn=False)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(y != 0, x / y, np.nan)
        # Around the estimate, the squared reach is rr - 2 δ ry + δ² yy for θ = share + δ.
        rest = own - np.nan_to_num(share)[:, None] * effect
        rr, moved = squared(rest)[1], squared(rest - effect)[1]
        ry, room = (rr + yy - moved) / 2, y**2 - yy
        half = np.sqrt(ry**2 + room * rr)
        low = np.where(room > 0, share + (-ry - half) / room, -np.inf)
        high = np.where(room > 0, share + (-ry + half) / room, np.inf)
    found[:, patches] = np.where(np.isnan(share), np.nan, [share, low, high])
    return dict(zip(_COLUMNS, found, strict=True))
