"""The one kind of table, which the terminal, the pages and the saved files all show.

It is drawn by `cli/tables.py`, the macro `table_of`, `spreadsheet.py` and `latex.py`.
"""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mrcjax.pages.wording import number
from mrcjax.store.metrics import Metric

_READING = "Brackets hold 95% intervals, and bold marks significance after correction."


@dataclasses.dataclass(frozen=True)
class Entry:
    """A number, with an interval if it is a change, or with a deviation over seeds."""

    value: float
    digits: int
    interval: tuple[float, float] | None = None
    significant: bool = False
    deviation: float = math.nan
    #: The row of the results that a click opens, and the name of the metric to tell of it.
    cell: str | None = None
    metric: str = ""
    #: Whether a gain gets a plus. One with an interval always does.
    signed: bool = False
    #: Whether it is no change, so that nothing is tested, and its interval has no signs.
    is_level: bool = False
    #: Stands in place of the number.
    word: str = ""
    #: A smaller value reads as below this, as a p-value does.
    least: float = -math.inf

    @classmethod
    def of_word(cls, word: str) -> "Entry":
        return cls(math.nan, 0, word=word)

    @property
    def is_change(self) -> bool:
        return bool(self.interval) and not self.is_level

    @property
    def text(self) -> str:
        if self.value < self.least:
            return f"< {number(self.least, self.digits)}"
        return self.word or number(self.value, self.digits, self.signed or self.is_change)

    @property
    def range(self) -> str:
        """The interval in words."""
        return " to ".join(number(end, self.digits, self.is_change) for end in self.interval or ())

    @property
    def aside(self) -> str:
        if self.interval and not math.isnan(self.value):
            return (
                f"[{', '.join(number(end, self.digits, self.is_change) for end in self.interval)}]"
            )
        return "" if math.isnan(self.deviation) else f"± {number(self.deviation, self.digits)}"


def change_entry(row: Mapping[str, Any], metric: Metric, noun: str = "delta") -> Entry:
    value, low, high = (row[f"{metric.name}_{noun}{end}"] for end in ("", "_low", "_high"))
    significant = row[f"{metric.name}_significant"]
    return Entry(
        value, metric.digits, (low, high), significant, cell=row.get("cell"), metric=metric.name
    )


@dataclasses.dataclass(frozen=True)
class Column:
    #: A heading that neighbouring columns share, or "".
    heading: str
    name: str
    published: bool = False


Entries = dict[Column, Entry | None]


@dataclasses.dataclass(frozen=True)
class TableLine:
    section: str
    label: str
    entries: Entries
    #: Points to the note that starts with it.
    mark: str = ""

    @property
    def changes(self) -> list[Entry]:
        """The entries that have an interval and are known."""
        return [e for e in self.entries.values() if e and e.is_change and not math.isnan(e.value)]


@dataclasses.dataclass(frozen=True)
class Table:
    kind: str
    title: str
    caption: str
    #: What the lines' labels are.
    heading: str
    lines: list[TableLine]
    notes: list[str] = dataclasses.field(default_factory=list)
    #: `None` for a table that holds every metric it is given in.
    metric: Metric | None = None
    #: Whether each section's most telling lines come first, so that the rest may be cut.
    is_ranked: bool = False
    #: By section, its number of questions.
    sizes: Mapping[str, int] = dataclasses.field(default_factory=dict)

    @classmethod
    def of_texts(cls, title: str, rows: Sequence[Mapping[str, str]], *notes: str) -> "Table":
        """Takes rows of finished text by column. The first column labels the lines."""
        heading, *others = rows[0] if rows else [""]
        lines = [
            TableLine("", row[heading], {Column("", e): Entry.of_word(row[e]) for e in others})
            for row in rows
        ]
        return cls("texts", title, "", heading, lines, list(notes))

    def without(self, *names: str) -> "Table":
        """Drops the columns of these names."""
        lines = []
        for line in self.lines:
            kept = {column: e for column, e in line.entries.items() if column.name not in names}
            lines.append(dataclasses.replace(line, entries=kept))
        return dataclasses.replace(self, lines=lines)

    def place_of(self, line: TableLine) -> int:
        return next(at for at, each in enumerate(self.lines) if each is line)

    @property
    def name(self) -> str:
        return f"{self.kind}_{self.metric.name}" if self.metric else self.kind

    @property
    def legend(self) -> str:
        """The caption, and how to read changes where there are any."""
        has_changes = any(line.changes for line in self.lines)
        if has_changes:
            return f"{self.caption} {_READING}"
        has_intervals = any(e and e.interval for line in self.lines for e in line.entries.values())
        return f"{self.caption} Brackets hold 95% intervals." if has_intervals else self.caption

    @property
    def columns(self) -> list[Column]:
        """The columns that hold anything."""
        named = dict.fromkeys(column for line in self.lines for column in line.entries)
        filled = [each for each in named if any(line.entries.get(each) for line in self.lines)]
        headings = [each.heading for each in filled]
        return sorted(filled, key=lambda each: headings.index(each.heading))

    @property
    def headings(self) -> list[tuple[str, int]]:
        """Each shared heading with its width. Empty if there is none."""
        names = [column.heading for column in self.columns]
        return [(name, names.count(name)) for name in dict.fromkeys(names)] if any(names) else []

    @property
    def sections(self) -> dict[str, list[TableLine]]:
        sections: dict[str, list[TableLine]] = {}
        for line in self.lines:
            sections.setdefault(line.section, []).append(line)
        return sections


def largest_first(lines: Iterable[TableLine]) -> list[TableLine]:
    """Sorts lines by their largest change, either way."""

    def largest(line: TableLine) -> float:
        return max((abs(each.value) for each in line.changes), default=-1)

    return sorted(lines, key=largest, reverse=True)
