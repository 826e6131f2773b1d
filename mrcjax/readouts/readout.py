"""What the engines, the screen and `explain` ask of the way in which a model answers."""

import abc
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from jaxtyping import Array, Float, Int, UInt32

from mrcjax.data.examples import Example
from mrcjax.data.scoring import Scorer
from mrcjax.errors import InputError
from mrcjax.prompts.windows import Role, Tokenizer, Window, is_longer
from mrcjax.readouts.contests import Contest, Followed, Margin
from mrcjax.runtime.padding import pad
from mrcjax.settings.sections import Decoding
from mrcjax.store.metrics import (
    EM,
    F1,
    GOLD_LOGPROB,
    LOGIT_DIFFERENCE,
    Metric,
    ReadoutFacts,
    Target,
)
from mrcjax.zones.masks import Mask

Logits = Float[Array, "token logit"]
Roles = UInt32[Array, " token"]
#: A reading is all that leaves the device for one window under one condition.
Readings = Float[np.ndarray, "window condition field"]
#: Columns of `answers/`, with a value for each condition.
Columns = dict[str, np.ndarray]

#: What the metrics are called when the baseline's answer stands in for the gold one.
_OWN_LABELS = {
    "EM": "EM with its own answer",
    "F1": "F1 with its own answer",
    "accuracy": "choice kept",
    GOLD_LOGPROB.label: "own answer's log-probability",
}


class OwnAnswer(NamedTuple):
    """The baseline's answer, which stands in for the gold one under the target `own`."""

    text: str
    #: Its characters in the passage.
    span: tuple[int, int] | None
    #: The tokens with which a language model wrote it.
    ids: Sequence[int] = ()

    def as_gold(self, window: Window) -> Window:
        answers = (self.text,) if self.text else ()
        example = dataclasses.replace(
            window.example, answers=answers, answer_starts=(), stands_for={}
        )
        return dataclasses.replace(window, example=example).answered_at(self.span)


@dataclasses.dataclass(frozen=True)
class Readout(abc.ABC):
    """Turns a network's last states into answers and metrics.

    It holds no arrays, so compiled programs take it as a static argument.
    """

    #: Its name under `decoding.readout`.
    name: ClassVar[str]
    #: Whether it decides among an example's choices.
    takes_choices: ClassVar[bool] = False
    generates: ClassVar[bool] = False

    decoding: Decoding
    scorer: Scorer
    #: The most rivals that an example has. With none, there is no logit difference.
    most_rivals: int = dataclasses.field(default=0, kw_only=True)

    @classmethod
    def of(cls, decoding: Decoding, scorer: Scorer, tokenizer: Tokenizer, most_rivals: int) -> Self:
        return cls(decoding, scorer, most_rivals=most_rivals)

    @property
    def metrics(self) -> list[Metric]:
        """The figures among the columns of `answers`, from the coarsest to the finest."""
        return [EM, F1, GOLD_LOGPROB, *([LOGIT_DIFFERENCE] if self.most_rivals else [])]

    def facts(self, target: Target) -> ReadoutFacts:
        labels = _OWN_LABELS if target == "own" else {}
        metrics = tuple(
            dataclasses.replace(each, label=labels.get(each.label, each.label))
            for each in self.metrics
        )
        return ReadoutFacts(self.name, metrics, target, self.generates)

    @abc.abstractmethod
    def answers(self, windows: Sequence[Window], readings: Readings) -> Columns:
        """Gives one example's `answer`, its `score` and each metric, under each condition."""

    @abc.abstractmethod
    def own_answer(self, windows: Sequence[Window], readings: Readings) -> OwnAnswer:
        """Gives the answer under the first condition."""

    @abc.abstractmethod
    def target_logprobs(self, readings: Readings) -> Float[np.ndarray, " condition"]:
        """Gives `gold_logprob` alone, for which no answer need have been generated."""

    def followed_text(self, window: Window) -> str:
        """Gives the answer that a prepared window follows."""
        return next(iter(window.example.answers), "")

    # On the host: which examples it can take, and what their windows hold.

    def unusable(self, example: Example) -> str | None:
        """Says why the example must be left out, if it must."""
        return None

    def caveats(self, examples: Sequence[Example], tokenizer: Tokenizer) -> dict[str, list[str]]:
        """Says why a gold answer cannot be given, with the ids of the examples concerned."""
        most = self.decoding.max_answer_length
        long = [
            each.id
            for each in examples
            if each.answers and all(is_longer(f" {gold}", most, tokenizer) for gold in each.answers)
        ]
        return {f"no gold answer fits in {most} tokens (see decoding.max_answer_length)": long}

    def rivals(self, example: Example) -> tuple[str, ...]:
        return example.rivals[: self.most_rivals]

    @abc.abstractmethod
    def prepared(self, window: Window) -> Window:
        """Marks the gold answer and its rivals in a prompt's window."""

    @abc.abstractmethod
    def with_own_answer(self, window: Window, answer: OwnAnswer) -> Window:
        """Puts that answer in the place of a prepared window's gold one."""

    def prepared_like(self, window: Window, like: Window) -> Window:
        """Prepares a counterfactual's window for the answers that its example's one follows."""
        return self.prepared(window)

    def candidates(self, window: Window) -> list[Int[np.ndarray, " token"]]:
        """Gives the ids of the wordings among which the baseline picks those to follow."""
        return []

    def following(self, window: Window, logprobs: Float[np.ndarray, " candidate"]) -> Window:
        """Makes a prepared window follow the likeliest of those candidates."""
        return window

    def shown(self, window: Window) -> Window:
        """Gives a prepared window as `explain` draws it."""
        return window

    # On the device.

    @property
    @abc.abstractmethod
    def fields(self) -> int:
        """How many numbers a reading has."""

    @property
    @abc.abstractmethod
    def rows(self) -> Role:
        """The tokens whose logits are read."""

    @abc.abstractmethod
    def inputs(self, window: Window, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Gives the `ids`, padded to that length, and the `target` that `decode` takes."""

    @abc.abstractmethod
    def decode(
        self, network: Any, ids: Array, roles: Roles, mask: Mask, target: Array
    ) -> Float[Array, " field"]:
        """Defines a reading, by whole forward passes. The dense engine runs this."""

    # For the screen: see `contests`.

    @property
    @abc.abstractmethod
    def margin_kinds(self) -> int:
        """How many of the answer's leads need a gradient of their own in each window."""

    @abc.abstractmethod
    def followed(
        self, window: Window, reading: Float[np.ndarray, " field"] | None, first_row: int
    ) -> Followed:
        """Gives the tokens to run, from a first row that is 0 unless attention is causal.

        If answers are generated, `reading` is the baseline's.
        """

    @abc.abstractmethod
    def evidence(self, head: Any, x: Float[Array, "token width"], target: Array) -> Array:
        """Gives the figures of which all margins are a function."""

    @abc.abstractmethod
    def contenders(self, evidence: Array, tokens: Followed) -> Any:
        """Works out, on the device, all that `contest` needs."""

    @abc.abstractmethod
    def contest(self, window: Window, contenders: Any) -> Contest: ...

    @abc.abstractmethod
    def margins(self, contests: Sequence[Any]) -> Iterator[Margin]:
        """Gives each way in which an example's answer could give way to another."""


class OnePassReadout(Readout):
    """Finds the answer in the logits of one forward pass, as in an encoder."""

    @abc.abstractmethod
    def target(self, window: Window) -> Int[np.ndarray, "..."]:
        """Gives what `read` must know of the window, in the same shape for all windows."""

    @abc.abstractmethod
    def read(self, logits: Logits, roles: Roles, target: Array) -> Float[Array, " field"]: ...

    def inputs(self, window: Window, length: int) -> tuple[np.ndarray, np.ndarray]:
        return pad(window.ids, length), self.target(window)

    def decode(
        self, network: Any, ids: Array, roles: Roles, mask: Mask, target: Array
    ) -> Float[Array, " field"]:
        return self.read(network(ids, roles, mask.hidden, mask.rules), roles, target)

    def followed(
        self, window: Window, reading: Float[np.ndarray, " field"] | None, first_row: int
    ) -> Followed:
        positions = np.arange(len(window), dtype=np.int32)
        return Followed(window.ids, window.roles, positions, None, self.target(window))

    def evidence(self, head: Any, x: Float[Array, "token width"], target: Array) -> Array:
        return head(x)


def logprob_columns(logprobs: Float[np.ndarray, "condition answer"]) -> Columns:
    """Takes the target's log-probability and then its rivals', with NaN for those that lack."""
    best_rival = np.fmax.reduce(logprobs[:, 1:], 1, initial=np.nan)
    return {"gold_logprob": logprobs[:, 0], "logit_difference": logprobs[:, 0] - best_rival}


def refuse_nan(scores: np.ndarray, example: Example) -> None:
    if np.isnan(scores).any():
        raise InputError(
            f"The model gives NaN on question {example.id!r}. Try --precision float32."
        )
