"""Every config field, with its type and default. The sections that jobs take are in `settings`."""

import dataclasses
from typing import Annotated, Any

from ml_collections import ConfigDict

from mrcjax.prompts.windows import Windowing
from mrcjax.settings import BiDAF, Decoding, Effort, Hosts, Loop, Pruning, Recipe
from mrcjax.values import Budget, Checked, Positive, Seed

#: Text in which `None` is a word like any other.
Verbatim = Annotated[str, "verbatim"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class SweepChoice:
    #: Named sweeps, with commas between them. By default `layers`.
    name: str | None = None
    #: In place of a name: a list of conditions, or a JSON file of one.
    conditions: Any = None
    layers: tuple[int, ...] | None = None
    heads: tuple[int, ...] | None = None
    zones: tuple[str, ...] | None = None
    budget: Budget = 1.0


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
    #: `I/N`: this machine does the I-th of N shares, from 0.
    shard: str | None = None
    #: Such as `mask=p2q,seed=0`.
    only: str | None = None
    dry_run: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReportChoice:
    #: A folder for the figures as PDF and PNG, and the tables as CSV and LaTeX.
    figures: str | None = None
    #: Lays them out and numbers them as the attention-zone paper does.
    paper: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExplainChoice:
    question: Verbatim | None = None
    passage: Verbatim | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config(Checked):
    model: str | None = None
    data: str | None = None
    eval_data: str | None = None
    columns: str | None = None
    language: str | None = None
    limit: Positive[int] | None = None
    seed: Seed = 0
    precision: str | None = None
    #: Whether a model keeps the mask that it was trained with.
    trained_mask: bool = True
    out: str | None = None
    predictions: str | None = None
    tpu: str | None = None

    windows: Windowing = Windowing()
    decoding: Decoding = Decoding()
    sweep: SweepChoice = SweepChoice()
    effort: Effort = Effort()
    train: Recipe = Recipe()
    loop: Loop = Loop()
    bidaf: BiDAF = BiDAF()
    study: StudyChoice = StudyChoice()
    report: ReportChoice = ReportChoice()
    explain: ExplainChoice = ExplainChoice()
    prune: Pruning = Pruning()
    hosts: Hosts = Hosts()


def default_config() -> ConfigDict:
    """Every field with its default, for a config file's `get_config` to change and return."""
    return ConfigDict(dataclasses.asdict(Config()), type_safe=False)
