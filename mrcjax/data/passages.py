"""A row's passage: text, or a list of documents, as from retrieval or in HotpotQA."""

import dataclasses
import re
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

from mrcjax.data.columns import LIST_HEADINGS, Columns, simplified
from mrcjax.data.golds import Gold
from mrcjax.data.named_spans import DOCUMENT_NAME, GOLD, SUPPORTING_FACT, Ranges, usable_name
from mrcjax.data.offsets import Location, find_answer
from mrcjax.data.printed import structure_in
from mrcjax.data.retrieved import Document, entries_in, is_surely_a_document, read_documents
from mrcjax.data.rows import Row, UnusableRow, as_text, plain

_BETWEEN_DOCUMENTS = "\n\n"
#: Brackets and calls, such as `array([` or `[Document(`, up to the first value or keyword.
#: Curly quotes count, so that a list that an editor has changed is found damaged.
_SPELLED_LIST = re.compile(
    r"""\s* (?:array\()?
        (?: \[\s*\] (?:\s*$|,)
          | [\[{(] (?: \s*+ (?: [\[{(] | [\w.]++\( ) )*+ \s*
            (?: ["'‘’“”] | (?:None|null|nan),?\s*["'] | (?<=\() \w+= ) )""",
    re.VERBOSE,
)


@dataclasses.dataclass(frozen=True, slots=True)
class Passage:
    text: str
    #: With the line ends that it has in the file, which is what offsets count.
    written: str
    #: Where its documents are, by their names, positions and marks.
    spans: Mapping[str, Ranges]
    #: Where the supporting facts are. None for data that marks no support.
    facts: Ranges | None = None

    @property
    def spells_documents(self) -> bool:
        is_bracketed = self.text.lstrip().startswith(("[", "{"))
        return not self.spans and is_bracketed and _SPELLED_LIST.match(self.text) is not None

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


def read_passage(row: Row, columns: Columns) -> Passage:
    if "passage" not in columns.headings:
        return Passage("", "", {})
    heading = columns.headings["passage"]
    cell = plain(row.cells[heading])
    # Offsets count in the text as it stands.
    is_text = row.benchmark or "start" in columns.headings
    if isinstance(cell, str) and simplified(heading) not in LIST_HEADINGS:
        documents = None if is_text else spelled_documents(cell)
    else:
        documents = _listed_documents(cell)
    if documents is None:
        text = as_text(cell, "passage")
        return Passage(text, (row.written or {}).get(heading, text), {})
    # TriviaQA keeps its evidence from Wikipedia and from the web apart.
    if simplified(heading) == "entitypages" and (searched := columns.extras.get("searchresults")):
        documents += _listed_documents(row.cells[searched]) or []
    facts = columns.extras.get("supportingfacts")
    # Supporting facts name their documents by title.
    if facts and any(each.name for each in documents):
        return _joined(documents, _supporting_facts(row.cells[facts]))
    return _joined(documents, None)


def spelled_documents(text: str) -> list[Document] | None:
    """Returns the documents that a passage spells, where it cannot well be anything else."""
    if text.lstrip().startswith("(") or not _SPELLED_LIST.match(text):
        return None
    entries = entries_in(structure_in(text))
    if entries is None or not all(map(is_surely_a_document, entries)):
        return None
    try:
        return read_documents(entries)
    except UnusableRow:
        return None


def _listed_documents(cell: Any) -> list[Document] | None:
    if isinstance(cell, str) and _SPELLED_LIST.match(cell):
        parsed = structure_in(cell)
        if isinstance(parsed, str) and not cell.lstrip().startswith("("):
            raise UnusableRow(f"the list of documents is damaged: {cell[:60]!r}")
        cell = parsed
    entries = entries_in(cell)
    return None if entries is None else read_documents(entries)


def _joined(documents: Sequence[Document], wanted: set[tuple[str, str]] | None) -> Passage:
    """The names stay out of the text, where one such as `gold` would give the answer away."""
    titles = {title for title, _ in wanted or ()}
    has_support = wanted is not None or any(each.is_supporting is not None for each in documents)
    has_gold = has_support or any(each.is_gold for each in documents)
    marks = {GOLD} if has_gold else set()
    marks |= {"supporting", "distractor", SUPPORTING_FACT} if has_support else set()
    is_numbered = any(DOCUMENT_NAME.fullmatch(each.name) for each in documents)
    texts: list[str] = []
    spans: dict[str, Ranges] = {}
    facts = []
    at = 0
    for place, document in enumerate(documents):
        if not (text := "".join(document.sentences)).strip():
            continue
        texts.append(text)
        supports = bool(document.is_supporting) or document.name in titles
        names = [usable_name(document.name)] if document.name else []
        # The data's own marks and numbers overrule the titles, and the positions.
        names = [name for name in names if name not in marks]
        names += [] if is_numbered and document.name else [f"document_{place}"]
        names += ["supporting" if supports else "distractor"] if has_support else []
        names += [GOLD] if supports or document.is_gold else []
        for name in names:
            spans[name] = (*spans.get(name, ()), (at, at + len(text)))
        for number, sentence in enumerate(document.sentences):
            if wanted and (document.name, str(number)) in wanted:
                facts.append((at, at + len(sentence)))
            at += len(sentence)
        at += len(_BETWEEN_DOCUMENTS)
    passage = _BETWEEN_DOCUMENTS.join(texts)
    if found := tuple((start, end) for start, end in facts if start < end):
        spans[SUPPORTING_FACT] = found
    return Passage(passage, passage, spans, tuple(facts) if has_support else None)


def _supporting_facts(cell: Any) -> set[tuple[str, str]] | None:
    """Returns each fact as its document's title and its sentence's number."""
    if (cell := structure_in(cell)) is None or cell == "":
        return None
    facts = set()
    entries = entries_in(cell)
    for entry in [cell] if entries is None else entries:
        match entry:
            case [title, number] | {"title": title, "sent_id": number}:
                facts.add((as_text(title, "fact's title").strip(), as_text(number, "fact")))
            case _:
                raise UnusableRow(
                    f"the supporting fact {reprlib.repr(entry)} is not [title, number]"
                )
    return facts
