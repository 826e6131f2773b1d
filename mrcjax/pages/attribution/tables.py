"""An attribution's tables and findings, for its page and the terminal alike."""

import collections
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from mrcjax.analysis.evidence import Evidence
from mrcjax.pages.tables import Column, Entries, Entry, Table, TableLine
from mrcjax.pages.wording import counted, number
from mrcjax.store.attributions import LEAST_FALL

#: By a table's kind, the column of its means, and their axis in a figure.
_MEANS = {"positions": ("nats", "summed effect, in nats"), "evidence": ("%", "questions, in %")}


class Means(NamedTuple):
    """What a table's figure shows."""

    labels: list[str]
    entries: list[Entry]
    axis: str

    @classmethod
    def of(cls, table: Table) -> "Means":
        name, axis = _MEANS[table.kind]
        labels = list(map(_label, table.lines))
        entries = [entry for line in table.lines if (entry := line.entries[Column("", name)])]
        return cls(labels, entries, axis)


def _label(line: TableLine) -> str:
    count, chance = (line.entries[Column("", name)] for name in ("questions", "by chance"))
    assert count
    by_chance = f", {chance.text}% by chance" if chance else ""
    return f"{line.section}: {line.label} (n = {count.text}{by_chance})"


def tables_of(evidence: Evidence) -> list[Table]:
    return [each for each in (positions_table(evidence), hits_table(evidence)) if each.lines]


def hits_table(evidence: Evidence) -> Table:
    caption = (
        "How often the evidence is of each kind, in percent of the questions that have such a "
        f"{evidence.unit}, and how often a random {evidence.unit} would be."
    )
    lines = _lines(evidence.hits(), "evidence", "%", digits=0)
    return Table("evidence", "What the evidence is", caption, "the evidence", lines)


def positions_table(evidence: Evidence) -> Table:
    caption = (
        f"The effects of the {evidence.unit}s in each part of the context, summed for each "
        "question and averaged over the questions."
    )
    lines = _lines(evidence.by_position(), "position", "nats", digits=2)
    return Table("positions", "The effect by position", caption, "position", lines)


def _lines(table: pd.DataFrame, noun: str, unit: str, digits: int) -> list[TableLine]:
    """Each kind of answer is a section."""
    lines = []
    for row in table.to_dict("records"):
        interval = row["low"], row["high"]
        entries: Entries = {
            Column("", "questions"): Entry(row["n"], 0),
            Column("", unit): Entry(row["mean"], digits, interval, is_level=True),
            Column("", "by chance"): Entry(row["chance"], digits) if "chance" in row else None,
        }
        lines.append(TableLine(f"{row['answers']} answers", row[noun], entries))
    return lines


def findings(evidence: Evidence) -> Iterator[str]:
    counts, unit = collections.Counter(each.rests_on for each in evidence.found), evidence.unit
    whole = counted(len(evidence.found), "answer")
    if counts["one"]:
        yield (
            f"For {counts['one']} of {whole}, deleting one {unit} costs {LEAST_FALL} nats or more."
        )
    if counts["several"]:
        yield f"For {counts['several']} of {whole}, only deleting several {unit}s costs that much."
    if counts["none"]:
        yield (
            f"For {counts['none']} of {whole}, not even deleting the whole passage costs "
            f"{LEAST_FALL} nats: such an answer rests on no {unit}, as one from memory does."
        )
    if counts["unknown"]:
        yield (
            f"For {counts['unknown']} of {whole} nothing could be measured: the passage is empty, "
            "or this model can only point at it and does not find the answer there."
        )
    if cut := sum(each.is_truncated for each in evidence.found):
        yield f"For {cut} of {whole}, decoding.max_answer_length cut the model's answer short."
    hits = evidence.hits().query("answers == 'all' and n > 1")
    for row in hits.to_dict("records")[-1:]:
        mean, low, high, chance = (number(row[e], 0) for e in ("mean", "low", "high", "chance"))
        yield (
            f"The evidence {row['evidence']} in {mean}% of {counted(row['n'], 'question')} "
            f"(95% interval {low} to {high}). A random {unit} would in {chance}%."
        )
