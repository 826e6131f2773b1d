"""Under causal attention, a pair equals its baseline before some row and below some layer."""

from typing import NamedTuple, cast

import numpy as np
from jaxtyping import Bool, Float, Int

from mrcjax.engine.base import Engine
from mrcjax.engine.functions import hides_a_cell
from mrcjax.models.network import Network
from mrcjax.prompts.windows import Window
from mrcjax.readouts.causal import CausalReadout
from mrcjax.zones.masks import Mask

#: To cost a pair by, a generated answer has about so many tokens.
_USUAL_ANSWER = 4


class Beginnings(NamedTuple):
    """The first layer and row that each condition changes in a window."""

    #: The baseline's count as 0, and so do a function's until it is called.
    layers: Int[np.ndarray, " condition"]
    rows: Int[np.ndarray, " condition"]
    #: Whether it may change anything.
    changes: Bool[np.ndarray, " condition"]
    is_function: Bool[np.ndarray, " condition"]

    @classmethod
    def of(cls, engine: Engine, window: Window) -> "Beginnings":
        is_function, layers = engine.tables.calls_function, engine.reach(window).layer
        rows = engine.finder.first_rows(engine.tables.marked(window))
        changes = is_function | (layers < engine.anatomy.layers)
        is_whole = is_function | (np.arange(len(rows)) == 0)
        rows = rows.clip(max=window.prompt_length - 1)
        return cls(np.where(is_whole, 0, layers), np.where(is_whole, 0, rows), changes, is_function)

    def idle(self) -> "Beginnings":
        """Those of a source, on which no condition acts."""
        return self._replace(changes=np.zeros_like(self.changes))

    @property
    def first_changed(self) -> int | None:
        """The first row that any condition changes."""
        return min(self.rows[self.changes].tolist(), default=None)

    @property
    def first_kept(self) -> int | None:
        """The first row at which any pair may start above the first layer."""
        starts_above = self.changes & (self.is_function | (self.layers > 0))
        return min(self.rows[starts_above].tolist(), default=None)

    def flops(self, engine: Engine, window: Window) -> Float[np.ndarray, " condition"]:
        network, length = engine.network, window.prompt_length
        generated = min(cast(CausalReadout, engine.readout).new_tokens, _USUAL_ANSWER)
        answers = generated + sum(max(len(each) - 1, 0) for each in window.continuations)
        layers, rows = engine.anatomy.layers - self.layers, length - self.rows + answers
        each_row = network.flops(length) / (engine.anatomy.layers * length)
        predicting = 2.0 * (1 + answers) * network.shape.width * network.shape.vocabulary
        return layers * rows * each_row + (layers > 0) * predicting


def function_beginning(mask: Mask, window: Window, network: Network) -> tuple[int, int]:
    """Gives the first layer and row of the cells that a function has named."""
    cells = mask.rules[0].table if mask.rules else mask.hidden
    if not hides_a_cell(cells, window, network):
        return network.anatomy.layers, 0
    changed = np.array([np.tril(each.any(0)).any(1) for each in cells])
    return int(changed.any(1).argmax()), min(int(changed.any(0).argmax()), window.prompt_length - 1)
