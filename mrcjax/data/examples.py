"""Questions with their passages and gold answers."""

import collections
import dataclasses
import functools
import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from mrcjax.data.golds import Gold
from mrcjax.data.language import language_code
from mrcjax.data.named_spans import Ranges, checked_spans
from mrcjax.data.offsets import find_answer, first_mention
from mrcjax.data.question_words import question_word_ranges
from mrcjax.data.sentences import sentences_around
from mrcjax.errors import InputError
from mrcjax.settings.identity import digest
from mrcjax.settings.values import MaybeBlank, checked

ENTITY_NAME = re.compile(r"@entity(\d{1,9})")
#: What an `Example` takes. Ids and answers from a table are often numbers.
_ACCEPTED = {
    "id": MaybeBlank | int,
    "question": MaybeBlank,
    "passage": MaybeBlank,
    "answers": MaybeBlank | tuple[MaybeBlank | float, ...],
    "answer_span": tuple[int, int] | None,
    "fields": Mapping,
    "choices": tuple[str | float, ...],
    "foil": str | None,
}


@dataclasses.dataclass(frozen=True, slots=True)
class Counterfactual:
    """Another version of an example. What it leaves as None is the example's own."""

    question: str | None = None
    passage: str | None = None
    answer: str | None = None
    #: Named parts of its passage, where the data gives them.
    spans: Mapping[str, Ranges] = dataclasses.field(default_factory=dict)
    #: Where its answer has taken the place of the example's.
    answer_span: tuple[int, int] | None = None


@dataclasses.dataclass(frozen=True, slots=True)
class Example:
    """A question, its passage and its gold answers. With no answers it is unanswerable."""

    id: str
    question: str
    passage: str
    answers: tuple[str, ...]
    #: Where the first gold answer that the passage holds starts and ends, in characters.
    answer_span: tuple[int, int] | None = None
    #: The data's other fields, such as `title`.
    fields: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    #: Named parts of the passage: ranges of characters, end excluded.
    spans: Mapping[str, Ranges] = dataclasses.field(default_factory=dict)
    #: Of several gold answers, the text and the earliest offset of each that the data places.
    answer_starts: tuple[tuple[str, int], ...] = dataclasses.field(
        default=(), repr=False, compare=False
    )
    #: The texts among which the answer is chosen, in the data's order. The gold one is there.
    choices: tuple[str, ...] = ()
    #: A wrong answer that the gold one is weighed against.
    foil: str | None = None
    counterfactual: Counterfactual | None = None
    #: The choice that an answer such as "B", "2" or "True" means. `answers` stay as written.
    stands_for: Mapping[str, str] = dataclasses.field(default_factory=dict, repr=False)
    #: False in data with no answers, such as a log. The example is then not unanswerable.
    is_labelled: bool = dataclasses.field(default=True, repr=False)

    def __post_init__(self) -> None:
        # The full check costs several times as much as reading the example from a file.
        if not self._has_plain_types():
            for name, kind in _ACCEPTED.items():
                value = checked(kind, getattr(self, name), f"Example.{name}")
                if name in ("answers", "choices"):
                    value = (value,) if isinstance(value, str) else tuple(map(str, value))
                object.__setattr__(self, name, value)
        if type(self.spans) is not dict or self.spans:
            object.__setattr__(self, "spans", checked_spans(self.spans, self.passage))

    def _has_plain_types(self) -> bool:
        span = (0, 0) if self.answer_span is None else self.answer_span
        return (
            type(self.answers) is type(self.choices) is type(span) is tuple
            and set(map(type, (self.id, self.question, self.passage))) == {str}
            and set(map(type, self.answers + self.choices)) <= {str}
            and isinstance(self.foil, str | None)
            and list(map(type, span)) == [int, int]
            and type(self.fields) is dict
        )

    @property
    def meant_answers(self) -> tuple[str, ...]:
        """Returns the gold answers, with a choice's text in place of its letter or number."""
        return tuple(self.stands_for.get(answer, answer) for answer in self.answers)

    @property
    def right_choice(self) -> str | None:
        return next((each for each in self.meant_answers if each in self.choices), None)

    @property
    def rivals(self) -> tuple[str, ...]:
        """Returns the answers that `logit_difference` weighs the gold one against."""
        if self.choices:
            return tuple(sorted(set(self.choices) - set(self.meant_answers)))
        for other in (self.foil, self.counterfactual and self.counterfactual.answer):
            if other and other not in self.answers:
                return (other,)
        return ()

    def ranges(self, span: str, language: str) -> Ranges:
        """Returns its own span of that name, or else the built-in one, or else nothing."""
        if span in self.spans:
            return self.spans[span]
        if span == "answer_sentence" and self.answer_span:
            return (sentences_around(self.passage, self.answer_span, language),)
        if span == "question_word":
            return question_word_ranges(self.question, language)
        return ()

    def spelled_out(self) -> "Example":
        """Returns the example with the right choice's text as its answer, found in the passage."""
        choice = self.right_choice
        if choice is None or not self.stands_for:
            return self
        # A verdict is not cut from the passage, even from one that holds the word.
        is_verdict = choice.lower() in ("yes", "no")
        span = None if is_verdict else first_mention(self.passage, choice)
        return dataclasses.replace(
            self, answers=(choice,), answer_span=span, answer_starts=(), stands_for={}
        )

    def as_counterfactual(self) -> "Example":
        """Returns its counterfactual's texts, to be scored for its own answers and rivals."""
        other = self.counterfactual
        assert other
        passage, span = other.passage or self.passage, self.answer_span
        if span and passage != self.passage:
            found = find_answer(passage, [Gold(self.passage[span[0] : span[1]], span[0])])
            span = found.span if found else None
        return dataclasses.replace(
            self,
            question=other.question or self.question,
            passage=passage,
            answer_span=span,
            answer_starts=(),
            spans=other.spans,
        )

    @property
    def counterfactual_question(self) -> str | None:
        return self.counterfactual.question if self.counterfactual else None

    @property
    def counterfactual_passage(self) -> str | None:
        return self.counterfactual.passage if self.counterfactual else None

    @property
    def counterfactual_answer(self) -> str | None:
        return self.counterfactual.answer if self.counterfactual else None

    @property
    def scalar_fields(self) -> dict[str, Any]:
        """Leaves out lists and dictionaries, which a table's column cannot hold."""
        nested = list | tuple | dict
        return {name: each for name, each in self.fields.items() if not isinstance(each, nested)}

    @property
    def passage_id(self) -> str:
        """Equal passages have one id. Where there is no passage, the question stands in."""
        return hashlib.sha256((self.passage or self.question).encode()).hexdigest()[:16]


def all_cloze(examples: Sequence[Example]) -> bool:
    """Tells whether every answer is an `@entity`, as in CNN/Daily Mail."""
    return bool(examples) and all(
        each.answers and ENTITY_NAME.fullmatch(each.answers[0]) for each in examples
    )


@dataclasses.dataclass(frozen=True, repr=False)
class Dataset:
    """Examples with unique ids."""

    name: str
    examples: tuple[Example, ...]
    #: Picks the metric's rules and the question words.
    language: str
    #: One line for each example that could not be used, naming file, row and cause.
    skipped: tuple[str, ...] = ()
    #: What `load_data` was given, if that was a name, and the headings that it was told.
    source: str | None = dataclasses.field(default=None, compare=False)
    columns: Mapping[str, str] | None = dataclasses.field(default=None, compare=False)
    #: What was repaired or assumed in reading it, a sentence each. A run keeps them for its page.
    notices: tuple[str, ...] = dataclasses.field(default=(), compare=False)
    #: False for data with no answers, such as a log. None then counts as unanswerable.
    has_answers: bool = True

    def __post_init__(self) -> None:
        checked(MaybeBlank, self.name, "Dataset.name")
        language_code(checked(str, self.language, "Dataset.language"))
        checked(Sequence, self.skipped, "Dataset.skipped")
        if type(self.examples) is not tuple or set(map(type, self.examples)) != {Example}:
            examples = checked(tuple[Example, ...], self.examples, "Dataset.examples")
            object.__setattr__(self, "examples", examples)
        if self.examples and not any(each.is_labelled for each in self.examples):
            object.__setattr__(self, "has_answers", False)
        for repeated, count in collections.Counter(e.id for e in self.examples).most_common(1):
            if count > 1:
                raise InputError(
                    f"{count} examples have the id {repeated!r}. `load_data` makes ids unique."
                )

    def __len__(self) -> int:
        return len(self.examples)

    def __repr__(self) -> str:
        return f"Dataset({self.name!r}, {len(self)} examples, language {self.language!r})"

    @functools.cached_property
    def has_unanswerable(self) -> bool:
        return self.has_answers and any(not example.answers for example in self.examples)

    @functools.cached_property
    def has_passages(self) -> bool:
        return any(example.passage for example in self.examples)

    @functools.cached_property
    def is_cloze(self) -> bool:
        return all_cloze(self.examples)

    @functools.cached_property
    def fingerprint(self) -> str:
        """Depends on the content alone, not on the file's name, format or order.

        Spans are left out, so that a run's data may gain some. Each has a fingerprint of its own.
        """
        return digest(
            sorted(
                digest([each.id, each.question, each.passage, each.answers, each.answer_span])
                for each in self.examples
            )
        )

    @functools.cached_property
    def span_names(self) -> tuple[str, ...]:
        """Returns the data's own spans, without the built-in ones."""
        return tuple(sorted({name for example in self.examples for name in example.spans}))

    @functools.cached_property
    def counterfactual_fingerprint(self) -> str | None:
        """None for data with no counterfactual."""
        found = [
            digest([each.id, dataclasses.astuple(each.counterfactual)])
            for each in self.examples
            if each.counterfactual
        ]
        return digest(sorted(found)) if found else None

    def span_fingerprint(self, name: str) -> str:
        """Depends on where the span lies in each example, and not on the examples' order."""
        return digest(sorted((each.id, each.ranges(name, self.language)) for each in self.examples))

    def without(self, causes: Mapping[str, str], notice: str) -> "Dataset":
        """Leaves out the examples whose ids have a cause, and keeps the notice that says so."""
        return dataclasses.replace(
            self,
            examples=tuple(each for each in self.examples if each.id not in causes),
            skipped=(*self.skipped, *(f"{name}: {cause}" for name, cause in causes.items())),
            notices=(notice, *self.notices),
        )

    def sample(self, limit: int | None, seed: int) -> list[Example]:
        """Returns a random sample in random order. A larger `limit` extends a smaller one.

        The order comes from the ids, so translations of a dataset share their sample.
        """
        return sorted(self.examples, key=lambda example: digest([seed, example.id]))[:limit]
