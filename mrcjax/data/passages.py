"""A row's passage: text, or a list of named documents, as from retrieval or in HotpotQA."""

import dataclasses
import re
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

from mrcjax.data.columns import DOCUMENT_HEADINGS, Columns, simplified
from mrcjax.data.golds import Gold, structure_in
from mrcjax.data.named_spans import Ranges, usable_name
from mrcjax.data.offsets import Location, find_answer
from mrcjax.data.rows import Row, UnusableRow, as_text, plain

_BETWEEN_DOCUMENTS = "\n\n"
_NAME_KEYS = ("name", "title", "id", "docid")
_TEXT_KEYS = ("text", "sentences", "content", "contents", "pagecontent")
_SPELLED_DOCUMENTS = re.compile(r"""\s*(?:\[\s*[\[{]|\{)\s*["']""")


@dataclasses.dataclass(frozen=True)
class _Document:
    name: str
    #: Its sentences with the spaces between them, or else all of its text as one.
    sentences: tuple[str, ...]


@dataclasses.dataclass(frozen=True, slots=True)
class Passage:
    text: str
    #: With the line ends that it has in the file, which is what offsets count.
    written: str
    #: Where its documents are, by their names.
    spans: Mapping[str, Ranges]
    #: Where HotpotQA's supporting facts are. None for data that names none.
    facts: Ranges | None = None

    @property
    def spells_documents(self) -> bool:
        return not self.spans and _SPELLED_DOCUMENTS.match(self.text) is not None

    def find_answer(self, golds: Sequence[Gold]) -> Location | None:
        """Prefers a mention in the supporting facts, and then in their documents."""
        if self.facts is None or any(gold.start is not None for gold in golds):
            return find_answer(self.text, golds)
        # HotpotQA's verdicts are not cut from the passage, even one that holds those words.
        if all(gold.text in ("yes", "no") for gold in golds):
            return None
        for start, end in (*self.facts, *self.spans.get("supporting", ()), (0, len(self.text))):
            if found := find_answer(self.text[start:end], golds):
                return Location((start + found.span[0], start + found.span[1]), None)
        return None


def read_passage(row: Row, columns: Columns, *, is_named: bool) -> Passage:
    """`is_named` if --columns chose the heading."""
    heading = columns.headings["passage"]
    cell = plain(row.cells[heading])
    # Under any other heading such a cell has always been text, and runs on it must go on.
    is_spelled = isinstance(cell, str) and _SPELLED_DOCUMENTS.match(cell)
    if is_spelled and not is_named and simplified(heading) in DOCUMENT_HEADINGS:
        cell = structure_in(cell)
        if isinstance(cell, str):
            raise UnusableRow(f"the list of documents is damaged: {cell[:60]!r}")
    entries = _records(cell)
    if entries is None:
        text = as_text(cell, "passage")
        return Passage(text, (row.written or {}).get(heading, text), {})
    if not all(isinstance(each, Mapping | list | tuple) for each in entries):
        raise UnusableRow("the passage is a list, but not of documents with a `name` and a `text`")
    documents = [_document(entry, number) for number, entry in enumerate(entries, 1)]
    facts = columns.extras.get("supportingfacts")
    return _joined(documents, _supporting_facts(row.cells[facts]) if facts else None)


def _joined(documents: Sequence[_Document], wanted: set[tuple[str, str]] | None) -> Passage:
    """The names stay out of the text, where one such as `gold` would give the answer away."""
    titles = {title for title, _ in wanted or ()}
    texts: list[str] = []
    spans: dict[str, Ranges] = {}
    facts = []
    at = 0
    for document in documents:
        if not (text := "".join(document.sentences)).strip():
            continue
        texts.append(text)
        if wanted is None:
            name = usable_name(document.name)
        else:
            name = "supporting" if document.name in titles else "distractor"
        spans[name] = (*spans.get(name, ()), (at, at + len(text)))
        for number, sentence in enumerate(document.sentences):
            if wanted and (document.name, str(number)) in wanted:
                facts.append((at, at + len(sentence)))
            at += len(sentence)
        at += len(_BETWEEN_DOCUMENTS)
    passage = _BETWEEN_DOCUMENTS.join(texts)
    return Passage(passage, passage, spans, None if wanted is None else tuple(facts))


def _records(cell: Any) -> list[Any] | None:
    """A list's items. Hugging Face stores a list of dictionaries as a dictionary of lists."""
    cell = plain(cell)
    if isinstance(cell, Mapping):
        columns = [plain(column) for column in cell.values()]
        if not all(isinstance(each, list) and len(each) == len(columns[0]) for each in columns):
            return None
        return [dict(zip(cell, row, strict=True)) for row in zip(*columns, strict=True)]
    return [plain(each) for each in cell] if isinstance(cell, list | tuple) else None


def _document(entry: Any, number: int) -> _Document:
    if isinstance(entry, Mapping):
        parts = {simplified(key): plain(value) for key, value in entry.items()}
        names = [parts.get(key) for key in _NAME_KEYS]
        text = next((parts[key] for key in _TEXT_KEYS if parts.get(key) is not None), None)
    elif len(entry) == 2:
        names, text = [entry[0]], plain(entry[1])
    else:
        raise UnusableRow(f"document {number} is a list of {len(entry)}, and not [name, text]")
    written = (as_text(each, f"name of document {number}").strip() for each in names)
    if not (name := next(filter(None, written), "")):
        raise UnusableRow(f"document {number} has no `name`, `title` or `id`")
    if text is None:
        raise UnusableRow(f"document {number} has no `text`")
    pieces = text if isinstance(text, list | tuple) else [text]
    sentences = [as_text(each, f"text of document {number}") for each in pieces]
    # HotpotQA's sentences bring their own spaces. Those of its imitators do not.
    if not any(each[:1].isspace() for each in sentences[1:]):
        sentences[1:] = [f" {each}" for each in sentences[1:]]
    return _Document(name, tuple(sentences))


def _supporting_facts(cell: Any) -> set[tuple[str, str]] | None:
    """Each as its document's title and its sentence's number."""
    if (cell := structure_in(cell)) is None or cell == "":
        return None
    facts = set()
    entries = _records(cell)
    for entry in [cell] if entries is None else entries:
        match entry:
            case [title, number] | {"title": title, "sent_id": number}:
                facts.add((as_text(title, "fact's title").strip(), as_text(number, "fact")))
            case _:
                raise UnusableRow(
                    f"the supporting fact {reprlib.repr(entry)} is not [title, number]"
                )
    return facts
