"""A job's folder: its name, and the record by which it belongs to one training or pruning."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from etils import epath

from mrcjax import devices
from mrcjax.errors import InputError
from mrcjax.files import PathLike, as_path, check_format, read_json, write_json
from mrcjax.identity import differences, digest
from mrcjax.provenance import describe_software


def job_folder(out: PathLike | None, words: Iterable[str], job: Any) -> epath.Path:
    """`out`, or else a folder under `runs/` that no other job has."""
    if out is not None:
        return as_path(out)
    return as_path("runs") / "-".join([*map(folder_name, words), digest(job)[:8]])


def folder_name(name: str) -> str:
    """The last part of a name or path, fit to be a folder's name."""
    last = name.rstrip("/").removesuffix("/model").rpartition("/")[2]
    return re.sub(r"[^\w.+-]+", "_", last).strip("._")[:60] or "_"


def holds_job(record: epath.Path, version: int, identity: Mapping[str, Any]) -> bool:
    """Whether this job was begun in the record's folder. Another job's work is refused."""
    folder = record.parent
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; --out needs a folder.")
    if not record.exists():
        if (folder / "model").exists() or (folder / "checkpoints").exists():
            raise InputError(f"{folder} holds a model from another job. Choose another --out.")
        return False
    stored = read_json(record)
    check_format(stored, version, record)
    if changed := differences(stored["identity"], identity):
        raise InputError(f"{folder} holds another job: {changed}. Choose another --out.")
    return True


def claim_folder(
    record: epath.Path, version: int, identity: Mapping[str, Any], **notes: Any
) -> None:
    devices.wait_for_hosts("checked")
    if devices.is_first_host():
        write_json(
            record, {"format": version, **notes, "identity": identity, **describe_software()}
        )
    devices.wait_for_hosts("claimed")
