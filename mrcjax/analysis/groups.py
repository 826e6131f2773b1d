"""Run folders → groups of pooled runs, named and lined up pair by pair."""

import dataclasses
import functools
import itertools
import os
import pathlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
from etils import epath
from jaxtyping import Float, Int

from mrcjax.analysis.pooling import Traits, pool, seed_of
from mrcjax.errors import InputError
from mrcjax.files import PathLike, as_path
from mrcjax.store.header import Header, Label
from mrcjax.store.run import METRICS, Run, open_run
from mrcjax.zones.conditions import Condition

#: A run, a run's folder, a folder with runs beneath it, or several of those.
Runs = PathLike | Iterable[PathLike]

_FIELDS = (*METRICS, "probability")


@dataclasses.dataclass(frozen=True)
class Sample:
    """A group's figures. Condition 0 is the baseline, and NaN marks what is not known."""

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

    runs: Sequence[Run]
    traits: Traits
    #: The baseline comes first.
    conditions: list[Condition]
    #: From its folder's path, where another group has the same short labels.
    place: str = ""

    @property
    def subject(self) -> str:
        labels = self.header.labels
        return f"{_short_name(labels.model)} on {_short_name(labels.dataset)}"

    @property
    def is_masked(self) -> bool:
        """Whether its model was trained with something hidden."""
        return self.header.labels.mask != "none"

    @property
    def name(self) -> str:
        """No two groups that were found together have the same."""
        trained = f", trained without {self.header.labels.mask}" * self.is_masked
        return self.subject + trained + f" ({self.place})" * bool(self.place)

    @property
    def columns(self) -> dict[str, Label]:
        """How a table says whose a row is."""
        return self.labels | {"group": self.name}

    @property
    def header(self) -> Header:
        return self.runs[0].header

    @property
    def labels(self) -> dict[str, Label]:
        labels = self.header.labels
        return {"model": labels.model, "dataset": labels.dataset, "mask": labels.mask}

    @property
    def paper(self) -> str | None:
        """The published experiment that it follows, if any."""
        paper = self.header.labels.paper
        return str(paper) if paper else None

    @property
    def language(self) -> str:
        return self.header.data.language

    @property
    def no_answer(self) -> bool:
        """Whether "no answer" competed with the spans."""
        return bool(self.traits.get("decoding.no_answer"))

    @property
    def seeds(self) -> list[Label]:
        return list(dict.fromkeys(map(seed_of, self.runs)))

    @property
    def budget(self) -> float:
        return min(run.budget for run in self.runs)

    @functools.cached_property
    def ids(self) -> pd.Index:
        return pd.Index(self.examples(["id"])["id"])

    def examples(
        self, columns: Sequence[str] | None = None, ids: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """The examples of all the runs, each once. `columns` must include `id`."""
        # Runs with one sampling seed hold the beginnings of one list.
        longest: dict[int | None, Run] = {}
        for run in sorted(self.runs, key=lambda run: run.size):
            longest[run.header.seed] = run
        frames = [run.examples(columns, ids) for run in longest.values()]
        return pd.concat(frames).drop_duplicates("id").reset_index(drop=True)

    def sample(self) -> Sample:
        """Read anew at each call, so that a study never holds all its groups in memory."""
        examples = self.examples(["id", "passage_id"])
        if len(self.runs) == 1:
            scores = self.runs[0].scores()
            arrays = [getattr(scores, field)[None] for field in _FIELDS]
        else:
            arrays = list(self._lined_up())
        passages = pd.factorize(examples["passage_id"])[0]
        return Sample(dict(zip(METRICS, arrays, strict=False)), arrays[-1], passages)

    def placed_runs(self) -> Iterator[tuple[Run, int, list[int]]]:
        """With the places of their seeds and conditions. Of two that overlap, the later counts."""
        places = {condition: place for place, condition in enumerate(self.conditions)}
        for run in sorted(self.runs, key=lambda run: run.budget):
            yield run, self.seeds.index(seed_of(run)), [places[each] for each in run.conditions]

    def _lined_up(self) -> Float[np.ndarray, "field seed condition example"]:
        shape = len(_FIELDS), len(self.seeds), len(self.conditions), len(self.ids)
        arrays = np.full(shape, np.nan, np.float32)
        for run, seed, rows in self.placed_runs():
            scores = run.scores()
            where = np.ix_(rows, self.ids.get_indexer(run.examples(["id"])["id"]))
            done = ~np.isnan(scores.probability)
            for array, field in zip(arrays[:, seed], _FIELDS, strict=True):
                array[where] = np.where(done, getattr(scores, field), array[where])
        return arrays


def group_runs(runs: Runs) -> list[RunGroup]:
    """Groups and conditions stand in the order given, on which no figure or name depends."""
    found, groups = find_runs(runs), []
    for members, traits in pool(found):
        conditions = {each: None for run in found if run in members for each in run.conditions}
        groups.append(RunGroup(members, traits, list(conditions)))
    names = [group.name for group in groups]
    return [
        dataclasses.replace(group, place=_place(group, [e for e in groups if e.name == name]))
        if names.count(name) > 1
        else group
        for group, name in zip(groups, names, strict=True)
    ]


def _place(group: RunGroup, namesakes: Sequence[RunGroup]) -> str:
    """Its first folder's name if that tells it from the others', or else the part that does."""
    paths = [each.runs[0].folder.resolve().parts for each in namesakes]
    own = paths[namesakes.index(group)]
    if len({path[-1] for path in paths}) == len(paths):
        return own[-1]
    start, end = _shared_length(paths), _shared_length([path[::-1] for path in paths])
    return "/".join(own[start : len(own) - end]) or "."


def _shared_length(paths: Sequence[tuple[str, ...]]) -> int:
    levels = zip(*paths, strict=False)
    return len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))


def _short_name(label: Label) -> str:
    """A model's or a file's name without its owner or folders."""
    name = str(label)
    path = pathlib.PurePosixPath(name)
    if name.startswith("tfds:") or not path.name:
        return name
    # Every model that we train is saved in a folder called "model".
    return "/".join(path.parts[-2:]) if path.name == "model" else path.name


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
