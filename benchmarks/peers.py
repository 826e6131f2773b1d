"""The other ways to run a sweep, each with its best settings."""

import dataclasses

import numpy as np

import mrcjax
from benchmarks.measuring import seconds
from benchmarks.torch_sweep import TorchLoop
from mrcjax.zones.conditions import Condition

#: Each with the length that it pads to.
PEERS = {"nnsight": None, "unpadded": None, "padded": 384}


@dataclasses.dataclass
class Peer:
    loop: TorchLoop
    length: int | None
    batch: int = 1

    def tune(self, window: mrcjax.Window, conditions: list[Condition]) -> None:
        """It gets whichever batch size is fastest here."""
        trial = conditions[1:13] if len(conditions) > 100 else conditions[1:6]
        self.scores(window, trial[:1])

        def time_with(size: int) -> float:
            return seconds(lambda: self.loop.scores(window, trial, size, self.length))

        self.batch = min({1, 4, len(trial)}, key=time_with)

    def scores(self, window: mrcjax.Window, conditions: list[Condition]) -> np.ndarray:
        return self.loop.scores(window, conditions, self.batch, self.length)


def make_peer(kind: str, model: mrcjax.Model) -> Peer:
    loop = TorchLoop
    if kind == "nnsight":
        from benchmarks.nnsight_sweep import NnsightLoop as loop
    return Peer(loop(model.name, model.anatomy, model.network.precision), PEERS[kind])
