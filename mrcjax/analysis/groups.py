"""Run folders → settings: the runs that differ only in their seed, lined up pair by pair."""

import dataclasses
import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from etils import epath
from jaxtyping import Float, Int

from mrcjax.errors import InputError
from mrcjax.files import PathLike, as_path
from mrcjax.store.run import METRICS, Run, open_run
from mrcjax.zones.conditions import Condition

#: A run, a run's folder, a folder with runs beneath it, or several of those.
Runs = PathLike | Iterable[PathLike]

_FIELDS = (*METRICS, "probability")


@dataclasses.dataclass(frozen=True)
class Sample:
    """A setting's figures. Condition 0 is the baseline, and NaN marks what is not known."""

    metrics: dict[str, Float[np.ndarray, "seed condition example"]]
    #: Of being decoded. 0 for a pair that was not drawn, NaN for one that is still to do.
    probability: Float[np.ndarray, "seed condition example"]
    #: Equal for questions on one passage.
    passages: Int[np.ndarray, " example"]

    def of_examples(self, chosen: Int[np.ndarray, " chosen"]) -> "Sample":
        metrics = {name: values[..., chosen] for name, values in self.metrics.items()}
        return Sample(metrics, self.probability[..., chosen], self.passages[chosen])

    def of_conditions(self, chosen: Sequence[int]) -> "Sample":
        metrics = {name: values[:, chosen] for name, values in self.metrics.items()}
        return Sample(metrics, self.probability[:, chosen], self.passages)


@dataclasses.dataclass(frozen=True, eq=False)
class RunGroup:
    """One model, dataset and train-time mask, over one seed or more."""

    runs: tuple[Run, ...]

    @property
    def record(self) -> dict[str, Any]:
        return self.runs[0].record

    @property
    def labels(self) -> dict[str, str]:
        return {key: self.record["labels"][key] for key in ("model", "dataset", "mask")}

    @property
    def paper(self) -> str | None:
        """Which published setting this is, if any."""
        return self.record["labels"].get("paper")

    @property
    def language(self) -> str:
        return self.record["data"]["language"]

    @property
    def seeds(self) -> list[int | None]:
        return list(dict.fromkeys(map(seed_of, self.runs)))

    @property
    def budget(self) -> float:
        return min(run.budget for run in self.runs)

    @functools.cached_property
    def conditions(self) -> list[Condition]:
        return list({each.name: each for run in self.runs for each in run.conditions}.values())

    def examples(
        self, columns: Sequence[str] | None = None, ids: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """The examples of all the runs, each once. `columns` must include `id`."""
        # Runs with one sampling seed hold the beginnings of one list.
        longest: dict[Any, Run] = {}
        for run in sorted(self.runs, key=lambda run: run.size):
            longest[run.record["identity"].get("seed")] = run
        frames = [run.examples(columns, ids) for run in longest.values()]
        return pd.concat(frames).drop_duplicates("id").reset_index(drop=True)

    def sample(self) -> Sample:
        """Read anew at each call, so that a study never holds all its settings in memory."""
        examples = self.examples(["id", "passage_id"])
        if len(self.runs) == 1:
            scores = self.runs[0].scores()
            arrays = [getattr(scores, field)[None] for field in _FIELDS]
        else:
            arrays = list(self._lined_up(pd.Index(examples["id"])))
        passages = pd.factorize(examples["passage_id"])[0]
        return Sample(dict(zip(METRICS, arrays, strict=False)), arrays[-1], passages)

    def _lined_up(self, ids: pd.Index) -> Float[np.ndarray, "field seed condition example"]:
        names = pd.Index([condition.name for condition in self.conditions])
        arrays = np.full((len(_FIELDS), len(self.seeds), len(names), len(ids)), np.nan, np.float32)
        # Where runs overlap, the one with the largest budget has the last word.
        for run in sorted(self.runs, key=lambda run: run.budget):
            scores = run.scores()
            rows = names.get_indexer([condition.name for condition in run.conditions])
            where = np.ix_(rows, ids.get_indexer(run.examples(["id"])["id"]))
            done = ~np.isnan(scores.probability)
            for array, field in zip(
                arrays[:, self.seeds.index(seed_of(run))], _FIELDS, strict=True
            ):
                array[where] = np.where(done, getattr(scores, field), array[where])
        return arrays


def seed_of(run: Run) -> int | None:
    return run.record["labels"]["seed"]


def group_runs(runs: Runs) -> list[RunGroup]:
    """Pools the runs that differ only in their seed, or in the conditions they hold."""
    groups: list[list[Run]] = []
    for run in find_runs(runs):
        members = next((each for each in groups if all(_agree(run, other) for other in each)), None)
        if members is None:
            groups.append([run])
        else:
            members.append(run)
    return [RunGroup(tuple(sorted(each, key=lambda run: seed_of(run) or 0))) for each in groups]


def _agree(run: Run, other: Run) -> bool:
    def shared(run: Run) -> list[dict[str, Any]]:
        labels, identity = run.record["labels"], run.record["identity"]
        return [
            {key: value for key, value in labels.items() if key != "seed"},
            {key: value for key, value in identity.items() if key not in ("model", "seed")},
        ]

    if shared(run) != shared(other):
        return False
    models = [each.record["identity"].get("model") for each in (run, other)]
    if seed_of(run) == seed_of(other) and models[0] != models[1]:
        return False
    theirs = {each["name"]: each for each in other.record["conditions"]}
    return all(theirs.get(each["name"], each) == each for each in run.record["conditions"])


def find_runs(runs: Runs) -> list[Run]:
    """Opens each run once. A folder with no `run.json` is searched for run folders."""
    found: dict[str, Run] = {}
    for given in [runs] if isinstance(runs, str | os.PathLike) else runs:
        opened = [given] if isinstance(given, Run) else list(_beneath(as_path(given)))
        if not opened:
            fault = "holds no run folder: no run.json lies in or beneath it"
            raise InputError(f"{given} {fault if as_path(given).exists() else 'does not exist'}.")
        found |= {str(run.folder.resolve()): run for run in opened}
    if not found:
        raise InputError("Give at least one run folder.")
    return list(found.values())


def _beneath(folder: epath.Path) -> Iterator[Run]:
    if (folder / "run.json").exists():
        yield open_run(folder)
    elif folder.is_dir():
        for child in sorted(folder.iterdir()):
            if not child.name.startswith(".") and child.is_dir():
                yield from _beneath(child)
