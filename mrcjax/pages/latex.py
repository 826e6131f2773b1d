"""A table as LaTeX that fits a page of a two-column paper, in as many floats as that takes."""

import math
from typing import NamedTuple

from mrcjax.errors import printable
from mrcjax.pages.tables import Entry, Table
from mrcjax.settings.identity import digest

ESCAPES = {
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
    "×": r"$\times$",
    "–": "--",
    "“": "``",
    "”": "''",
}


#: Where a page's script says how the rows were chosen. No escaped text can hold these.
SLOTS = {"caption": r"\CHOICE", "label": r"\SUFFIX"}
#: A page has room for so many rows, once the columns' headings are set.
_PAGE_ROWS = 42
#: In characters: what a paper's column holds, and the longest label that stays on one line.
_COLUMN, _LONGEST_LABEL = 56, 44


class Parts(NamedTuple):
    """Each float is a head, some rows and the tail."""

    head: str
    #: The head of every float but the first.
    continued: str
    #: For each of the table's lines, its section's heading and its own row.
    rows: list[tuple[str, str]]
    tail: str
    #: So many rows fill a float.
    most: int


def to_latex(table: Table) -> str:
    """Needs the packages booktabs and graphicx. Each row ends in its unrounded values."""
    parts, text = parts_of(table), ""
    order = list(dict.fromkeys(heading for heading, _ in parts.rows))
    rows = sorted(parts.rows, key=lambda row: order.index(row[0]))
    for first in range(0, len(rows), parts.most):
        text, section = text + (parts.continued if first else parts.head), None
        for heading, row in rows[first : first + parts.most]:
            text, section = text + (row if heading == section else heading + row), heading
        text += parts.tail
    return text.replace(SLOTS["caption"], "").replace(SLOTS["label"], "")


def parts_of(table: Table) -> Parts:
    columns, caption = table.columns, " ".join([f"{table.title}.", table.legend, *table.notes])
    # Tables of different runs may stand in one paper, so their labels differ.
    label = f"tab:{table.name.replace('_', '-')}-{digest([*table.sections])[:4]}{SLOTS['label']}"
    longest = max(len(line.label) for line in table.lines)
    kind = "table" if _width(table, min(longest, _LONGEST_LABEL)) <= _COLUMN else "table*"
    labels = "l" if longest <= _LONGEST_LABEL else f"p{{{_LONGEST_LABEL / 2}em}}"
    opening = [rf"\begin{{{kind}}}", r"\centering\small"]
    columns_head = [
        r"\smallskip\setlength{\tabcolsep}{4pt}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{labels}{'r' * len(columns)}}}",
        r"\toprule",
    ]
    if table.headings:
        spans = (rf"\multicolumn{{{span}}}{{c}}{{{_escape(e)}}}" for e, span in table.headings)
        columns_head.append(_latex_row(["", *spans]))
    columns_head.append(_latex_row([_escape(table.heading), *(_escape(e.name) for e in columns)]))
    captioned = [rf"\caption{{{_escape(caption)}{SLOTS['caption']}}}", rf"\label{{{label}}}"]
    rows = []
    for line in table.lines:
        size = f", $n = {table.sizes[line.section]}$" if line.section in table.sizes else ""
        title = (
            rf"\multicolumn{{{len(columns) + 1}}}{{l}}{{\emph{{{_escape(line.section)}}}{size}}}"
        )
        entries = [line.entries.get(column) for column in columns]
        row = _latex_row([_escape(line.label + line.mark), *map(_latex_entry, entries)])
        unrounded = "; ".join(map(_unrounded, entries))
        rows.append((_lines(r"\midrule", _latex_row([title])), _lines(f"{row} % {unrounded}")))
    # A long label takes several lines, each section has a heading, and a page adds to the caption.
    height = math.ceil(longest / _LONGEST_LABEL) + 1.5 / min(map(len, table.sections.values()))
    room = _PAGE_ROWS - 3 - len(caption) / _COLUMN
    return Parts(
        head=_lines(*opening, *captioned, *columns_head),
        continued=_lines(
            *opening, rf"Table~\ref{{{label}}}, continued.\par\medskip", *columns_head
        ),
        rows=rows,
        tail=_lines(r"\bottomrule", r"\end{tabular}}", rf"\end{{{kind}}}"),
        most=max(int(room / height), 1),
    )


def _width(table: Table, labels: int) -> float:
    """Estimates it in characters. An interval is set smaller."""
    width: float = labels
    for column in table.columns:
        entries = filter(None, (line.entries.get(column) for line in table.lines))
        width += 2 + max(len(column.name), *(len(e.text) + 0.8 * len(e.aside) for e in entries))
    return width


def _lines(*lines: str) -> str:
    return "".join(f"{line}\n" for line in lines)


def _escape(text: str) -> str:
    return printable(text).translate(str.maketrans(ESCAPES))


def _latex_row(fields: list[str]) -> str:
    return " & ".join(fields) + r" \\"


def _unrounded(entry: Entry | None) -> str:
    values = (entry.value, *(entry.interval or ()), entry.deviation) if entry else ()
    return " ".join(f"{each:.9g}" for each in values if not math.isnan(each))


def _latex_entry(entry: Entry | None) -> str:
    if entry is None:
        return ""
    text = rf"\textbf{{{_escape(entry.text)}}}" if entry.significant else _escape(entry.text)
    return rf"{text} {{\scriptsize {_escape(entry.aside)}}}" if entry.aside else text
