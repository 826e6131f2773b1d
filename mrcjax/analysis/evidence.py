"""Attributed questions → tables: where in the context effects lie, and what the evidence is."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from mrcjax.analysis.changes import Changes
from mrcjax.analysis.intervals import estimate
from mrcjax.data.clusters import find_clusters
from mrcjax.data.examples import Example
from mrcjax.data.named_spans import DOCUMENT_NAME, EVIDENCE, GOLD, SUPPORTING_FACT
from mrcjax.data.offsets import first_mention, in_word
from mrcjax.data.scoring import Scorer
from mrcjax.data.units import Unit
from mrcjax.store.attributions import Attributed

#: An answer is right if it holds a gold one, or reaches this F1.
_RIGHT_F1 = 0.5
#: Up to so many documents each have a position of their own. Otherwise there are five.
_MOST_POSITIONS = 20
_FIFTHS = ("first fifth", "second fifth", "third fifth", "fourth fifth", "last fifth")
_HOLDS_ANSWER = "holds the answer"
_SPANS = {
    "answer_sentence": "has the gold answer's sentence",
    SUPPORTING_FACT: "has a supporting fact",
    GOLD: "lies in a gold document",
}


@dataclasses.dataclass(frozen=True, eq=False)
class Evidence:
    """The examples have the data's own gold answers, and stand in the order of `found`."""

    examples: Sequence[Example]
    found: Sequence[Attributed]
    unit: Unit
    language: str
    scorer: Scorer

    @functools.cached_property
    def are_right(self) -> list[bool | None]:
        """None where there is no gold answer to tell."""
        return [self._is_right(example, own.answer) for example, own in self.pairs()]

    def pairs(self) -> Iterator[tuple[Example, Attributed]]:
        return zip(self.examples, self.found, strict=True)

    def units(self) -> pd.DataFrame:
        rows = [
            (own.id, at, start, end, example.passage[start:end], effect, deletion)
            for example, own in self.pairs()
            for at, (start, end, effect, deletion) in enumerate(
                zip(own.starts, own.ends, own.effects, own.deletions, strict=True)
            )
        ]
        columns = ["id", "unit", "start", "end", "text", "effect", "deletion"]
        return pd.DataFrame(rows, columns=columns)

    def questions(self) -> pd.DataFrame:
        rows = [
            {
                "id": own.id,
                "question": example.question,
                "answer": own.answer,
                "right": is_right,
                "logprob": own.logprob,
                "rests_on": own.rests_on,
                "evidence": own.evidence,
                "deletion": own.deletions[own.best[0]] if own.best else np.nan,
                "together": own.together,
                "without_passage": own.without_passage,
                "gold_answer": next(iter(example.meant_answers), ""),
                **_about_evidence(example, own),
            }
            for (example, own), is_right in zip(self.pairs(), self.are_right, strict=True)
        ]
        return pd.DataFrame(rows).astype({"right": "boolean", "evidence": "Int64"})

    def by_position(self) -> pd.DataFrame:
        """Sums each question's effects by position, and gives their `mean` over the questions."""
        most = max(len(each.effects) for each in self.found)
        is_by_index = self.unit == "document" and most <= _MOST_POSITIONS
        names = [f"document {at}" for at in range(most)] if is_by_index else list(_FIFTHS)
        sums = np.full((len(names), len(self.found)), np.nan)
        for column, own in zip(sums.T, self.found, strict=True):
            places = np.arange(count := len(own.effects))
            places = places if is_by_index else ((places + 0.5) * len(names) / count).astype(int)
            for place in np.unique(places):
                column[place] = np.asarray(own.effects)[places == place].sum()
        return self._means("position", names, sums, is_share=False)

    def hits(self) -> pd.DataFrame:
        """Says in percent how often the evidence is of each kind, and how often any unit is."""
        names = [_HOLDS_ANSWER, *_SPANS.values()]
        hits, chances = np.full((2, len(names), len(self.found)), np.nan)
        for at, (example, own) in enumerate(self.pairs()):
            for kind, is_of_kind in enumerate(self._kinds(example, own)):
                if is_of_kind.any() and own.rests_on != "unknown":
                    hits[kind, at] = own.evidence is not None and is_of_kind[own.evidence]
                    chances[kind, at] = is_of_kind.mean()
        table = self._means("evidence", names, hits, is_share=True)
        return table.assign(chance=self._means("evidence", names, chances, is_share=True)["mean"])

    def _kinds(self, example: Example, own: Attributed) -> Iterator[Bool[np.ndarray, " unit"]]:
        texts = (example.passage[slice(*each)] for each in zip(own.starts, own.ends, strict=True))
        yield np.array([_holds(each, own.answer.rstrip(".。")) for each in texts], bool)
        for name in _SPANS:
            starts, ends = np.reshape(example.ranges(name, self.language), (-1, 2)).T
            yield ((np.c_[list(own.ends)] > starts) & (np.c_[list(own.starts)] < ends)).any(1)

    def _is_right(self, example: Example, answer: str) -> bool | None:
        golds = example.meant_answers
        if not example.is_labelled:
            return None
        if example.choices:
            return answer in golds
        holds_one = any(_holds(answer, gold) for gold in golds)
        return holds_one or self.scorer.of(example)(answer, golds)[1] >= _RIGHT_F1

    @functools.cached_property
    def _clusters(self) -> Int[np.ndarray, " question"]:
        return find_clusters(self.examples)

    def _means(
        self,
        noun: str,
        names: Sequence[str],
        values: Float[np.ndarray, "name question"],
        is_share: bool,
    ) -> pd.DataFrame:
        """Gives them for all `answers`, and for the right and the wrong ones apart."""
        rows: list[dict[str, Any]] = []
        for answers, wanted in (
            ("all", (True, False, None)),
            ("right", [True]),
            ("wrong", [False]),
        ):
            # Where all answers are of one kind, its rows would only repeat theirs.
            if answers != "all" and set(self.are_right) == set(wanted):
                continue
            own = np.where([each in wanted for each in self.are_right], values, np.nan)
            found = estimate(Changes(own[None], np.zeros(len(names)), is_share), self._clusters)
            figures = np.stack([found.delta, found.low, found.high], 1)
            if is_share:
                figures = 100 * np.where(np.isnan(figures), [np.nan, 0, 1], figures).clip(0, 1)
            counts = (~np.isnan(own)).sum(1)
            rows += [
                {"answers": answers, noun: name, "n": n, "mean": mean, "low": low, "high": high}
                for name, n, (mean, low, high) in zip(names, counts, figures, strict=True)
                if n
            ]
        return pd.DataFrame(rows, columns=["answers", noun, "n", "mean", "low", "high"])


def document_headings(example: Example) -> dict[int, str]:
    """By its first character, each document's position and the other names that it has."""
    headings = {}
    for name, ranges in example.spans.items():
        if DOCUMENT_NAME.fullmatch(name):
            others = [e for e, own in example.spans.items() if e != name and ranges[0] in own]
            shown = [
                e
                for e in others
                if e not in ("supporting", "distractor", "supporting_fact", EVIDENCE)
            ]
            headings[ranges[0][0]] = " · ".join(
                [name.replace("_", " "), *sorted(shown, key=GOLD.__eq__)]
            )
    return headings


def _about_evidence(example: Example, own: Attributed) -> dict[str, str]:
    if own.evidence is None:
        return {"document": "", "text": ""}
    start, end = own.characters(own.evidence)
    begun = {at: name for at, name in document_headings(example).items() if at <= start}
    return {"document": begun[max(begun)] if begun else "", "text": example.passage[start:end]}


def _holds(text: str, words: str) -> bool:
    """Only whole words count, so `not` does not hold `no`."""
    text = text.casefold()
    if (span := first_mention(text, words.casefold())) is None:
        return False
    return not any(map(in_word, (text[max(span[0] - 1, 0) : span[0]], text[span[1] : span[1] + 1])))
