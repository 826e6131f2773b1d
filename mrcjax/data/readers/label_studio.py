"""A task in Label Studio's full JSON export → the row that its short export, JSON-MIN, has."""

from collections.abc import Iterator, Mapping
from typing import Any

from mrcjax.data.rows import Row, Skipped


def is_task(record: Mapping[Any, Any]) -> bool:
    return isinstance(record.get("annotations"), list) and isinstance(record.get("data"), Mapping)


def read_task(task: Mapping[str, Any], place: str) -> Row | Skipped:
    """Each control of the labelling form is a column, with what all annotators entered there."""
    entered: dict[str, list[Any]] = {}
    for control, value in _entries(task["annotations"]):
        if value not in entered.setdefault(control, []):
            entered[control].append(value)
    if not entered:
        return Skipped(place, "nothing is annotated in the task")
    cells = {control: each[0] if len(each) == 1 else each for control, each in entered.items()}
    return Row(place, {"id": task.get("id"), **task["data"], **cells})


def _entries(annotations: list[Any]) -> Iterator[tuple[str, Any]]:
    for annotation in annotations:
        match annotation:
            case {"result": list(results)} if not annotation.get("was_cancelled"):
                for result in results:
                    yield from _entry(result)


def _entry(result: Any) -> Iterator[tuple[str, Any]]:
    match result:
        case {"from_name": str(control), "value": {"start": _, "end": _} as span}:
            yield control, span
        case {"from_name": str(control), "value": {"text": list(texts)} | {"choices": list(texts)}}:
            yield from ((control, text) for text in texts)
