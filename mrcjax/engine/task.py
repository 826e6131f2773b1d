"""A model, data and settings: all that decides an answer, besides the condition."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator

from mrcjax.data.examples import Dataset, Example
from mrcjax.data.metrics import Metric, metric_for
from mrcjax.data.spans import BUILT_IN
from mrcjax.models.model import Model
from mrcjax.prompts.pairs import Windowing
from mrcjax.prompts.windows import Prompt, Window
from mrcjax.readouts.readout import Readout
from mrcjax.settings import Decoding
from mrcjax.zones.anatomy import Anatomy


@dataclasses.dataclass(frozen=True)
class Task:
    model: Model
    data: Dataset
    windowing: Windowing
    decoding: Decoding
    metric: Metric
    #: Of the sample of examples, and so of the reference for `mean`; and of the controls.
    seed: int = 0

    @classmethod
    def of(
        cls, model: Model, data: Dataset, windowing: Windowing, decoding: Decoding, seed: int = 0
    ) -> "Task":
        """Settles the defaults that depend on the model or the data."""
        if decoding.no_answer is None:
            decoding = dataclasses.replace(decoding, no_answer=data.has_unanswerable)
        metric = metric_for(data.language, name=decoding.metric, no_answer=data.has_unanswerable)
        decoding = dataclasses.replace(decoding, metric=metric.name)
        return cls(model, data, model.prompt(windowing).windowing, decoding, metric, seed)

    @property
    def anatomy(self) -> Anatomy:
        return with_spans(self.model.anatomy, self.data)

    @property
    def prompt(self) -> Prompt:
        return self.model.prompt(self.windowing)

    @functools.cached_property
    def readout(self) -> Readout:
        return self.model.network.readout(self.decoding, self.metric)

    def windows(self, examples: Iterable[Example]) -> list[list[Window]]:
        return list(self.each_examples_windows(examples))

    def each_examples_windows(self, examples: Iterable[Example]) -> Iterator[list[Window]]:
        for own in self.prompt.windows(examples):
            yield [dataclasses.replace(each, language=self.data.language) for each in own]


def with_spans(anatomy: Anatomy, data: Dataset) -> Anatomy:
    return dataclasses.replace(anatomy, spans=tuple(dict.fromkeys((*data.span_names, *BUILT_IN))))
