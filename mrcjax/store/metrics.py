"""What a run measures. Its readout declares that, and all that comes after takes it from here."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

from mrcjax.errors import check_choice

Target = Literal["gold", "own"]
#: Counterfactuals come with the data, or are drawn: other questions, or other answers.
Pairing = Literal["data", "question", "answer"]


@dataclasses.dataclass(frozen=True)
class Metric:
    """A figure that each pair of a condition and an example gets. More is better."""

    #: Its column in `answers/`, and the stem of its columns in `results.csv`.
    name: str
    #: What tables and sentences call it.
    label: str
    #: A share lies between 0 and 1, moves in steps and mostly not at all, and is shown in percent.
    is_share: bool = False
    #: Of a change in it.
    unit: str = "nats"

    @property
    def scale(self) -> float:
        """The factor between a stored figure and a shown one."""
        return 100.0 if self.is_share else 1.0

    @property
    def digits(self) -> int:
        """How many decimals a shown figure has."""
        return 1 if self.is_share else 3


EM = Metric("em", "EM", is_share=True, unit="points")
F1 = Metric("f1", "F1", is_share=True, unit="points")
GOLD_LOGPROB = Metric("gold_logprob", "gold log-probability")
LOGIT_DIFFERENCE = Metric("logit_difference", "logit difference")
#: Every table has these columns, which stay empty in a run that lacks the metric.
USUAL = (EM, F1, GOLD_LOGPROB, LOGIT_DIFFERENCE)


@dataclasses.dataclass(frozen=True)
class ReadoutFacts:
    """What a run folder keeps of its readout."""

    name: str
    #: From the coarsest to the finest.
    metrics: Sequence[Metric]
    #: Under `own` the baseline's answer stands in for the gold one.
    target: Target = "gold"
    #: Whether an answer is written token by token, and so can be cut off.
    generates: bool = False
    counterfactual: Pairing | None = None
    #: Whether the baseline reads the counterfactuals, and patches come from the examples.
    reverse: bool = False

    @property
    def headline(self) -> Metric:
        """The finest share, such as F1 or accuracy: what a run of few conditions leads with."""
        return [self.metrics[0], *(each for each in self.metrics if each.is_share)][-1]

    @property
    def finest(self) -> Metric:
        """What grids lead with, and what the screen, `confirm` and pruning follow."""
        return self.metrics[-1]

    def metric(self, name: str | None) -> Metric:
        """Finds the metric that a user names. With no name, that is the headline."""
        if name is None:
            return self.headline
        by_name = {each.name: each for each in self.metrics}
        check_choice("metric", name, by_name)
        return by_name[name]
