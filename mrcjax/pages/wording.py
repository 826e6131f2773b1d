"""How the report writes numbers, metrics and zones."""

import dataclasses
import math
import re
from collections.abc import Iterable, Sequence


@dataclasses.dataclass(frozen=True)
class Measure:
    key: str
    name: str
    unit: str
    digits: int


MEASURES = (
    Measure("em", "EM", "points", 1),
    Measure("f1", "F1", "points", 1),
    Measure("gold_logprob", "gold log-probability", "nats", 3),
)

#: Where "no answer" may be right, EM and F1 are given for each kind of question too.
QUESTION_KINDS = ("answerable", "unanswerable")

ZONE_MEANINGS = {
    "q2": "the question attending to itself",
    "q2p": "the question attending to the passage",
    "p2q": "the passage attending to the question",
    "p2": "the passage attending to itself",
    "all": "q2, q2p, p2q and p2 together",
    "cls": "attention to the first special token",
    "mid_sep": "attention to the separator after the question",
    "end_sep": "attention to the separator after the passage",
    "special": "attention to any special token",
    "diagonal": "each token attending to itself",
    "head": "the whole attention map",
    "uniform": "attention spread evenly over all tokens",
}
#: A language model reads a prompt and writes a response, and no token attends to a later one.
CAUSAL_ZONE_MEANINGS = {
    **{zone: ZONE_MEANINGS[zone] for zone in ("q2", "q2p", "p2q", "p2")},
    "r2p": "the response attending to the passage",
    "r2q": "the response attending to the question",
    "sink": "attention to the first token",
    "all": "all attention to the question and the passage",
    **{zone: ZONE_MEANINGS[zone] for zone in ("diagonal", "head")},
    "uniform": "attention spread evenly over the tokens so far",
}
CONTAINS = (
    "By the metric “contains”, EM counts an answer that holds a gold one, and F1 its best part."
)
ALL_IS_OURS = (
    "Our “all” hides the four zones together, and is not comparable with the zone paper's."
)


def on_kind(metric: Measure, kind: str, named: bool = True) -> Measure:
    """The metric on one of `QUESTION_KINDS`, which its name says if it is to be `named`."""
    name = metric.name + f" on {kind} questions" * named
    return dataclasses.replace(metric, key=f"{metric.key}_{kind}", name=name)


def zone_meanings(causal: bool) -> dict[str, str]:
    return CAUSAL_ZONE_MEANINGS if causal else ZONE_MEANINGS


def number(value: float, digits: int, signed: bool = False) -> str:
    """With a true minus sign, and none on a value that rounds to zero."""
    if math.isnan(value):
        return "–"
    # The nudge rounds halves up, here and in the page's script alike.
    text = f"{abs(value) + 1e-9:.{digits}f}"
    return ("" if float(text) == 0 else "−" if value < 0 else "+" * signed) + text


def brief(value: float, metric: Measure) -> str:
    """A change in as few characters as a heat map's cell holds."""
    size = abs(value)
    if metric.digits == 1:
        digits = 0 if size >= 9.95 else 1 if size >= 0.095 else 2
    else:
        digits = 0 if size >= 9.95 else 1 if size >= 0.995 else 2 if size >= 0.0095 else 3
    text = number(value, digits, signed=True)
    return "0" if text.startswith("0") else text.replace("0.", ".") if digits > 1 else text


def rounded_up(count: float) -> str:
    """A number of questions to two digits, which is all that a small run can tell."""
    unit = 10 ** max(len(str(int(count))) - 2, 0)
    return f"{max(math.ceil(count / unit) * unit, 2):,}"


def counted(count: int, noun: str) -> str:
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"


def listed(words: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def numbered(noun: str, indices: Iterable[int]) -> str:
    """`layers 0–3 and 7`."""
    ordered = sorted(indices)
    runs: list[list[int]] = []
    for index in ordered:
        if runs and runs[-1][-1] == index - 1:
            runs[-1].append(index)
        else:
            runs.append([index])
    texts = [f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return f"{noun}{'s' * (len(ordered) > 1)} {listed(texts)}"


def ranged(first: int, count: int) -> str:
    """`4`, or `4–6`."""
    return str(first) if count == 1 else f"{first}–{first + count - 1}"


def slug(text: str) -> str:
    """Part of a file's name."""
    return re.sub(r"\W+", "-", text.lower()).strip("-")[:80]
