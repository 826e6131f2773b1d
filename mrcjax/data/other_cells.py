"""A row's other cells → an example's fields, in Python's own types."""

from collections.abc import Iterable, Mapping
from typing import Any

from mrcjax.data import limits
from mrcjax.data.columns import simplified
from mrcjax.data.rows import Row, WrittenFloat, plain

#: MRQA's lists of tokens, which would take many times the memory of all the rest.
_TOKEN_LISTS = frozenset({"contexttokens", "questiontokens"})


def read_fields(row: Row, headings: Iterable[Any]) -> dict[str, Any]:
    fields = {}
    for heading in headings:
        value = plain(row.cells[heading])
        is_nested = isinstance(value, list | tuple | dict)
        if is_nested and simplified(heading) in _TOKEN_LISTS:
            continue
        if is_nested or (isinstance(value, str | int | float) and value != ""):
            fields[str(heading).strip()] = _plain_throughout(value, row.place, 0)
    return fields


def _plain_throughout(value: Any, place: str, depth: int) -> Any:
    if depth > limits.MAX_NESTING:
        raise limits.too_deep(place)
    value = plain(value)
    if isinstance(value, Mapping):
        return {key: _plain_throughout(each, place, depth + 1) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain_throughout(each, place, depth + 1) for each in value]
    return float(value) if isinstance(value, WrittenFloat) else value
