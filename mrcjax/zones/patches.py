"""What the operation `patch` puts in, as it lies on the device."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, UInt32

from mrcjax.zones.masks import Intervention, Mask, Rule

Masks = Sequence[Intervention | Mask]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Patches:
    """The outputs of the sources' baselines. Each row has a slot, and slot 0 stands for none."""

    #: The flags of the zones that are patched.
    zones: UInt32[Any, "zone 3"]
    #: Each zone's part of the heads' outputs.
    heads: Float[Array, "layer zone slot head*head_dim"]
    mlp: Float[Array, "layer slot width"]
    head_dim: int = dataclasses.field(metadata={"static": True})

    def filled(self, masks: Masks, layer: Any, slots: Int[Array, " row"]) -> list[Any]:
        """Gives one layer's masks, with the outputs in those slots as their patches' numbers."""

        def of_rule(rule: Rule) -> Rule:
            if rule.effect != "patch":
                return rule
            if rule.site == "mlp":
                outputs = self.mlp[layer, slots][None]
            else:
                # All heads in which a rule acts have the same zone.
                zone = (self.zones == rule.table[:, 0].max(0)).all(1).argmax()
                outputs = self.heads[layer, zone, slots].reshape(len(slots), -1, self.head_dim)
                outputs = outputs.swapaxes(0, 1)
            return dataclasses.replace(rule, numbers=jnp.where(slots[:, None], outputs, jnp.nan))

        return [dataclasses.replace(e, rules=tuple(map(of_rule, e.rules))) for e in masks]

    def filled_by_row(self, masks: Masks, layer: Any, slots: Int[Array, " row"]) -> list[Any]:
        """Takes masks that lead with an axis of rows."""
        return jax.vmap(lambda own, slot: self.filled(own, layer, slot[None]))(masks, slots)


class Patching(NamedTuple):
    """What a batch's patches put into one layer."""

    patches: Patches
    layer: Any
    slots: Int[Any, "*window token"]

    def filled(self, masks: Masks, tokens: Int[Array, " row"]) -> list[Any]:
        return self.patches.filled(masks, self.layer, self.slots.at[tokens].get(mode="clip"))


def has_patch(masks: Masks) -> bool:
    return any(rule.effect == "patch" for mask in masks for rule in mask.rules)
