"""Attributed questions → tables, files, and one offline HTML page."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import pandas as pd
from etils import epath

from mrcjax.analysis.evidence import Evidence, document_headings
from mrcjax.analysis.names import short_name
from mrcjax.data.examples import Example
from mrcjax.data.named_spans import EVIDENCE
from mrcjax.data.writing import to_json_lines
from mrcjax.files.paths import write_whole
from mrcjax.pages import wording
from mrcjax.pages.attribution.tables import Means, findings, tables_of
from mrcjax.pages.latex import to_latex
from mrcjax.pages.saved_tables import packed_tables
from mrcjax.pages.spreadsheet import to_csv, to_frame
from mrcjax.pages.tables import Table
from mrcjax.pages.templates import in_a_frame, template
from mrcjax.store.attributions import LEAST_FALL, Attributed

#: The page shows questions until they have taken so many characters.
_MOST_CHARACTERS = 2_000_000
_FOLLOWED = {
    "own": "the model's own answer",
    "gold": "the gold answer",
    "reply": "the logged answer",
}


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Attribution:
    """What `attribute` gives. A notebook shows it as a page."""

    model: str
    dataset: str
    target: Literal["own", "gold", "reply"]
    measured: Evidence
    #: The most tokens that an answer could have.
    longest_answer: int
    #: What was left out, cut off or assumed, a sentence each.
    notes: Sequence[str] = ()
    folder: epath.Path | None = None

    def __repr__(self) -> str:
        return f"Attribution({wording.counted(len(self.measured.found), 'question')})"

    @property
    def title(self) -> str:
        return f"{short_name(self.model)} on {short_name(self.dataset)}"

    @property
    def _tables(self) -> list[Table]:
        return tables_of(self.measured) if len(self.measured.found) > 1 else []

    @functools.cached_property
    def units(self) -> pd.DataFrame:
        """One row per question and unit, as in `attributions.csv`."""
        return self.measured.units()

    @functools.cached_property
    def questions(self) -> pd.DataFrame:
        """One row per question, as in `questions.csv`."""
        return self.measured.questions()

    @functools.cached_property
    def by_position(self) -> pd.DataFrame:
        """The `mean` effect in each part of the context, with its 95% interval."""
        return self.measured.by_position()

    @functools.cached_property
    def hits(self) -> pd.DataFrame:
        """How often the evidence is of each kind, in percent, with its 95% interval."""
        return self.measured.hits()

    @property
    def evidence(self) -> list[str | None]:
        """Each question's evidence as text, or None where its answer rests on no unit."""
        return [
            None if own.evidence is None else example.passage[slice(*own.characters(own.evidence))]
            for example, own in self.measured.pairs()
        ]

    @functools.cached_property
    def examples(self) -> list[Example]:
        """The examples with the span `evidence`, as in `evidence.jsonl`. A sweep takes them."""
        return [_with_evidence(example, own) for example, own in self.measured.pairs()]

    @functools.cached_property
    def html(self) -> str:
        """The page, which needs no other file and no network."""
        tables = self._tables
        data = {
            "tables": packed_tables({each.name: each for each in tables}),
            "means": {each.kind: _plotted(Means.of(each)) for each in tables},
        }
        return template("attribution", wording=wording, lead=None).render(
            title=self.title,
            attribution=self,
            unit=self.measured.unit,
            language=self.measured.language,
            followed=_FOLLOWED[self.target],
            least=LEAST_FALL,
            findings=list(findings(self.measured)),
            tables=tables,
            cards=list(self._cards()),
            data=data,
        )

    def write_files(self, folder: epath.Path) -> None:
        write_whole(folder / "attributions.csv", to_csv(self.units))
        write_whole(folder / "questions.csv", to_csv(self.questions))
        write_whole(folder / "evidence.jsonl", to_json_lines(self.examples))
        write_whole(folder / "report.html", self.html)
        # Imported here: Matplotlib takes half a second, and a notebook's page needs none of it.
        from mrcjax.pages.attribution.figures import draw_means
        from mrcjax.pages.report.figures.style import saved_forms

        for table in self._tables:
            files: dict[str, str | bytes] = {"csv": to_csv(to_frame(table)), "tex": to_latex(table)}
            files |= saved_forms(draw_means(table, self.title))
            for suffix, content in files.items():
                write_whole(folder / "figures" / f"{table.kind}.{suffix}", content)

    def _repr_html_(self) -> str:
        return in_a_frame(self.html, "mrcjax attribute")

    def _cards(self) -> Iterator[dict[str, Any]]:
        room = _MOST_CHARACTERS
        for (example, own), is_right in zip(
            self.measured.pairs(), self.measured.are_right, strict=True
        ):
            if room <= 0:
                return
            room -= len(example.passage)
            yield {
                "example": example,
                "own": own,
                "is_right": is_right,
                "fullest": _fullest(own),
                "pieces": list(_pieces(example, own)),
            }


def _plotted(means: Means) -> dict[str, Any]:
    rows = []
    for label, entry in zip(means.labels, means.entries, strict=True):
        figures = (e if math.isfinite(e) else None for e in (entry.value, *(entry.interval or ())))
        known = dict(zip(("value", "low", "high"), figures, strict=True))
        rows.append(
            {"label": label, "text": f"{entry.text} {entry.aside}", "isFilled": True} | known
        )
    return {"rows": rows, "axis": means.axis}


def _fullest(own: Attributed) -> float:
    """Gives the effect with the darkest shade. Where all are slight, none should look strong."""
    return max([1.0, *(abs(each) for each in own.effects if math.isfinite(each))])


def _with_evidence(example: Example, own: Attributed) -> Example:
    spans = {name: ranges for name, ranges in example.spans.items() if name != EVIDENCE}
    if own.evidence is not None:
        spans[EVIDENCE] = (own.characters(own.evidence),)
    return dataclasses.replace(example, spans=spans)


def _pieces(example: Example, own: Attributed) -> Iterator[dict[str, Any]]:
    """Cuts the passage into its units and the gaps between them, and heads each document."""
    headings, done, fullest = document_headings(example), 0, _fullest(own)
    for at, (start, end) in enumerate(zip(own.starts, own.ends, strict=True)):
        begun = [headings.pop(first) for first in sorted(headings) if first <= start]
        effect = own.effects[at]
        yield {
            "gap": "" if begun else example.passage[done:start],
            "heading": begun[-1] if begun else "",
            "text": example.passage[start:end],
            "effect": effect,
            "deletion": own.deletions[at],
            "depth": math.sqrt(abs(effect) / fullest) if math.isfinite(effect) else 0,
            "is_evidence": at == own.evidence,
        }
        done = end
