"""A study's `models` and `datasets`, as its config gives them."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeVar

from mrcjax.errors import InputError, check_choice
from mrcjax.jobs.folders import folder_name


@dataclasses.dataclass(frozen=True, eq=False)
class ModelEntry:
    name: str
    #: Names its folders. By default, the last part of `name`.
    label: str = ""
    #: These four replace the study's own for this model. `datasets` holds names.
    datasets: Any = None
    seeds: Any = None
    masks: Any = None
    sweeps: Any = None
    #: Config fields that differ for this model.
    config: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    #: By default, a checkpoint is fine-tuned unless its `config.json` says that it already is.
    train: bool | None = None
    #: `layers`, `width` and `heads`, so that a dry run needs no download.
    size: Mapping[str, int] | None = None
    #: Which of the papers' settings this is, for the report to put their figures beside ours.
    paper: str | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class DatasetEntry:
    name: str
    eval: str
    train: str | None = None
    #: Trains on a random sample of this size.
    train_limit: int | None = None
    #: Config fields that differ for this dataset, such as `language`.
    config: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    #: Windows in `train` and `eval`, and their mean `tokens`, so that a dry run needs no download.
    size: Mapping[str, int] | None = None


Entry = TypeVar("Entry", ModelEntry, DatasetEntry)


def listed(value: Any) -> list[Any]:
    """A list, from a list, one item, or names with commas between them."""
    if isinstance(value, str):
        return [name.strip() for name in value.split(",") if name.strip()]
    return list(value) if isinstance(value, list | tuple | range) else [value]


def model_entries(specs: Any) -> list[ModelEntry]:
    entries = []
    for spec in listed(specs):
        entry = _entry(ModelEntry, {"name": spec} if isinstance(spec, str) else spec)
        entries.append(dataclasses.replace(entry, label=folder_name(entry.label or entry.name)))
    return entries


def dataset_entries(specs: Any) -> dict[str, DatasetEntry]:
    entries: dict[str, DatasetEntry] = {}
    for spec in listed(specs):
        fields = {"name": folder_name(spec), "eval": spec} if isinstance(spec, str) else spec
        entry = _entry(DatasetEntry, fields)
        if folder_name(entry.name) in map(folder_name, entries):
            raise InputError(f"Two of the study's datasets are named {entry.name!r}.")
        entries[entry.name] = entry
    return entries


def _entry(kind: type[Entry], spec: Any) -> Entry:
    noun = "model" if kind is ModelEntry else "dataset"
    if not isinstance(spec, Mapping):
        raise InputError(f"A study's {noun} is a name or a dictionary, not {spec!r}.")
    fields = {field.name: field for field in dataclasses.fields(kind)}
    for key in spec:
        check_choice(f"key of a study's {noun}:", key, fields)
    for key in fields.keys() & {"name", "eval"}:
        if not isinstance(spec.get(key), str):
            raise InputError(f"The study's {noun} {dict(spec)} needs {key!r}, as text.")
    return kind(**spec)
