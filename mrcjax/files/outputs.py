"""A job owns its output: it replaces only what the same kind of job wrote.

Files that it would never touch, such as a log, may lie beside its own.
"""

import dataclasses
import pathlib
import re
from collections.abc import Callable, Iterator

from etils import epath

from mrcjax.errors import InputError
from mrcjax.files.paths import find_paths, is_draft, is_remote, list_folder

#: How every record of a job begins.
_RECORD = re.compile(rb'\{\s*"format":')
_BEGINNING_BYTES = 1 << 24


@dataclasses.dataclass(frozen=True)
class FolderKind:
    """The folder of one kind of job."""

    job: str
    #: Globs of the records that show a folder to be of this kind. They are written first.
    records: tuple[str, ...]
    #: The files that the job replaces, and the folders that it fills.
    writes: tuple[str, ...]
    #: The version of its record, unless that is a run's.
    format: int = 1
    #: The fields of its identity in which a later job in the same folder may differ.
    free: tuple[str, ...] = ()


SWEEP = FolderKind(
    "sweep",
    ("run.json",),
    ("examples.parquet", "answers", "screen", "set-aside", "results.csv", "report.html"),
)
ATTRIBUTION = FolderKind(
    "attribution",
    ("attribution.json",),
    ("pieces", "attributions.csv", "questions.csv", "evidence.jsonl", "report.html", "figures"),
)
TRAINING = FolderKind(
    "training",
    ("train.json",),
    (
        "model",
        "checkpoints",
        "metrics.jsonl",
        "loss.png",
        "tensorboard/events.out.tfevents.0.mrcjax",
    ),
)
PRUNING = FolderKind(
    "pruning",
    ("prune.json",),
    (
        "model",
        "rounds.parquet",
        "heads.json",
        "cells.json",
        "pruned-conditions.json",
        "curve.csv",
        "curve.png",
        "map.png",
        # These two are format 1's, and are still read.
        "rounds",
        "held-out",
    ),
    format=3,
    free=("prune.max_drop",),
)
STUDY = FolderKind(
    "study",
    ("runs/*/*/*/*/run.json", "models/*/*/*/*/train.json"),
    ("results.csv", "report.html"),
)


def check_output(folder: epath.Path, kind: FolderKind, is_own: Callable[[], bool] = bool) -> None:
    """Refuses a folder in which this kind of job would replace something that is not its own.

    `is_own` may know the folder by other means than its record.
    """
    check_folder(folder)
    # Listed before the record is looked for, since another process may be starting here.
    taken = [each for name in kind.writes for each in _contents(folder / name)]
    if any(_records(folder, kind)) or is_own():
        return
    for other in (SWEEP, ATTRIBUTION, TRAINING, PRUNING, STUDY):
        shares_files = other is not kind and set(other.writes) & set(kind.writes)
        if shares_files and (record := find_record(folder, other)):
            raise InputError(
                f"{taken[0] if taken else record} is in the way: {folder} is the folder of "
                f"{_one(other.job)}, not of {_one(kind.job)}. Choose another --out."
            )
    if taken:
        raise in_the_way(taken[0], kind.job)


def check_file(path: epath.Path, job: str, signature: bytes, flag: str = "--out") -> None:
    """Refuses to replace a file, unless it is empty or matches the job's `signature`."""
    check_folder(path.parent)
    if not path.exists():
        return
    is_plain = is_remote(path) or pathlib.Path(path).is_file()
    if not (is_plain and re.match(rb"\Z|" + signature, _beginning(path), re.DOTALL)):
        raise in_the_way(path, job, flag)


def check_folder(folder: epath.Path) -> None:
    for each in (folder,) if is_remote(folder) else (folder, *folder.parents):
        if each.exists() and not each.is_dir():
            raise InputError(f"{each} is a file, where a folder is needed.")


def in_the_way(path: epath.Path, job: str, flag: str = "--out") -> InputError:
    return InputError(
        f"{path} is in the way: nothing shows that a mrcjax {job} wrote it. "
        f"Choose another {flag}, or move it."
    )


def find_record(folder: epath.Path, kind: FolderKind) -> epath.Path | None:
    """Goes by content too, since a dataset may well be called `train.json`."""
    files = (each for each in _records(folder, kind) if not each.is_dir())
    return next((each for each in files if _RECORD.match(_beginning(each))), None)


def _one(job: str) -> str:
    return f"{'an' if job[0] in 'aeiou' else 'a'} {job}"


def _records(folder: epath.Path, kind: FolderKind) -> Iterator[epath.Path]:
    return (each for glob in kind.records for each in find_paths(folder, glob))


def _contents(path: epath.Path) -> list[epath.Path]:
    """Lists the file, or what the folder holds."""
    if path.is_dir():
        return sorted(each for each in list_folder(path) if not is_draft(each.name))
    return [path] if path.exists() else []


def _beginning(path: epath.Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_BEGINNING_BYTES)
