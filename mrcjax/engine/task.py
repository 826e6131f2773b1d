"""A model, data and settings: all that decides an answer, besides the condition."""

import collections
import dataclasses
import functools
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mrcjax.data.drawn_counterfactuals import Kind, with_drawn_counterfactuals
from mrcjax.data.examples import Dataset, Example
from mrcjax.data.scoring import Scorer, scorer_of_data
from mrcjax.errors import InputError
from mrcjax.models.model import Model
from mrcjax.prompts.counterparts import paired
from mrcjax.prompts.given import PromptSource
from mrcjax.prompts.prompt import Prompt
from mrcjax.prompts.windows import Window
from mrcjax.readouts.choosing import UNNAMED, choose_readout
from mrcjax.readouts.readout import OwnAnswer, Readout
from mrcjax.settings.identity import digest, flatten
from mrcjax.settings.sections import Decoding, Windowing
from mrcjax.store.metrics import LOGIT_DIFFERENCE, Pairing, ReadoutFacts, Target
from mrcjax.zones.anatomy import Anatomy

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Task:
    model: Model
    data: Dataset
    windowing: Windowing
    decoding: Decoding
    scorer: Scorer
    readout: Readout
    #: Whose log-probability is followed.
    target: Target = "gold"
    #: Of the sample of examples, and so of the reference for `mean`; and of the controls.
    seed: int = 0
    #: Once the model is pruned, the task whose answers remain the target `own`.
    original: "Task | None" = None
    #: Where the examples' counterfactuals come from, if they have any.
    counterfactual: Pairing | None = None
    #: Whether the counterfactuals are what is decoded, and the examples the sources of patches.
    reverse: bool = False

    @classmethod
    def of(
        cls,
        model: Model,
        data: Dataset,
        windowing: Windowing,
        decoding: Decoding,
        seed: int = 0,
        prompt: PromptSource | None = None,
        *,
        system: str | None = None,
        target: Target | None = None,
        counterfactual: Kind | None = None,
        reverse: bool = False,
        begun: ReadoutFacts | None = None,
    ) -> "Task":
        """Settles the defaults that depend on the model or the data.

        A job that goes on in a folder passes what was `begun` there, which overrules them.
        """
        begun_readout, begun_target = (begun.name, begun.target) if begun else (None, None)
        if counterfactual == "answer" and not model.anatomy.causal:
            raise InputError(
                "--counterfactual answer is for language models: an encoder cannot point at an "
                "answer that its passage lacks. Use --counterfactual question."
            )
        if counterfactual:
            data = with_drawn_counterfactuals(data, counterfactual, seed)
        is_paired = data.counterfactual_fingerprint and (not begun or begun.counterfactual)
        kind = choose_readout(model.anatomy, data, decoding.readout or begun_readout)
        scorer = scorer_of_data(data, decoding.metric)
        no_answer = data.has_unanswerable if decoding.no_answer is None else decoding.no_answer
        decoding = dataclasses.replace(
            decoding,
            readout=None if kind.name in UNNAMED else kind.name,
            no_answer=no_answer and not kind.takes_choices,
            metric=scorer.name,
        )
        has_rivals = not begun or any(each.name == LOGIT_DIFFERENCE.name for each in begun.metrics)
        counts = (len(each.choices or each.rivals) for each in data.examples)
        most_rivals = max(counts, default=0) if has_rivals or kind.takes_choices else 0
        if most_rivals:
            data = dataclasses.replace(data, examples=tuple(e.spelled_out() for e in data.examples))
        readout = kind.of(decoding, scorer, model.tokenizer, most_rivals)
        model = model.for_windowing(windowing)
        model = model.with_prompt(prompt, system).asking(
            data.examples,
            no_answer_word=decoding.no_answer_word if decoding.no_answer else None,
            among_choices=kind.takes_choices,
        )
        task = cls(
            model=model,
            data=usable_data(data, readout),
            windowing=model.prompt(windowing).windowing,
            decoding=decoding,
            scorer=scorer,
            readout=readout,
            target=_settled_target(target or begun_target, data),
            seed=seed,
            counterfactual=counterfactual or ("data" if is_paired else None),
            reverse=reverse,
        )
        fitting = task.prompt.fitting(task.data, decoding, readout.prepared)
        task = dataclasses.replace(task, data=fitting)
        return dataclasses.replace(task, data=_reversible_data(task)) if reverse else task

    @property
    def identity(self) -> dict[str, Any]:
        """All that decides an answer and its score. Each verb adds only its own settings."""
        trained = self.model.network.trained_mask
        # What older folders could not have is named only where it is in play.
        measured: dict[str, Any] = {} if self.target == "gold" else {"target": self.target}
        if self.readout.most_rivals:
            measured["rivals"] = digest(sorted((e.id, e.rivals) for e in self.data.examples))
        if self.counterfactual:
            measured["counterfactuals"] = self.data.counterfactual_fingerprint
        if self.reverse:
            measured["reverse"] = True
        return flatten(
            model=self.model.fingerprint,
            trained_mask=trained.to_json() if trained.parts else None,
            data=self.data.fingerprint,
            seed=self.seed,
            precision=self.model.network.precision,
            language=self.data.language,
            **self.prompt.identity(self.data),
            windows=self.windowing,
            decoding=self.decoding,
            **measured,
        )

    @property
    def facts(self) -> ReadoutFacts:
        facts = self.readout.facts(self.target)
        return dataclasses.replace(facts, counterfactual=self.counterfactual, reverse=self.reverse)

    @functools.cached_property
    def own_answers(self) -> dict[str, OwnAnswer]:
        """By id, those that a `DevicePool` has decoded so far."""
        return {}

    def with_model(self, model: Model) -> "Task":
        """Gives the task for a pruned model. The target `own` stays this model's answer."""
        return dataclasses.replace(self, model=model, original=self.original or self)

    def at_precision(self, precision: str) -> "Task":
        return dataclasses.replace(self, model=self.model.at_precision(precision))

    @property
    def anatomy(self) -> Anatomy:
        return self.model.anatomy_on(self.data)

    @property
    def prompt(self) -> Prompt:
        return self.model.prompt(self.windowing)

    def has_span(self, example: Example, name: str) -> bool:
        return self.prompt.has_span(example, name, self.data.language)

    def windows(self, examples: Iterable[Example]) -> list[list[Window]]:
        return list(self.each_examples_windows(examples))

    def each_examples_windows(self, examples: Iterable[Example]) -> Iterator[list[Window]]:
        for own in self.prompt.windows(examples):
            windows = map(self.readout.prepared, own)
            yield [dataclasses.replace(each, language=self.data.language) for each in windows]

    def paired(self, windows: list[Window]) -> list[Window]:
        """Gives an example its source, if it has a counterfactual and each fits one window."""
        own = windows[0]
        if len(windows) > 1 or not (self.counterfactual and own.example.counterfactual):
            return windows
        first, *rest = next(self.prompt.windows([own.example.as_counterfactual()]))
        other = dataclasses.replace(self.readout.prepared_like(first, own), language=own.language)
        fits = (
            len(other) <= self.prompt.longest and len(first) >= self.model.network.shortest_prompt
        )
        return [paired(own, other, self.reverse)] if fits and not rest else windows

    def notes(self, examples: Sequence[Example]) -> list[str]:
        """What a job on those examples leaves out, cuts off or assumes, a sentence each."""
        return [*self.data.notices, *self.caveats(examples)]

    def pairing_notes(self, examples: Sequence[Example]) -> Iterator[str]:
        """Says which of those examples a patch leaves out, and which of their rows."""
        causes: dict[str, list[str]] = collections.defaultdict(list)
        rows = matched = 0
        for window, *_ in map(self.paired, self.each_examples_windows(examples)):
            if window.counterparts is not None:
                rows += window.prompt_length
                matched += int((window.counterparts >= 0).sum())
            elif window.example.counterfactual:
                causes["the two do not fit one window each"].append(window.example.id)
            else:
                causes["they have no counterfactual"].append(window.example.id)
        for cause, ids in causes.items():
            yield (
                f"{len(ids)} of {len(examples)} questions do not count for a patch: {cause}. "
                f"First: {ids[0]!r}."
            )
        if matched < rows:
            yield (
                f"{1000 * matched // rows / 10}% of the rows have a counterpart. "
                "A patch leaves the others alone."
            )
        elif rows:
            yield "100% of the rows have a counterpart."

    def caveats(self, examples: Sequence[Example], decodes: bool = True) -> list[str]:
        """Those notes that come of the model and the settings, and not of reading the data."""
        found = self.prompt.caveats(examples)
        if decodes and self.target == "gold":
            found |= self.readout.caveats(examples, self.model.tokenizer)
        counted = [
            f"{len(ids)} of {len(examples)} questions: {caveat}. First: {ids[0]!r}."
            for caveat, ids in found.items()
            if ids
        ]
        if not decodes:
            return counted
        return [*self.prompt.notes(self.decoding), *self._no_answer_caveats(), *counted]

    def _no_answer_caveats(self) -> Iterator[str]:
        if self.data.has_unanswerable and not (
            self.decoding.no_answer or self.readout.takes_choices
        ):
            count = sum(not each.answers for each in self.data.examples)
            yield (
                f'"No answer" is off; {count} of the data\'s {len(self.data)} questions are '
                "unanswerable. decoding.no_answer turns it on."
            )


def usable_data(data: Dataset, readout: Readout) -> Dataset:
    """Leaves out the examples that the readout cannot take, and refuses data of mostly those."""
    causes = {each.id: cause for each in data.examples if (cause := readout.unusable(each))}
    if not causes:
        return data
    said = " ".join(
        f"{count} of {len(data)} questions are left out: {cause}."
        for cause, count in collections.Counter(causes.values()).items()
    )
    said += f" First: {next(iter(causes))!r}."
    if 2 * len(causes) > len(data):
        raise InputError(
            f"{said} Too few remain. To score a free answer against the right one's text, set "
            "decoding.readout to span, or to text for a language model."
        )
    _log.warning("%s", said)
    return data.without(causes, said)


def _reversible_data(task: Task) -> Dataset:
    """In reverse, an example without a source would have no baseline either."""
    data, cause = task.data, "they have no counterfactual, or the two do not fit one window each"
    each_ones = map(task.paired, task.each_examples_windows(data.examples))
    causes = {own[0].example.id: cause for own in each_ones if own[0].source is None}
    if len(causes) == len(data):
        raise InputError(f"--reverse suits none of the questions of {data.name}: {cause}.")
    if not causes:
        return data
    notice = f"{len(causes)} of {len(data)} questions are left out: {cause}."
    _log.warning("%s", notice)
    return data.without(causes, notice)


def _settled_target(target: Target | None, data: Dataset) -> Target:
    if target == "gold" and not data.has_answers:
        raise InputError(f"{data.name} has no answers, so its target can only be own, not gold.")
    return target or ("gold" if data.has_answers else "own")
