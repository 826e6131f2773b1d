"""Starting, extending and filling a run folder, with no lock."""

import logging
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
from etils import epath

from mrcjax.data.examples import Example
from mrcjax.errors import InputError
from mrcjax.files import write_json
from mrcjax.identity import differences, digest
from mrcjax.store.header import Header
from mrcjax.store.parquet_files import example_tables, notes_of, read_table, write_table
from mrcjax.store.run import Run, open_run
from mrcjax.zones.conditions import Condition

_log = logging.getLogger(__name__)
_PIECE_NAME = re.compile(r"\d+-\d+-[0-9a-f]{16}\.parquet")
_ABANDONED_AFTER_SECONDS = 600


def earlier_run(folder: epath.Path, identity: Mapping[str, Any]) -> Run | None:
    """The run that the folder holds, if any. Its rows must be those that this job would write."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; --out needs a folder.")
    if not (folder / "run.json").exists():
        return None
    run = open_run(folder)
    if changed := differences(run.header.identity, identity):
        raise InputError(f"{folder} holds another run: {changed}. Choose another --out.")
    return run


def unite_conditions(run: Run | None, asked: Sequence[Condition]) -> list[Condition]:
    """The run's conditions in their order, then the new ones."""
    united = {condition.name: condition for condition in run.conditions} if run else {}
    for condition in asked:
        if united.get(condition.name, condition) != condition:
            raise InputError(
                f"The run folder has another condition named {condition.name!r}. "
                "Rename yours, or choose another --out."
            )
        united[condition.name] = condition
    return list(united.values())


def write_run(folder: epath.Path, header: Header, examples: Sequence[Example]) -> Run:
    """Writes all but the answers. `run.json` comes last, so what it names is there."""
    record = header.to_json()
    path = folder / "examples.parquet"
    # Other fields change no answer, so they may be corrected on an old folder.
    notes = {"content": digest([header.identity, [repr(each.fields) for each in examples]])}
    written = read_table(path, ids=())
    if written is None or notes_of(written) != notes:
        write_table(path, example_tables(examples), notes)
    write_json(folder / "run.json", record)
    return Run(folder, record)


def has_same_plan(one: Header, other: Header) -> bool:
    return (one.sampling, one.conditions, one.plan) == (
        other.sampling,
        other.conditions,
        other.plan,
    )


def still_holds(run: Run) -> bool:
    """Whether the folder's plan is still this run's, or has only grown."""
    now = earlier_run(run.folder, run.header.identity)
    if now is None or now.header.sampling != run.header.sampling:
        return False
    lists = (now.conditions, run.conditions), (now.plan, run.plan)
    return all(later[: len(earlier)] == earlier for later, earlier in lists)


def pending_pieces(run: Run) -> list[str]:
    """The pieces that are missing, damaged, or drawn more thinly than the run now is."""
    drawn = {name: notes_of(table)["sampling"] for name, table in run.read_pieces()}
    for name in sorted(run.pieces.keys() & run.list_answers() - drawn.keys()):
        _log.warning("%s is damaged, and will be done again.", run.piece_path(name))
    return [name for name in run.pieces if drawn.get(name) != vars(run.header.sampling)]


def write_piece(run: Run, name: str, rows: pa.Table) -> None:
    write_table(run.piece_path(name), [rows], {"sampling": vars(run.header.sampling)})


def tidy(run: Run) -> Run:
    """Removes what a killed or overruled process left, and gives the run as it stands now."""
    # Listed first: a piece that another process adds meanwhile is in the plan read below.
    names = run.list_answers()
    current = earlier_run(run.folder, run.header.identity) or run
    for name in names:
        path = run.piece_path(name)
        if _PIECE_NAME.fullmatch(name):
            if name not in current.pieces:
                path.unlink(missing_ok=True)
        elif name.startswith(".") and name.endswith(".tmp") and _is_abandoned(path):
            path.unlink(missing_ok=True)
    return current


def _is_abandoned(path: epath.Path) -> bool:
    try:
        return time.time() - path.stat().mtime > _ABANDONED_AFTER_SECONDS
    except FileNotFoundError:
        return False
