"""What the engines, the screen, training and `explain` ask of the way a model answers."""

import abc
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int, UInt32

from mrcjax.data.examples import Example
from mrcjax.data.metrics import Metric
from mrcjax.prompts.windows import Role, Tokenizer, Window
from mrcjax.settings import Decoding

Logits = Float[Array, "token logit"]
Roles = UInt32[Array, " token"]
#: What `read` gave for an example's windows.
Found = Float[np.ndarray, "window condition field"]


class Margin(NamedTuple):
    """The answer's lead over some rivals, and how far EM or F1 moves if they win."""

    size: float
    metric_change: float
    #: The lead as a sum of the windows' own margins: (window, kind) → its factor.
    terms: Mapping[tuple[int, int], float]


@dataclasses.dataclass(frozen=True)
class Readout(abc.ABC):
    """It holds no arrays, so compiled programs take it as a static argument."""

    #: How many numbers `read` gives.
    fields: ClassVar[int]
    decoding: Decoding
    metric: Metric

    @property
    @abc.abstractmethod
    def rows(self) -> Role:
        """The tokens whose logits are read."""

    @abc.abstractmethod
    def caveats(self, examples: Sequence[Example], tokenizer: Tokenizer) -> dict[str, list[str]]:
        """Why a gold answer cannot be given, with the ids of the examples concerned."""

    @abc.abstractmethod
    def target(self, window: Window) -> Int[np.ndarray, " target"]:
        """The gold answer, as `read` takes it."""

    @abc.abstractmethod
    def read(self, logits: Logits, roles: Roles, target: Array) -> Float[Array, " field"]:
        """All that leaves the device for one window under one condition."""

    @abc.abstractmethod
    def answers(self, windows: Sequence[Window], found: Found) -> dict[str, np.ndarray]:
        """One example's answer, score, EM, F1 and gold log-probability under each condition."""

    @abc.abstractmethod
    def as_gold(self, windows: Sequence[Window], found: Found) -> tuple[Example, int]:
        """The example with the first condition's answer as its gold one, and its window."""

    @staticmethod
    @abc.abstractmethod
    def label(window: Window) -> Int[np.ndarray, " target"] | None:
        """What the window is trained toward. `None` if its example would teach something false."""

    @staticmethod
    @abc.abstractmethod
    def loss(logits: Logits, roles: Roles, label: Array) -> Float[Array, ""]: ...

    @property
    @abc.abstractmethod
    def margin_kinds(self) -> int:
        """How many margins the screen follows in each window."""

    @abc.abstractmethod
    def candidates(self, logits: Logits, roles: Roles) -> Any:
        """On the device: the scores of all that could be the answer."""

    @abc.abstractmethod
    def contest(
        self, window: Window, candidates: Any
    ) -> tuple[Any, Float[np.ndarray, "kind token logit"]]:
        """A window's margins, and the gradient of each with respect to the logits."""

    @abc.abstractmethod
    def margins(self, contests: Sequence[Any]) -> Iterator[Margin]:
        """Over an example's windows: each way in which its answer could give way to another."""
