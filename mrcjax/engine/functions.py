"""Users' mask functions: calling them, and knowing them again by the masks that they make."""

import hashlib
import itertools
import logging
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool

from mrcjax.data.examples import Example
from mrcjax.errors import InputError
from mrcjax.models.model import Model
from mrcjax.models.network import Network
from mrcjax.prompts.pairs import Windowing
from mrcjax.prompts.windows import Window
from mrcjax.zones.conditions import Anatomy, Condition
from mrcjax.zones.masks import Hiding, cells

_log = logging.getLogger(__name__)


def custom_mask(
    condition: Condition, window: Window, anatomy: Anatomy
) -> Bool[np.ndarray, "layer head row col"]:
    assert condition.function
    mask = np.asarray(condition.function(window))
    shape = (anatomy.layers, anatomy.heads, len(window), len(window))
    if mask.dtype != bool:
        raise InputError(f"The mask {condition.name!r} must give booleans, not {mask.dtype}.")
    try:
        return np.broadcast_to(mask, shape)
    except ValueError:
        raise InputError(
            f"The mask {condition.name!r} gave the shape {mask.shape}, which does not "
            f"broadcast to [layers, heads, L, L] = {list(shape)}."
        ) from None


def hides_a_cell(
    masks: Bool[np.ndarray, "*mask layer head row col"], window: Window, network: Network
) -> Bool[np.ndarray, "*mask"]:
    """Whether each mask, padded or not, covers a cell to which the model would attend."""
    anatomy, place = network.anatomy, np.arange(len(window))
    attended = np.any([cells(zone.table, window.roles, np) for zone in anatomy.attends], 0)
    found = np.zeros(masks.shape[:-4], bool)
    for layer, trained in enumerate(Hiding.of(network.trained_mask, anatomy).table):
        left = attended & ~cells(trained, window.roles, np) if trained.any() else attended
        if anatomy.radii:
            left = left & (abs(place[:, None] - place) <= anatomy.radii[layer])
        found |= (masks[..., layer, :, : len(place), : len(place)] & left).any((-3, -2, -1))
    return found


def warn_of_empty_masks(
    conditions: Sequence[Condition], model: Model, windowing: Windowing, examples: Sequence[Example]
) -> None:
    """A slip in a function would otherwise pass for a finding of "no effect"."""
    for condition in (each for each in conditions if each.function):
        windows = itertools.chain.from_iterable(model.prompt(windowing).windows(examples))
        if not any(
            hides_a_cell(custom_mask(condition, window, model.anatomy), window, model.network)
            for window in windows
        ):
            _log.warning("The mask %r hides nothing in any window.", condition.name)


def fingerprint_masks(
    conditions: Sequence[Condition], model: Model, windowing: Windowing, examples: Sequence[Example]
) -> dict[str, str]:
    """By name. Every window counts, since an edit to a function may touch only a few."""
    contents = {each: hashlib.sha256() for each in conditions if each.function}
    for windows in model.prompt(windowing).windows(examples if contents else ()):
        for window in windows:
            for condition, content in contents.items():
                content.update(np.packbits(custom_mask(condition, window, model.anatomy)).data)
    return {condition.name: content.hexdigest()[:16] for condition, content in contents.items()}
