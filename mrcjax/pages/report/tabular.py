"""A table of the report, and its forms as CSV and LaTeX."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from mrcjax.errors import printable
from mrcjax.pages.wording import number


@dataclasses.dataclass(frozen=True)
class Entry:
    """A number, with an interval if it is a change, or with a deviation over seeds."""

    value: float
    digits: int
    interval: tuple[float, float] | None = None
    significant: bool = False
    deviation: float = math.nan
    #: The row of the results that a click opens.
    cell: str | None = None

    @property
    def text(self) -> str:
        return number(self.value, self.digits, signed=self.interval is not None)

    @property
    def aside(self) -> str:
        if self.interval and not math.isnan(self.value):
            return f"[{', '.join(number(end, self.digits, True) for end in self.interval)}]"
        return "" if math.isnan(self.deviation) else f"± {number(self.deviation, self.digits)}"


@dataclasses.dataclass(frozen=True)
class Column:
    #: A heading that neighbouring columns share, or "".
    heading: str
    name: str
    published: bool = False


@dataclasses.dataclass(frozen=True)
class TableLine:
    section: str
    label: str
    entries: dict[Column, Entry | None]
    #: Points to the note that starts with it.
    mark: str = ""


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
    metric: str | None = None

    @property
    def columns(self) -> list[Column]:
        """Those that hold anything."""
        named = dict.fromkeys(column for line in self.lines for column in line.entries)
        return [each for each in named if any(line.entries.get(each) for line in self.lines)]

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


def to_frame(table: Table) -> pd.DataFrame:
    """Unrounded, with one number in each field. Users' programs know a group as `setting`."""
    columns = table.columns
    rows = [
        {"setting": line.section, table.heading: line.label}
        | {name: value for each in columns for name, value in _fields(each, line.entries.get(each))}
        for line in table.lines
    ]
    frame = pd.DataFrame(rows).dropna(axis=1, how="all")
    if any(line.mark for line in table.lines):
        notes = {note[0]: note[1:].strip() for note in table.notes}
        frame["note"] = [notes.get(line.mark) for line in table.lines]
    return frame


def _fields(column: Column, entry: Entry | None) -> Iterator[tuple[str, Any]]:
    name = f"{column.heading} {column.name}".strip()
    low, high = (entry and entry.interval) or (None, None)
    yield name, entry and entry.value
    yield f"{name} low", low
    yield f"{name} high", high
    yield f"{name} significant", entry.significant if entry and entry.interval else None
    yield f"{name} deviation", entry and entry.deviation


_LATEX = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # After a line's end or a rule, either would be read as an argument.
        "[": "{[}",
        "*": "{*}",
        "−": "$-$",
        "±": r"$\pm$",
        "→": r"$\to$",
        "†": r"$^\dagger$",
        "–": "--",
        "“": "``",
        "”": "''",
    }
)


def to_latex(table: Table) -> str:
    """A `table` environment. It needs the package booktabs."""
    columns = table.columns
    lines = [r"\begin{table}", r"\centering\small"]
    lines += [rf"\caption{{{_escape(' '.join([table.title + '.', table.caption, *table.notes]))}}}"]
    lines += [rf"\begin{{tabular}}{{l{'r' * len(columns)}}}", r"\toprule"]
    if table.headings:
        spans = [
            rf"\multicolumn{{{span}}}{{c}}{{{_escape(name)}}}" for name, span in table.headings
        ]
        lines.append(_latex_row(["", *spans]))
    lines.append(_latex_row([_escape(table.heading), *(_escape(each.name) for each in columns)]))
    for title, section in table.sections.items():
        heading = rf"\multicolumn{{{len(columns) + 1}}}{{l}}{{\emph{{{_escape(title)}}}}}"
        lines += [r"\midrule", _latex_row([heading])]
        for line in section:
            entries = [_latex_entry(line.entries.get(column)) for column in columns]
            lines.append(_latex_row([_escape(line.label + line.mark), *entries]))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])


def _escape(text: str) -> str:
    return printable(text).translate(_LATEX)


def _latex_row(fields: list[str]) -> str:
    return " & ".join(fields) + r" \\"


def _latex_entry(entry: Entry | None) -> str:
    if entry is None:
        return ""
    text = rf"\textbf{{{_escape(entry.text)}}}" if entry.significant else _escape(entry.text)
    return rf"{text} {{\scriptsize {_escape(entry.aside)}}}" if entry.aside else text
