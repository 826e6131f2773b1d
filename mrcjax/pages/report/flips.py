"""The questions whose score a condition changed, and as many of them as fit in a page."""

import collections
import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int

from mrcjax.analysis.groups import RunGroup, Sample
from mrcjax.pages.text_difference import Marked, marked_difference
from mrcjax.store.metrics import EM, Metric, ReadoutFacts

#: The most questions in one list, and the most characters shown of one passage.
MOST_LISTED = 25
_MOST_CHARACTERS = 3000
_BYTES_PER_ANSWER = 80


@dataclasses.dataclass(frozen=True)
class Flips:
    """What one condition did to one seed's answers, in the order of `list_titles`."""

    condition: int
    #: The seed's place in the group.
    seed: int
    counts: tuple[int, ...]
    #: The first examples of each kind. Examples are in random order, so these are a fair sample.
    #: The last list, that of the finest metric, has the largest changes.
    examples: tuple[tuple[int, ...], ...]


def list_titles(readout: ReadoutFacts) -> list[tuple[str, str]]:
    """Gives each list's name, and what happened to the answers in it."""
    titles, finest = _coarse_titles(readout), readout.finest
    if finest != readout.headline:
        titles.append(("Moved most", f"moved in {finest.label}, the largest change first"))
    return titles


def _coarse_titles(readout: ReadoutFacts) -> list[tuple[str, str]]:
    coarsest, headline = readout.metrics[0], readout.headline
    if coarsest.name != EM.name:
        titles = [("Lower", f"fell in {coarsest.label}"), ("Higher", f"rose in {coarsest.label}")]
    elif readout.target == "own":
        return [("Changed", "did not survive")]
    else:
        titles = [("Broken", "went from right to wrong"), ("Fixed", "went from wrong to right")]
    if headline != coarsest:
        only = f"changed in {headline.label} but not in {coarsest.label}"
        titles.append((f"{headline.label} only", only))
    return titles


def find_flips(
    sample: Sample,
    readout: ReadoutFacts,
    condition: int,
    among: Int[np.ndarray, " chosen"] | None = None,
) -> Flips:
    """Takes the seed that has finished most of the condition, the first if several have."""
    seed = int((~np.isnan(sample.probability[:, condition])).sum(-1).argmax())
    coarse, fine, finest = (
        sample.figures[each.name][seed, condition] - sample.figures[each.name][seed, 0]
        for each in (readout.metrics[0], readout.headline, readout.finest)
    )
    kinds = coarse < 0, coarse > 0, (coarse == 0) & (np.abs(fine) > 0)
    found = [np.flatnonzero(kind) for kind in kinds[: len(_coarse_titles(readout))]]
    if readout.finest != readout.headline:
        moved = np.flatnonzero(np.abs(finest) > 0)
        found.append(moved[np.argsort(-np.abs(finest[moved]), kind="stable")])
    if among is not None:
        found = [each[np.isin(each, among)] for each in found]
    firsts = tuple(tuple(each[:MOST_LISTED].tolist()) for each in found)
    return Flips(condition, seed, tuple(map(len, found)), firsts)


def listings(group: RunGroup, flips: Mapping[str, Flips], most_bytes: int) -> dict[str, Any]:
    """Gives what the page's script needs to list each cell's questions, with every text once."""
    wanted = sorted({index for each in flips.values() for kind in each.examples for index in kind})
    ids = group.ids[wanted].tolist()
    examples = group.examples(["id", "question", "passage", "answers"], ids).set_axis(wanted)
    texts = {
        index: (question, _excerpt(passage, answers), list(dict.fromkeys(answers)))
        for index, _, question, passage, answers in examples.itertuples()
    }
    lists = _fitting(flips, texts, most_bytes)
    pairs = {
        (flips[cell].seed, condition, index)
        for cell, kinds in lists.items()
        for kind in kinds
        for index in kind
        for condition in (0, flips[cell].condition)
    }
    passages: dict[str, int] = {}
    questions = {}
    for index in sorted({index for _, _, index in pairs}):
        question, passage, gold = texts[index]
        questions[index] = [question, passages.setdefault(passage, len(passages)), gold]
    return {
        "listTitles": list_titles(group.readout),
        "passages": list(passages),
        "questions": questions,
        "pairs": _differences(group, examples["id"][list(questions)]),
        "answers": _answers(group, pairs, examples["id"]),
        "lists": {
            cell: [each.seed, each.condition, each.counts, lists[cell]]
            for cell, each in flips.items()
        },
    }


def _differences(group: RunGroup, ids: pd.Series) -> dict[int, dict[str, tuple[Marked, Marked]]]:
    """By example, the texts that its counterfactual changes, in both versions."""
    if ids.empty or not any(each.patches for each in group.conditions):
        return {}
    rows = group.examples(ids=ids.tolist()).set_index("id").to_dict("index")
    return {
        index: {
            noun: marked_difference(rows[name][noun], other)
            for noun in ("question", "passage")
            if isinstance(other := rows[name].get(f"counterfactual_{noun}"), str)
        }
        for index, name in zip(ids.index, ids, strict=True)
    }


def _excerpt(passage: str, answers: Sequence[str]) -> str:
    if len(passage) <= _MOST_CHARACTERS:
        return passage
    middle = passage.find(next(iter(answers), ""))
    start = min(max(middle - _MOST_CHARACTERS // 2, 0), len(passage) - _MOST_CHARACTERS)
    stop = start + _MOST_CHARACTERS
    before, after = "[…] " if start else "", " […]" if stop < len(passage) else ""
    return before + passage[start:stop] + after


def _fitting(
    flips: Mapping[str, Flips], texts: Mapping[int, tuple[str, str, list[str]]], most_bytes: int
) -> dict[str, list[list[int]]]:
    """Deals questions out to all lists in turn, so that each is cut at about the same length."""
    lists: dict[str, list[list[int]]] = {
        cell: [[] for _ in each.examples] for cell, each in flips.items()
    }
    held: set[int | str] = set()
    for cell, kind, index in _in_turn(flips):
        question, passage, gold = texts[index]
        most_bytes -= _BYTES_PER_ANSWER
        if index not in held:
            most_bytes -= _bytes(question + "".join(gold)) + _BYTES_PER_ANSWER
            most_bytes -= 0 if passage in held else _bytes(passage)
            held |= {index, passage}
        if most_bytes < 0:
            break
        lists[cell][kind].append(index)
    return lists


def _bytes(text: str) -> int:
    """In a page, a character of markup takes six bytes."""
    return len(text.encode()) + 5 * sum(map(text.count, "<>&'"))


def _in_turn(flips: Mapping[str, Flips]) -> Iterator[tuple[str, int, int]]:
    for rank in range(MOST_LISTED):
        for cell, each in flips.items():
            for kind, examples in enumerate(each.examples):
                if rank < len(examples):
                    yield cell, kind, examples[rank]


def _answers(
    group: RunGroup, pairs: set[tuple[int, int, int]], ids: pd.Series
) -> dict[str, dict[int, list[Any]]]:
    """Gives each pair's answer, headline and finest figure, by "seed condition" and example."""
    metrics = group.readout.headline, group.readout.finest
    names = pa.array([condition.name for condition in group.conditions])
    id_of = dict(ids.items())
    found: dict[str, dict[int, list[Any]]] = collections.defaultdict(dict)
    for run, seed, _ in group.placed_runs():
        own = np.array([pair[1:] for pair in pairs if pair[0] == seed]).reshape(-1, 2)
        if not len(own):
            continue
        indices, places = np.unique(own[:, 1], return_inverse=True)
        wanted = np.zeros((len(names), len(indices) + 1), bool)
        wanted[own[:, 0], places] = True
        known = pa.array([id_of[index] for index in indices])
        for _, table in run.read_pieces(["condition", "id", "answer", *{e.name for e in metrics}]):
            rows = pc.index_in(table["condition"], names).to_numpy()
            cols = pc.index_in(table["id"], known).fill_null(len(indices)).to_numpy()
            hits = np.flatnonzero(wanted[rows, cols])
            for hit, row in zip(hits, table.take(hits).to_pylist(), strict=True):
                scores = (_shown(row[each.name], each) for each in metrics)
                found[f"{seed} {rows[hit]}"][int(indices[cols[hit]])] = [row["answer"], *scores]
    return found


def _shown(value: float | None, metric: Metric) -> float | None:
    return round(metric.scale * value, 3) if value is not None and math.isfinite(value) else None
