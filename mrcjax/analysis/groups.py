"""Run folders → groups of pooled runs, named and lined up pair by pair."""

import dataclasses
import functools
import os
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
from etils import epath
from jaxtyping import Float, Int

from mrcjax.analysis.names import short_name, shown_name, without_folders
from mrcjax.analysis.pooling import Traits, pool, seed_of
from mrcjax.analysis.samples import Sample
from mrcjax.data.clusters import cluster_keys, stored_examples
from mrcjax.data.examples import Example
from mrcjax.errors import InputError
from mrcjax.files.outputs import ATTRIBUTION, find_record
from mrcjax.files.paths import PathLike, as_path
from mrcjax.settings.values import checks_arguments, parse_list
from mrcjax.store.header import Header, Label
from mrcjax.store.metrics import F1, ReadoutFacts
from mrcjax.store.notes import run_notes
from mrcjax.store.rescoring import RescoredRun, abstaining_scores
from mrcjax.store.run import Run, open_run, unknown_figures
from mrcjax.zones.conditions import Condition

#: A run, a run's folder, a folder with runs beneath it, or several of those.
Runs = PathLike | Iterable[PathLike]


@dataclasses.dataclass(frozen=True, eq=False)
class RunGroup:
    """One model, dataset and train-time mask, over one seed or more."""

    runs: Sequence[Run]
    traits: Traits
    #: The baseline comes first.
    conditions: list[Condition]
    #: A part of its folder's path, which tells it from a group with the same short labels.
    place: str = ""
    #: A user's name for it, in place of the one that its labels give.
    given_name: str = ""

    @property
    def subject(self) -> str:
        labels = self.header.labels
        return f"{short_name(labels.model)} on {short_name(labels.dataset)}"

    @property
    def is_masked(self) -> bool:
        """Whether its model was trained with something hidden."""
        return self.header.labels.mask != "none"

    @property
    def name(self) -> str:
        """No two groups that were found together have the same name."""
        name = self.subject
        if self.is_masked:
            name += f", trained without {self.header.labels.mask}"
        if self.place:
            name += f" ({self.place})"
        return self.given_name or name

    @property
    def labels(self) -> dict[str, Label]:
        labels = self.header.labels
        names = {"model": shown_name(labels.model), "dataset": shown_name(labels.dataset)}
        return names | {"mask": labels.mask}

    @property
    def columns(self) -> dict[str, Label]:
        """These say in a table whose a row is."""
        return self.labels | {"group": self.name}

    @functools.cached_property
    def places(self) -> dict[str, int]:
        """Each condition's place in `conditions`, by its name."""
        return {condition.name: place for place, condition in enumerate(self.conditions)}

    @property
    def header(self) -> Header:
        return self.runs[0].header

    @functools.cached_property
    def readout(self) -> ReadoutFacts:
        """What its runs measure. A metric that some of them lack is left out."""
        each_runs = [run.header.readout.metrics for run in self.runs]
        shared = [metric for metric in each_runs[0] if all(metric in own for own in each_runs)]
        return dataclasses.replace(self.header.readout, metrics=tuple(shared))

    @functools.cached_property
    def notes(self) -> list[str]:
        """What its runs left out, cut off or assumed, each sentence once."""
        notes = (
            without_folders(note, run.header.model.name, run.header.data.source)
            for run in self.runs
            for note in run_notes(run)
        )
        return list(dict.fromkeys(notes))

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
    def threshold(self) -> float | None:
        """The threshold at which its answers are scored. None where "no answer" has no score."""
        return self.runs[0].threshold

    @property
    def seeds(self) -> list[Label]:
        return list(dict.fromkeys(map(seed_of, self.runs)))

    @property
    def budget(self) -> float:
        return min(run.budget for run in self.runs)

    @functools.cached_property
    def ids(self) -> pd.Index:
        return pd.Index(self.examples(["id"])["id"])

    @functools.cached_property
    def clusters(self) -> Int[np.ndarray, " example"]:
        return pd.factorize(np.array(cluster_keys(self.stored_examples())))[0]

    @functools.cached_property
    def questions(self) -> Int[np.ndarray, " example"]:
        """The rows of a cluster that ask one question of several passages get one number."""
        examples = self.examples(["id", "question", "passage_id"])
        asked = examples.groupby([self.clusters, "question"]).passage_id
        has_variants = asked.transform("nunique") > 1
        return np.where(has_variants, len(examples) + asked.ngroup(), examples.index)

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

    def stored_examples(self) -> list[Example]:
        return stored_examples(self.examples().to_dict("records"))

    def sample(self, *, metrics_only: bool = False) -> Sample:
        """Reads the figures anew, so that a study never holds all its groups in memory."""
        fields = [metric.name for metric in self.readout.metrics]
        answerable = abstaining_f1 = None
        if not metrics_only:
            fields.append("attention")
            golds = self.examples(["id", "answers"])["answers"]
            is_scored_on_golds = self.readout.target == "gold" and F1 in self.readout.metrics
            if is_scored_on_golds and (self.no_answer or not all(map(len, golds))):
                fields.append("abstained")
                if self.threshold is not None:
                    fields += ["margin", "span_f1"]
                answerable = golds.map(len).to_numpy() > 0
                abstaining_f1 = abstaining_scores(self.runs[0], golds)[1]
        figures = self._lined_up(fields)
        return Sample(
            metrics=self.readout.metrics,
            probability=figures.pop("probability"),
            figures=figures,
            clusters=self.clusters,
            answerable=answerable,
            abstaining_f1=abstaining_f1,
            questions=self.questions,
        )

    def placed_runs(self) -> Iterator[tuple[Run, int, list[int]]]:
        """Gives each run, its seed's place and its conditions'. In an overlap, the later counts."""
        for run in sorted(self.runs, key=lambda run: (run.budget, run.record["format"])):
            yield (
                run,
                self.seeds.index(seed_of(run)),
                [self.places[each.name] for each in run.conditions],
            )

    def _lined_up(
        self, fields: Sequence[str]
    ) -> dict[str, Float[np.ndarray, "seed condition example"]]:
        rated = ["prediction", "doubt"] if self.budget < 1 else []
        if len(self.runs) == 1:
            matrices = self.runs[0].matrices(fields) | self.runs[0].ratings(rated)
            return {name: matrix[None] for name, matrix in matrices.items()}
        shape = len(self.seeds), len(self.conditions), len(self.ids)
        arrays = {name: unknown_figures(name, *shape) for name in (*fields, *rated, "probability")}
        for run, seed, rows in self.placed_runs():
            matrices = run.matrices(fields)
            # A run's screen predicts its own finest metric, which the others may lack.
            if run.header.readout.finest == self.readout.finest:
                matrices |= run.ratings(rated)
            where = np.ix_(rows, self.ids.get_indexer(run.examples(["id"])["id"]))
            done = ~np.isnan(matrices["probability"])
            for name, array in arrays.items():
                array[seed][where] = np.where(done, matrices.get(name, np.nan), array[seed][where])
        return arrays


def group_runs(runs: Runs, threshold: float | None = None) -> list[RunGroup]:
    """Groups and conditions stand in the order given, on which no figure or name depends.

    With a `threshold`, all that is read from the groups is as `rescored` gives it.
    """
    found = find_runs(runs) if threshold is None else rescored(runs, threshold)
    groups = []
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


def joined(tables: Iterable[pd.DataFrame], if_empty: str) -> pd.DataFrame:
    """Puts the groups' tables below each other. With no row at all, `if_empty` is the error."""
    filled = [table for table in tables if not table.empty]
    if not filled:
        raise InputError(if_empty)
    return pd.concat(filled, ignore_index=True)


def renamed(groups: Sequence[RunGroup], runs: Runs, names: Sequence[str] | str) -> list[RunGroup]:
    """There is a name for each of `runs` as they were given, and each must hold one group."""
    given = [runs] if isinstance(runs, str | os.PathLike) else list(runs)
    names = parse_list(names)
    if len(names) != len(given) or not all(names):
        raise InputError(f"Give one name for each of the {len(given)} folders, not {list(names)}.")
    chosen: dict[RunGroup, str] = {}
    for folder, name in zip(given, names, strict=True):
        paths = {run.folder.resolve() for run in find_runs([folder])}
        held = [each for each in groups if paths & {run.folder.resolve() for run in each.runs}]
        if len(held) > 1:
            raise InputError(f"{folder} holds {len(held)} groups of runs. Name each one's folder.")
        if chosen.setdefault(held[0], name) != name:
            raise InputError(f"{chosen[held[0]]!r} and {name!r} are pooled, so give both one name.")
    if len(set(chosen.values())) < len(chosen):
        raise InputError(f"Runs that are not pooled need different names, not {list(names)}.")
    return [dataclasses.replace(each, given_name=chosen[each]) for each in groups]


def _place(group: RunGroup, namesakes: Sequence[RunGroup]) -> str:
    """Gives its first folder's name if that tells it apart, or else the part that does."""
    paths = [each.runs[0].folder.resolve().parts for each in namesakes]
    own = paths[namesakes.index(group)]
    if len({path[-1] for path in paths}) == len(paths):
        return own[-1]
    start = len(os.path.commonprefix(paths))  # noqa: RUF071
    end = len(os.path.commonprefix([path[::-1] for path in paths]))  # noqa: RUF071
    return "/".join(own[start : len(own) - end]) or "."


@checks_arguments
def rescored(runs: Runs, threshold: float) -> list[Run]:
    """Gives the runs as a sweep with this `decoding.threshold` would, with no decoding.

    No file changes. Every function of `analysis` takes the result in place of the folders.

    >>> slices(rescored("runs/first", -1.5), by="title")
    """
    return [RescoredRun(run.folder, run.record, threshold) for run in find_runs(runs)]


def find_runs(runs: Runs) -> list[Run]:
    """Opens each run once. A folder with no `run.json` is searched for run folders."""
    found: dict[str, Run] = {}
    for given in [runs] if isinstance(runs, str | os.PathLike) else runs:
        opened = [given] if isinstance(given, Run) else list(_beneath(as_path(given)))
        if not opened and find_record(as_path(given), ATTRIBUTION):
            raise InputError(f"{given} is an attribution, with its own report.html and figures/.")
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
