"""The documents in a cell, in the shapes that benchmarks and retrieval libraries give them."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from mrcjax.data.columns import simplified
from mrcjax.data.rows import UnusableRow, as_flag, as_text, folded, plain

_NAME_KEYS = ("name", "title", "id", "docid")
_TEXT_KEYS = (
    "text",
    "sentences",
    "content",
    "contents",
    "pagecontent",
    "paragraphtext",
    "passagetext",
    "wikicontext",
    "searchcontext",
)
#: Where LangChain's `dumpd` and LlamaIndex's scored nodes keep the document.
_INNER_KEYS = ("kwargs", "node", "textresource")
#: These show that a record with a `text` is a document, and not a turn of a chat or a table's row.
_TELLING_KEYS = (
    *_NAME_KEYS,
    "pagecontent",
    "paragraphtext",
    "metadata",
    "meta",
    "score",
    "source",
    "url",
)
#: The marks of a document that is known to hold the answer.
_GOLD_KEYS = ("isgold", "gold", "isselected", "issupporting")
_MOST_SINGLE_WORDS = 5
_ATTRIBUTES = ("page_content", "text", "content")
#: What `str` makes of a LangChain document, as in `json.dump(..., default=str)`.
_PRINTED = re.compile(r"page_content='(.*?)'(?: metadata=\{.*)?", re.DOTALL)


@dataclasses.dataclass(frozen=True)
class Document:
    #: Empty if the data gives none.
    name: str
    #: Its sentences with the spaces between them, or else all of its text as one.
    sentences: tuple[str, ...]
    #: MuSiQue's mark. None for data that has none.
    is_supporting: bool | None = None
    is_gold: bool = False


def entries_in(cell: Any) -> list[Any] | None:
    """Returns a list's items. Hugging Face stores a list of dictionaries by columns."""
    cell = plain(cell)
    if isinstance(cell, Mapping):
        columns = [plain(column) for column in cell.values()]
        if not all(isinstance(each, list) and len(each) == len(columns[0]) for each in columns):
            return None
        return [dict(zip(cell, row, strict=True)) for row in zip(*columns, strict=True)]
    return [plain(each) for each in cell] if isinstance(cell, list | tuple) else None


def read_documents(entries: list[Any]) -> list[Document]:
    words = [each for each in entries if isinstance(each, str) and re.fullmatch(r"[!-~]+", each)]
    if len(words) == len(entries) > _MOST_SINGLE_WORDS:
        raise UnusableRow("the passage is a list of single words or ids, where texts are needed")
    return [_document(entry, number) for number, entry in enumerate(entries, 1)]


def is_surely_a_document(entry: Any) -> bool:
    if (parts := _parts(entry)) is not None:
        return len(parts) == 1 or not parts.keys().isdisjoint(_TELLING_KEYS)
    # A pair of texts may as well be a row of a table.
    return not isinstance(entry, list) or any(isinstance(each, list | Mapping) for each in entry)


def has_text(entry: Any) -> bool:
    return not (_parts(entry) or {}).keys().isdisjoint(_TEXT_KEYS)


def _document(entry: Any, number: int) -> Document:
    match entry:
        # A search gives each document with its score.
        case [first, _] if _parts(first) is not None:
            entry = first
    is_supporting, is_gold = None, False
    if (parts := _parts(entry)) is not None:
        names = [parts.get(key) for key in _NAME_KEYS]
        text = next((parts[key] for key in _TEXT_KEYS if parts.get(key) is not None), None)
        if text is None:
            raise UnusableRow(f"document {number} has no `text`")
        is_gold = any(folded(parts.get(key)) in ("true", "1", "yes") for key in _GOLD_KEYS)
        if "paragraphtext" in parts:
            is_supporting = as_flag(parts.get("issupporting"), f"mark of document {number}")
    elif not isinstance(entry, list | tuple):
        printed = _PRINTED.fullmatch(entry) if isinstance(entry, str) else None
        names, text = [], printed[1] if printed else entry
    elif len(entry) == 2:
        names, text = [entry[0]], plain(entry[1])
    else:
        raise UnusableRow(f"document {number} is a list of {len(entry)}, and not [name, text]")
    written = (as_text(each, f"name of document {number}").strip() for each in names)
    name = next(filter(None, written), "")
    return Document(name, _sentences(text, number), is_supporting, is_gold)


def _parts(entry: Any) -> dict[str, Any] | None:
    """Returns the fields of a dictionary or of a library's object, by their simplified names."""
    if not isinstance(entry, Mapping):
        found = {name: getattr(entry, name) for name in _ATTRIBUTES if hasattr(entry, name)}
        if not found:
            return None
        entry = {"id": getattr(entry, "id", None), **found}
    parts = {simplified(key): plain(value) for key, value in entry.items()}
    for key in _INNER_KEYS:
        if isinstance(inner := parts.get(key), Mapping) and parts.keys().isdisjoint(_TEXT_KEYS):
            parts = {simplified(key): plain(value) for key, value in inner.items()}
    return parts


def _sentences(text: Any, number: int) -> tuple[str, ...]:
    pieces = text if isinstance(text, list | tuple) else [text]
    sentences = [as_text(each, f"text of document {number}") for each in pieces]
    # HotpotQA's sentences bring their own spaces. Those of its imitators do not.
    if not any(each[:1].isspace() for each in sentences[1:]):
        sentences[1:] = [f" {each}" for each in sentences[1:]]
    return tuple(sentences)
