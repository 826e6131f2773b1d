"""Rows → examples with unique ids, and an account of everything repaired or left out."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from mrcjax.data import limits, notices
from mrcjax.data.columns import Columns, can_fill, complaint, find_columns
from mrcjax.data.examples import Example
from mrcjax.data.golds import Gold, are_spans, read_answers
from mrcjax.data.offsets import Location, respelled
from mrcjax.data.other_cells import read_fields
from mrcjax.data.passages import Passage, read_passage
from mrcjax.data.rows import Row, Skipped, UnusableRow, as_text, plain
from mrcjax.data.span_cells import read_spans, usable_spans
from mrcjax.errors import InputError

_YES = frozenset({"true", "yes", "y", "t", "x", "1", "1.0", "wahr", "vrai"})
_NO = frozenset({"false", "no", "n", "f", "0", "0.0", "falsch", "faux"})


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
    assembly.notices.log(name, len(assembly.examples), assembly.skipped)
    return tuple(assembly.examples), tuple(assembly.skipped)


class _Assembly:
    def __init__(self, named: Mapping[str, str]) -> None:
        self.examples: list[Example] = []
        self.skipped: list[str] = []
        self.notices = notices.Notices()
        self._named = named
        self._columns: dict[tuple[Any, ...], tuple[Columns, str | None, list[str]]] = {}
        self._passages: dict[str, str] = {}
        self._fields: Mapping[str, Any] = {}
        self._ids: set[str] = set()
        #: Index of an example → the id that it would like, but that may be taken.
        self._wanted_ids: dict[int, str] = {}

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
            self.notices.add(notices.REPEATED, row.place)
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

    def _example(self, row: Row) -> Example:
        columns, assumed = self._columns_of(row)
        cells = {role: row.cells[heading] for role, heading in columns.headings.items()}
        question = as_text(cells["question"], "question").strip()
        given = read_passage(row, columns, is_named="passage" in self._named)
        if max(len(given.text), len(question)) > limits.MAX_TEXT_CHARACTERS:
            raise limits.too_long(row.place)
        if not given.text or given.text.isspace():
            raise UnusableRow("the passage is blank")
        if not question and (not row.benchmark or cells["question"] is None):
            raise UnusableRow("the question is blank")
        passage = self._passages.setdefault(given.text, given.text)
        given_id = _id(cells.get("id"))
        answers, found = self._locate(row, given, self._golds(row, columns, cells, passage))
        if not question:
            self.notices.add(notices.BLANK, row.place)
        if given.spells_documents:
            self.notices.add(notices.DOCUMENTS_AS_TEXT, row.place)
        for notice in assumed:
            self.notices.add(notice, row.place)
        spans, others = given.spans, columns.others
        if heading := columns.extras.get("spans"):
            if (named := read_spans(row.cells[heading])) is None:
                self.notices.add(notices.OTHER_SPANS, row.place)
            else:
                spans = {**spans, **usable_spans(named, given, found, self.notices, row.place)}
                others = tuple(each for each in others if each != heading)
        # Neighbours mostly have the same fields, and then share one dict.
        if (fields := read_fields(row, others)) != self._fields:
            self._fields = fields
        return Example(
            given_id, question, passage, answers, found.span if found else None, self._fields, spans
        )

    def _columns_of(self, row: Row) -> tuple[Columns, list[str]]:
        """With the notices of what was assumed."""
        columns, lacking, assumed = self._found(row, self._named)
        if columns.missing == ["answer"]:
            # Labelling tools call the column after their own form: `label`, `entities`.
            marked = [str(each) for each in columns.others if are_spans(row.cells[each])]
            if len(marked) == 1 and "answer" not in self._named:
                columns, lacking, assumed = self._found(row, {**self._named, "answer": marked[0]})
                assumed = [*assumed, notices.MARKED.format(marked[0])]
            elif "unanswerable" in columns.headings:
                # A JSON record that is marked as unanswerable may well leave its answers out.
                lacking = None
        if lacking:
            raise UnusableRow(lacking)
        return columns, assumed

    def _found(self, row: Row, named: Mapping[str, str]) -> tuple[Columns, str | None, list[str]]:
        key = (row.benchmark, named.get("answer"), *row.cells)
        if key not in self._columns:
            headings = list(row.cells)
            # One --columns serves all of a job's files, of which only some may need it.
            absent = [r for r in named if row.benchmark and not can_fill(r, headings, named)]
            usable = {role: named[role] for role in named if role not in absent}
            columns = find_columns(headings, usable, row.place)
            assumed = [notices.UNNAMED.format(named[role]) for role in absent]
            self._columns[key] = columns, complaint(columns, usable), assumed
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
            self.notices.add(notices.IMPLIED, row.place)
        return golds

    def _locate(
        self, row: Row, passage: Passage, golds: list[Gold]
    ) -> tuple[tuple[str, ...], Location | None]:
        if not any(gold.text in passage.text for gold in golds):
            golds = [respelled(passage.text, gold) for gold in golds]
        found = passage.find_answer(golds)
        if golds and (not found or found.repaired):
            self.notices.add(notices.REPAIRED if found else notices.ABSENT, row.place)
        return tuple(gold.text for gold in golds), found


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
