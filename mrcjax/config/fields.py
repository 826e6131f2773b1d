"""Declares the verbs, and each config field with its type, default, flag and verbs.

`--help` and the launchers read this, so it needs only the standard library.
"""

import dataclasses
import inspect
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, TypeVar

from mrcjax.settings.sections import (
    Attributing,
    BiDAF,
    Confirming,
    Decoding,
    Effort,
    Hosts,
    Loop,
    Option,
    Pruning,
    Recipe,
    Windowing,
    option,
)
from mrcjax.settings.values import Budget, Checked, Positive, Seed, field_types

T = TypeVar("T")
VERBS = {
    "sweep": "decode under every condition",
    "confirm": "test a run's largest effects exactly, on passages that it has not seen",
    "attribute": "find the sentence or document on which each answer rests",
    "train": "fine-tune a model, or train bidaf, and save it to OUT/model",
    "evaluate": "print EM and F1 as JSON",
    "study": "train, sweep and report on all that a config lists",
    "report": "make one HTML page from run folders",
    "explain": "make one HTML page on one question",
    "prune": "switch idle heads or zones off, and save the result to OUT/model",
    "plan": "say what a job needs on a TPU slice or on GPUs, without having them",
    "check": "test and time the fast paths on the devices at hand",
}
_ON_DATA = "sweep attribute confirm train evaluate prune plan"
_SAMPLING = f"{_ON_DATA} study"
_SCORING = "sweep attribute train evaluate prune plan study"
_TRAINING = "train study plan"
_DECODING = "sweep attribute evaluate study explain prune plan"
_WRITING = "sweep attribute confirm train study report explain prune"
_ONE_SWEEP = "sweep explain plan"
_ASKING = "explain attribute"
_PAIRING = "sweep study plan"
_ON_MODELS = f"{_DECODING} train"

#: Text in which `None` is a word like any other.
Verbatim = Annotated[str, "verbatim"]
_Indices = tuple[int, ...] | None
_SWEEPS = "layers (default), heads, grid, each_head, zones, cumulative, topk, kth, special"
_OPERATIONS = "hide (default), zero, mean, patch, scale_weights, scale_scores"
_MODELS = "a Hugging Face name or folder, or a folder that we saved"
_SOURCES = "a file, a folder, tfds:NAME:SPLIT, or sample"


@dataclasses.dataclass(frozen=True, kw_only=True)
class SweepChoice:
    name: str | None = option(None, "--sweep NAMES", _SWEEPS, _ONE_SWEEP)
    conditions: Any = option(
        None, "--conditions FILE", "a JSON list, in place of --sweep", _ONE_SWEEP, is_input=True
    )
    layers: _Indices = option(None, "--layers LIST", "only these layers, from 0: 0,1,4-7")
    heads: _Indices = option(None, "--heads LIST", "only these heads, from 0")
    zones: tuple[str, ...] | None = option(
        None, "--zones LIST", "which zones: p2q,question:distractor"
    )
    window: Positive[int] | None = option(None, "--window N", "N neighbouring layers at a time")
    op: tuple[str, ...] | None = option(None, "--op LIST", _OPERATIONS)
    factor: tuple[float, ...] | None = option(None, "--factor LIST", "for the two that scale")
    controls: bool = option(False, "--controls", "add random controls for heads and spans")
    budget: Budget = option(
        1.0, "--budget FRACTION", "estimate, for about this share of the cost", "sweep study plan"
    )
    dry_run: bool = option(
        False, "--dry-run", "only say what it is, and how long it takes", "sweep"
    )
    interval: float | str | None = option(
        None, "--interval WIDTH", "with --dry-run: how many questions give ± this", "sweep"
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class StudyChoice:
    #: Names, or entries with choices of their own; see `docs/studies.md`.
    models: Any = None
    datasets: Any = None
    seeds: tuple[Seed, ...] = (0,)
    #: Hidden during training: `none`, zones' names, or conditions.
    masks: Any = "none"
    #: Named sweeps, or conditions.
    sweeps: Any = "layers"
    shard: str | None = option(None, "--shard I/N", "do the I-th of N shares, from 0")
    only: str | None = option(None, "--only FILTER", "only matching jobs: mask=p2q,seed=0")
    dry_run: bool = option(False, "--dry-run", "only list the jobs, with their cost", "study")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReportChoice:
    figures: str | None = option(None, "--figures FOLDER", "also save PDF, PNG, CSV and LaTeX")
    paper: bool = option(False, "--paper", "lay those out and number them as the paper does")
    title: Verbatim | None = option(None, "--title TEXT", "of the page")
    names: str | tuple[str, ...] | None = option(
        None, "--names LIST", "for the runs, one for each folder: BERT,RoBERTa", "report"
    )
    by: str | None = option(None, "--by NAMES", "also slice by length, answerable or a data field")
    threshold: float | None = option(
        None, "--threshold X", 'by how much "no answer" must win, with no decoding', "report"
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExplainChoice:
    question: Verbatim | None = option(None, "--question TEXT", "the question", _ASKING)
    passage: Verbatim | None = option(None, "--passage TEXT", "the passage", _ASKING)
    answer: Verbatim | None = option(
        None, "--answer TEXT", "the gold answer, or a choice's letter", _ASKING
    )
    choices: tuple[Verbatim, ...] | None = option(
        None, "--choices LIST", 'red,blue; or as JSON, if one holds a comma: ["1,000", "10"]'
    )
    foil: Verbatim | None = option(
        None, "--foil TEXT", "a wrong answer to weigh the right one against"
    )
    fields: Any = option(None, "--fields JSON", 'for the prompt\'s other slots: {"title": "Owls"}')
    counterfactual_question: Verbatim | None = option(
        None, "--counterfactual-question TEXT", "another question, to patch from"
    )
    counterfactual_passage: Verbatim | None = option(
        None, "--counterfactual-passage TEXT", "another passage, to patch from"
    )
    counterfactual_answer: Verbatim | None = option(
        None, "--counterfactual-answer TEXT", "the answer that is right there"
    )

    def arguments(self) -> dict[str, Any]:
        """Gives them as `explain` takes them, with the counterfactual as in a record."""
        own = dict(vars(self))
        other = {
            each: own.pop(f"counterfactual_{each}") for each in ("question", "passage", "answer")
        }
        return own | {"counterfactual": other if any(other.values()) else None}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config(Checked):
    model: str | None = option(None, "--model MODEL", _MODELS, f"{_ON_DATA} explain", is_input=True)
    data: str | None = option(None, "--data DATA", _SOURCES, _ON_DATA, is_input=True)
    eval_data: str | None = option(
        None, "--eval-data DATA", "report EM and F1 on it in training", "train plan", is_input=True
    )
    columns: str | None = option(
        None, "--columns MAP", "other headings: question=Frage,passage=Kontext", _SAMPLING
    )
    language: str | None = option(
        None, "--language CODE", "picks the metric; by default, guessed", _SCORING
    )
    limit: Positive[int] | None = option(
        None, "--limit N", "a random sample of N examples", _SAMPLING
    )
    seed: Seed = option(0, "--seed N", "for training, and for drawing samples", _SAMPLING)
    precision: str | None = option(
        None, "--precision TYPE", "float32, bfloat16_3x or bfloat16", f"{_ON_MODELS} confirm"
    )
    #: Whether the passage is marked as the second segment. By default, as the tokenizer says.
    segment_ids: bool | None = option(None, verbs=f"{_ON_MODELS} confirm")
    prompt: str | list[dict[str, str]] | None = option(
        None, "--prompt FILE", "a language model's template, or chat", _DECODING, is_input=True
    )
    system: Verbatim | None = option(None, "--system TEXT", "for --prompt chat", _DECODING)
    target: Literal["gold", "own"] | None = option(
        None,
        "--target WHOSE",
        "gold, or own: the model's answer",
        "sweep attribute study explain prune plan",
    )
    counterfactual: Literal["question", "answer"] | None = option(
        None, "--counterfactual KIND", "draw another question or answer to patch from", _PAIRING
    )
    reverse: bool = option(
        False, "--reverse", "patch the counterfactual from the example", f"{_PAIRING} explain"
    )
    trained_mask: bool = option(True, "--no-trained-mask", "lift its training mask", _DECODING)
    out: str | None = option(None, "--out PATH", "where the result goes, local or gs://", _WRITING)
    predictions: str | None = option(
        None, "--predictions FILE", "id → answer, in place of --model", "evaluate", is_input=True
    )
    save_predictions: str | None = option(
        None, "--save-predictions FILE", "id → answer, for the official scripts", "evaluate"
    )
    tpu: str | None = option(None, "--tpu TYPE", "a slice, such as v5e-16", "plan")
    gpu: str | None = option(
        None, "--gpu TYPE", "in place of --tpu: h100, or h100-8 for eight", "plan"
    )

    decoding: Decoding = option(Decoding(), verbs=_ON_MODELS)
    sweep: SweepChoice = option(SweepChoice(), verbs="sweep study explain plan")
    effort: Effort = option(Effort(), verbs=f"{_DECODING} confirm")
    confirm: Confirming = option(Confirming(), verbs="confirm")
    attribute: Attributing = option(Attributing(), verbs="attribute")
    train: Recipe = option(Recipe(), verbs=_TRAINING, keyword="recipe")
    loop: Loop = option(Loop(), verbs=_TRAINING)
    bidaf: BiDAF = option(BiDAF(), verbs=_TRAINING)
    study: StudyChoice = option(StudyChoice(), verbs="study plan")
    report: ReportChoice = option(ReportChoice(), verbs="report study")
    explain: ExplainChoice = option(ExplainChoice(), verbs="explain")
    prune: Pruning = option(Pruning(), verbs="prune", keyword="pruning")
    #: Apart from `sweep.zones`, since one file may serve both verbs.
    prune_zones: tuple[str, ...] | None = option(
        None, "--zones LIST", "remove these zones head by head, not whole heads", "prune"
    )
    hosts: Hosts = option(
        Hosts(), verbs="sweep attribute confirm train evaluate study explain prune check"
    )
    windows: Windowing = option(Windowing(), verbs=_ON_MODELS)

    def call(self, job: Callable[..., T], *args: Any, **given: Any) -> T:
        """Fills the job's other arguments from the fields and sections that bear their names."""
        offered = vars(self.sweep) | vars(self.report) | vars(self.confirm) | vars(self.attribute)
        for field in dataclasses.fields(self):
            offered[field.metadata[Option].keyword or field.name] = getattr(self, field.name)
        open_names = list(inspect.signature(job).parameters)[len(args) :]
        return job(*args, **{name: offered[name] for name in open_names if name in offered} | given)


@dataclasses.dataclass(frozen=True)
class Field:
    #: With its section: `train.steps`.
    name: str
    kind: Any
    default: Any
    option: Option
    verbs: list[str]


def _list_fields(section: Any, prefix: str = "", verbs: str = "") -> Iterator[Field]:
    for field in dataclasses.fields(section):
        name, kind = prefix + field.name, field_types(section)[field.name]
        own = field.metadata.get(Option, Option())
        if dataclasses.is_dataclass(kind):
            yield from _list_fields(kind, f"{name}.", own.verbs)
        else:
            yield Field(name, kind, field.default, own, (own.verbs or verbs).split())


FIELDS = {field.name: field for field in _list_fields(Config)}
#: Two verbs may each have a field of their own behind one flag.
FLAGS = [(each.option.flag.split()[0], each) for each in FIELDS.values() if each.option.flag]
