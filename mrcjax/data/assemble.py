"""Rows → examples with unique ids, and an account of everything repaired or left out."""

import collections
import dataclasses
import logging
from collections.abc import Iterable, Mapping
from typing import Any

from mrcjax.data import limits
from mrcjax.data.columns import Columns, can_fill, complaint, find_columns, simplified
from mrcjax.data.examples import Example
from mrcjax.data.golds import Gold, are_spans, read_answers
from mrcjax.data.offsets import find_answer, respelled
from mrcjax.data.rows import Row, Skipped, UnusableRow, WrittenFloat, as_text, plain
from mrcjax.errors import InputError

_log = logging.getLogger(__name__)
_SHOWN = 10
_YES = frozenset({"true", "yes", "y", "t", "x", "1", "1.0", "wahr", "vrai"})
_NO = frozenset({"false", "no", "n", "f", "0", "0.0", "falsch", "faux"})

_REPAIRED = "a wrong answer offset, moved to the nearest match"
_ABSENT = "no gold answer that is in the passage, so scored but of no use for training"
_BLANK = "a blank question, kept because the benchmark's own script counts it"
_REPEATED = "an id that an earlier one has, so #2, #3, … is added to it"
_IMPLIED = "an empty list of answers, which counts as unanswerable"
_MARKED = "no column for the answer, so the spans marked under {!r} are taken"
_UNNAMED = "no {!r}, which --columns names, so the layout's own heading is taken"

#: Lists that benchmarks keep for their own scripts, and that nobody misses among the fields.
_BOOKKEEPING = frozenset({"contexttokens", "questiontokens", "detectedanswers", "plausibleanswers"})


def assemble(
    rows: Iterable[Row | Skipped], named: Mapping[str, str], name: str
) -> tuple[tuple[Example, ...], tuple[str, ...]]:
    """The examples, and a line for each row that gave none. Logs what the user should know."""
    assembly = _Assembly(named)
    for row in rows:
        assembly.add(row)
    if not assembly.examples:
        first = f" {assembly.skipped[0]}." if assembly.skipped else " Check the export."
        raise InputError(f"{name} holds no question that can be used.{first}")
    assembly.make_ids_unique()
    assembly.log(name)
    return tuple(assembly.examples), tuple(assembly.skipped)


class _Assembly:
    def __init__(self, named: Mapping[str, str]) -> None:
        self.examples: list[Example] = []
        self.skipped: list[str] = []
        self._named = named
        self._columns: dict[tuple[Any, ...], tuple[Columns, str | None, list[str]]] = {}
        self._passages: dict[str, str] = {}
        self._fields: Mapping[str, Any] = {}
        self._ids: set[str] = set()
        #: Index of an example → the id that it would like, but that may be taken.
        self._wanted_ids: dict[int, str] = {}
        self._counts: collections.Counter[str] = collections.Counter()
        self._first_places: dict[str, str] = {}
        self._dropped: collections.Counter[str] = collections.Counter()

    def add(self, row: Row | Skipped) -> None:
        if isinstance(row, Skipped):
            self.skipped.append(str(row))
            return
        try:
            example = self._example(row)
        except UnusableRow as cause:
            self.skipped.append(f"{row.place}: {cause}")
            return
        index = len(self.examples)
        if not example.id:
            self._wanted_ids[index] = f"question-{index + len(self.skipped) + 1}"
        elif example.id in self._ids:
            self._wanted_ids[index] = example.id
            self._note(_REPEATED, row)
        self._ids.add(example.id)
        self.examples.append(example)

    def make_ids_unique(self) -> None:
        """Runs last, so that an id of ours never takes one that the data gives further down."""
        copies: dict[str, int] = {}
        for index, wanted in self._wanted_ids.items():
            unique = wanted
            while unique in self._ids:
                copies[wanted] = copies.get(wanted, 1) + 1
                unique = f"{wanted}#{copies[wanted]}"
            self._ids.add(unique)
            self.examples[index] = dataclasses.replace(self.examples[index], id=unique)

    def log(self, name: str) -> None:
        total = len(self.examples)
        # An empty list is how SQuAD 2.0's exports mark a third or half of their questions.
        # A few are more likely forgotten, and all of them a test set without its answers.
        if total / 4 <= self._counts[_IMPLIED] < total:
            del self._counts[_IMPLIED]
        for notice, count in self._counts.items():
            first = self._first_places[notice]
            _log.warning("%d of %d questions: %s. First: %s.", count, total, notice, first)
        if dropped := [
            f"{heading!r} in {count} of {total} questions"
            for heading, count in self._dropped.items()
            if simplified(heading) not in _BOOKKEEPING
        ]:
            _log.warning(
                "Lists and dictionaries are not kept as fields: %s. To keep one, make it text.",
                ", ".join(dropped[:_SHOWN]) + (", …" if len(dropped) > _SHOWN else ""),
            )
        if count := len(self.skipped):
            lines = self.skipped[:_SHOWN]
            if count > _SHOWN:
                lines.append(f"and {count - _SHOWN} more; `load_data(...).skipped` lists all")
            listing = "\n  ".join(lines)
            _log.warning("Skipped %d of %d in %s:\n  %s", count, total + count, name, listing)

    def _note(self, notice: str, row: Row) -> None:
        self._counts[notice] += 1
        self._first_places.setdefault(notice, row.place)

    def _example(self, row: Row) -> Example:
        columns, notices = self._columns_of(row)
        cells = {role: row.cells[heading] for role, heading in columns.headings.items()}
        question = as_text(cells["question"], "question").strip()
        passage = as_text(cells["passage"], "passage")
        if max(len(passage), len(question)) > limits.MAX_TEXT_CHARACTERS:
            raise limits.too_long(row.place)
        if not passage or passage.isspace():
            raise UnusableRow("the passage is blank")
        if not question and (not row.benchmark or cells["question"] is None):
            raise UnusableRow("the question is blank")
        passage = self._passages.setdefault(passage, passage)
        given_id = _id(cells.get("id"))
        answers, span = self._locate(row, passage, self._golds(row, columns, cells, passage))
        if not question:
            self._note(_BLANK, row)
        for notice in notices:
            self._note(notice, row)
        return Example(given_id, question, passage, answers, span, self._other(row, columns))

    def _columns_of(self, row: Row) -> tuple[Columns, list[str]]:
        """With the notices of what was assumed."""
        columns, lacking, notices = self._found(row, self._named)
        if columns.missing == ["answer"]:
            # Labelling tools call the column after their own form: `label`, `entities`.
            marked = [str(each) for each in columns.others if are_spans(row.cells[each])]
            if len(marked) == 1 and "answer" not in self._named:
                columns, lacking, notices = self._found(row, {**self._named, "answer": marked[0]})
                notices = [*notices, _MARKED.format(marked[0])]
            elif "unanswerable" in columns.headings:
                # A JSON record that is marked as unanswerable may well leave its answers out.
                lacking = None
        if lacking:
            raise UnusableRow(lacking)
        return columns, notices

    def _found(self, row: Row, named: Mapping[str, str]) -> tuple[Columns, str | None, list[str]]:
        key = (row.benchmark, named.get("answer"), *row.cells)
        if key not in self._columns:
            headings = list(row.cells)
            # One --columns serves all of a job's files, of which only some may need it.
            absent = [r for r in named if row.benchmark and not can_fill(r, headings, named)]
            usable = {role: named[role] for role in named if role not in absent}
            columns = find_columns(headings, usable, row.place)
            notices = [_UNNAMED.format(named[role]) for role in absent]
            self._columns[key] = columns, complaint(columns, usable), notices
        return self._columns[key]

    def _golds(
        self, row: Row, columns: Columns, cells: Mapping[str, Any], passage: str
    ) -> list[Gold]:
        marked = _flag(cells.get("unanswerable"))
        if marked:
            return []
        golds = read_answers(cells.get("answer"), cells.get("start"), passage)
        for heading in columns.further_answers:
            if further := read_answers(row.cells[heading], None, passage):
                golds = [*(golds or ()), *further]
        if golds is None or (not golds and marked is False):
            raise UnusableRow(
                "the answer is blank (if there is none, put true in an `is_impossible` column)"
            )
        if not golds:
            self._note(_IMPLIED, row)
        return golds

    def _locate(
        self, row: Row, passage: str, golds: list[Gold]
    ) -> tuple[tuple[str, ...], tuple[int, int] | None]:
        if not any(gold.text in passage for gold in golds):
            golds = [respelled(passage, gold) for gold in golds]
        found = find_answer(passage, golds)
        if golds and (not found or found.repaired):
            self._note(_REPAIRED if found else _ABSENT, row)
        return tuple(gold.text for gold in golds), found.span if found else None

    def _other(self, row: Row, columns: Columns) -> Mapping[str, Any]:
        fields = {}
        for heading in columns.others:
            value = plain(row.cells[heading])
            if isinstance(value, str | int | float) and value != "":
                value = float(value) if isinstance(value, WrittenFloat) else value
                fields[str(heading).strip()] = value
            elif isinstance(value, list | tuple | dict) and value:
                self._dropped[str(heading)] += 1
        # Neighbours mostly have the same fields, and then share one dict.
        if fields != self._fields:
            self._fields = fields
        return self._fields


def _id(cell: Any) -> str:
    cell = plain(cell)
    # pandas turns whole numbers into floats where one is missing.
    is_whole = isinstance(cell, float) and cell.is_integer()
    return as_text(int(cell) if is_whole else cell, "id").strip()


def _flag(cell: Any) -> bool | None:
    text = as_text(cell, "mark for unanswerable").strip().lower()
    if text and text not in _YES and text not in _NO:
        raise UnusableRow(f"the mark for unanswerable is {text!r}, neither true nor false")
    return text in _YES if text else None
