"""A file of a system's answers → id → answer."""

from collections.abc import Iterator, Mapping
from typing import Any

from mrcjax.data.readers.content import Content
from mrcjax.data.readers.json_text import parse_values
from mrcjax.data.rows import UnusableRow, as_text
from mrcjax.errors import InputError
from mrcjax.files import PathLike, as_path
from mrcjax.values import checked

_ANSWER_KEYS = ("prediction_text", "prediction", "answer")


def load_predictions(path: PathLike) -> dict[str, str]:
    """Reads `{id: answer}`, or records with `id` and `prediction_text`. Null is "no answer"."""
    content = Content(as_path(checked(str, path, "path")))
    advice = 'Give one JSON object of ids and answers: {"id1": "an answer", "id2": ""}.'
    predictions: dict[str, str] = {}
    try:
        for key, value in _pairs(parse_values(content)):
            key, answer = as_text(key, "id").strip(), as_text(value, f"answer to {key!r}")
            if predictions.setdefault(key, answer) != answer:
                raise UnusableRow(f"{key!r} has two different answers")
    except UnusableRow as cause:
        raise InputError(f"{content.name}: {cause}. {advice}") from None
    if not predictions:
        raise InputError(f"{content.name} holds no predictions. {advice}")
    return predictions


def _pairs(values: list[Any]) -> Iterator[tuple[Any, Any]]:
    for value in values:
        for record in value if isinstance(value, list) else [value]:
            if not isinstance(record, Mapping):
                raise UnusableRow(f"{str(record)[:40]!r} has no id")
            answers = [record[key] for key in _ANSWER_KEYS if key in record]
            if "id" in record and answers:
                yield record["id"], answers[0]
            else:
                yield from record.items()
