"""Examples → JSON lines, which `load_data` reads back as the same examples."""

import json
from collections.abc import Iterable
from typing import Any

from mrcjax.data.columns import find_columns, simplified
from mrcjax.data.examples import Example


def to_json_lines(examples: Iterable[Example]) -> str:
    records = (json.dumps(_record(each), ensure_ascii=False, default=str) for each in examples)
    return "".join(f"{each}\n" for each in records)


def written_name(field: str) -> str:
    """A field that would be taken for the question, the passage or an answer gets a prefix."""
    columns = find_columns([field], {}, field)
    is_taken = field not in columns.others or simplified(field).startswith(("answer", "alias"))
    return f"data_{field}" if is_taken else field


def _record(example: Example) -> dict[str, Any]:
    record: dict[str, Any] = {"id": example.id, "question": example.question}
    record["passage"] = example.passage
    if example.is_labelled:
        record["answers"] = _answers(example)
        record |= {} if example.answers else {"is_impossible": True}
    other = example.counterfactual
    further = {
        "choices": example.choices,
        "foil": example.foil,
        "spans": example.spans,
        "counterfactual": other
        and {name: getattr(other, name) for name in ("question", "passage", "answer", "spans")},
    }
    record |= {name: value for name, value in further.items() if value}
    for name, value in example.fields.items():
        if simplified(name) not in further:
            record.setdefault(written_name(name), value)
    return record


def _answers(example: Example) -> list[dict[str, Any]]:
    starts = dict(example.answer_starts)
    if span := example.answer_span:
        starts[example.passage[slice(*span)]] = span[0]
    return [
        {"text": each} | ({"answer_start": starts[each]} if each in starts else {})
        for each in example.meant_answers
    ]
