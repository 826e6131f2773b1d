"""The same sweep in nnsight, whose `skip` lets a pass start at the masked layer."""

from collections.abc import Sequence

import nnsight
import torch

from benchmarks.torch_sweep import TorchLoop, layers_of
from mrcjax.zones.anatomy import Anatomy
from mrcjax.zones.conditions import Condition


class NnsightLoop(TorchLoop):
    def __init__(self, name: str, anatomy: Anatomy, precision: str) -> None:
        super().__init__(name, anatomy, precision)
        self.traced = nnsight.NNsight(self.model)
        self.blocks = layers_of(getattr(self.traced, self.model.base_model_prefix))
        self.baseline: Sequence[torch.Tensor] = ()

    def begin(self, ids: torch.Tensor, roles: torch.Tensor) -> None:
        output = self.model(**self.inputs(ids, roles, 1), output_hidden_states=True)
        self.baseline = output.hidden_states

    def logits(
        self, ids: torch.Tensor, roles: torch.Tensor, layer: int, conditions: Sequence[Condition]
    ) -> tuple[torch.Tensor, torch.Tensor]:
        allowed = self.allowed(roles, conditions)
        states = self.baseline[layer].expand(len(conditions), -1, -1)
        with self.traced.trace(**self.inputs(ids, roles, len(conditions))):
            for earlier in range(layer):
                self.blocks[earlier].skip(states)
            args, kwargs = self.blocks[layer].inputs
            self.blocks[layer].inputs = (args[0], allowed, *args[2:]), kwargs
            output = nnsight.save(self.traced.output)
        return output.start_logits, output.end_logits
