"""Questions with their passages and gold answers."""

import dataclasses
import functools
import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from mrcjax.identity import digest

ENTITY_NAME = re.compile(r"@entity(\d{1,9})")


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

    @property
    def passage_id(self) -> str:
        """Equal for equal passages, whatever the file called them."""
        return hashlib.sha256(self.passage.encode()).hexdigest()[:16]


def all_cloze(examples: Sequence[Example]) -> bool:
    """Whether every answer is an `@entity`, as in CNN/Daily Mail."""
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

    def __len__(self) -> int:
        return len(self.examples)

    def __repr__(self) -> str:
        return f"Dataset({self.name!r}, {len(self)} examples, language {self.language!r})"

    @functools.cached_property
    def has_unanswerable(self) -> bool:
        return any(not example.answers for example in self.examples)

    @functools.cached_property
    def is_cloze(self) -> bool:
        return all_cloze(self.examples)

    @functools.cached_property
    def fingerprint(self) -> str:
        """Depends on the content alone, not on the file's name, format or order."""
        return digest(
            sorted(
                digest([each.id, each.question, each.passage, each.answers, each.answer_span])
                for each in self.examples
            )
        )

    def sample(self, limit: int | None, seed: int) -> list[Example]:
        """A random sample in random order. A larger `limit` extends a smaller one.

        The order comes from the ids, so translations of a dataset share their sample.
        """
        return sorted(self.examples, key=lambda example: digest([seed, example.id]))[:limit]
