"""How the report writes numbers, metrics and zones."""

import dataclasses
import math
import re
from collections.abc import Iterable, Sequence

from mrcjax.store.metrics import Metric, ReadoutFacts

#: Where "no answer" may be right, EM and F1 are given for each kind of question too.
QUESTION_KINDS = ("answerable", "unanswerable")

ZONE_MEANINGS = {
    "q2": "the question attending to itself",
    "q2p": "the question attending to the passage",
    "p2q": "the passage attending to the question",
    "p2": "the passage attending to itself",
    "r2p": "the response attending to the passage",
    "r2q": "the response attending to the question",
    "all": "all attention to the question and the passage",
    "sink": "attention to the first token",
    "cls": "attention to the first special token",
    "mid_sep": "attention to the separator after the question",
    "end_sep": "attention to the separator after the passage",
    "special": "attention to any special token",
    "diagonal": "each token attending to itself",
    "head": "the whole attention map",
    "uniform": "attention spread evenly over the tokens that a row can see",
}
CONTAINS = (
    "By the metric “contains”, EM counts an answer that holds its target, and F1 its best part."
)
OWN_TARGET = (
    "The target is the model's own answer at the baseline: the figures say how far it survives."
)
ALL_IS_OURS = (
    "Our “all” hides the four zones together, and is not comparable with the zone paper's."
)


def baseline_metrics(readout: ReadoutFacts) -> list[Metric]:
    """Picks the metrics whose baseline is news. An own answer always agrees with itself."""
    return [each for each in readout.metrics if readout.target == "gold" or not each.is_share]


def pairing(readout: ReadoutFacts) -> str:
    """Says where a run's patches come from."""
    kinds = {
        "question": "another question on the same passage",
        "answer": "the passage with another answer in it",
    }
    other = kinds.get(str(readout.counterfactual), "the data's own")
    if readout.reverse:
        return f"The model reads the counterfactual ({other}), and is patched from the example."
    return f"Patches come from the counterfactual: {other}."


def on_kind(metric: Metric, kind: str, named: bool = True) -> Metric:
    """Gives the metric on one of `QUESTION_KINDS`. If it is `named`, its label says so."""
    label = f"{metric.label} on {kind} questions" if named else metric.label
    return dataclasses.replace(metric, name=f"{metric.name}_{kind}", label=label)


def kind_of(metric: Metric) -> str:
    """Gives the kind of question that `on_kind` narrowed a metric to, or else nothing."""
    ending = metric.name.rpartition("_")[2]
    return ending if ending in QUESTION_KINDS else ""


def number(value: float, digits: int, signed: bool = False) -> str:
    """Writes a true minus sign, and no sign on a value that rounds to zero."""
    if math.isnan(value):
        return "–"
    # The nudge rounds halves up, here and in the page's script alike.
    text = f"{abs(value) + 1e-9:.{digits}f}"
    if float(text) == 0:
        return text
    return f"−{text}" if value < 0 else f"+{text}" if signed else text


def brief(value: float, metric: Metric) -> str:
    """Writes a change in as few characters as a heat map's cell holds."""
    size = abs(value)
    if metric.is_share:
        digits = 0 if size >= 9.95 else 1 if size >= 0.095 else 2
    else:
        digits = 0 if size >= 9.95 else 1 if size >= 0.995 else 2 if size >= 0.0095 else 3
    text = number(value, digits, signed=True)
    return "0" if text.startswith("0") else text.replace("0.", ".") if digits > 1 else text


def rounded_up(count: float) -> str:
    """Writes a number of questions to two digits, which is all that a small run can tell."""
    unit = 10 ** max(len(str(int(count))) - 2, 0)
    return f"{max(math.ceil(count / unit) * unit, 2):,}"


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} s"


def counted(count: int, noun: str) -> str:
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"


def listed(words: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def joined(*words: object) -> str:
    """Puts commas between the words that are not empty."""
    return ", ".join(str(word) for word in words if word)


def numbered(noun: str, indices: Iterable[int]) -> str:
    """Gives, for example, `layers 0–3 and 7`."""
    ordered = sorted(indices)
    runs: list[list[int]] = []
    for index in ordered:
        if runs and runs[-1][-1] == index - 1:
            runs[-1].append(index)
        else:
            runs.append([index])
    texts = [f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return f"{noun}{'s' if len(ordered) > 1 else ''} {listed(texts)}"


def ranged(first: int, count: int) -> str:
    """Gives, for example, `4` or `4–6`."""
    return str(first) if count == 1 else f"{first}–{first + count - 1}"


def slug(text: str) -> str:
    """Makes the text fit to be part of a file's name."""
    return re.sub(r"\W+", "-", text.lower()).strip("-")[:80]
