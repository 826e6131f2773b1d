"""Named spans: the data's own, and the two that are built in."""

import re
from typing import Any

from mrcjax.errors import InputError
from mrcjax.settings.values import checked

#: Where each piece of a span starts and ends, in characters. The end is excluded.
Ranges = tuple[tuple[int, int], ...]

BUILT_IN = ("answer_sentence", "question_word")
#: The spans of a passage's documents by position, of those marked as gold, and of the sentences
#: that support the answer; and the span that `attribute` adds.
DOCUMENT_NAME = re.compile(r"document_\d+")
GOLD, SUPPORTING_FACT, EVIDENCE = "gold", "supporting_fact", "evidence"
#: A zone names roles and spans alike, so no span may be called as a role is.
_TEXT_ROLES = ("cls", "question", "mid_sep", "passage", "end_sep", "answer")
_TAKEN = (*_TEXT_ROLES, "response", "template", "first", "question_word")
_ZONE_PUNCTUATION = re.compile("[+:>→,]")


def lies_in_question(name: str) -> bool:
    """Tells whether a span's ranges count in the stripped question, and not in the passage."""
    return name == "question_word"


def checked_spans(spans: Any, passage: str) -> dict[str, Ranges]:
    """Returns each span's ranges in order, and leaves out the names that have none."""
    # The full check costs several times as much as reading the example from a file.
    if not _has_plain_types(spans):
        spans = checked(dict[str, Ranges], spans, "Example.spans")
    for name, pieces in spans.items():
        _check_name(name)
        for start, end in pieces:
            if not 0 <= start < end <= len(passage):
                raise InputError(
                    f"The span {name!r} has the range [{start}, {end}], and the passage has "
                    f"{len(passage)} characters. A range is [start, end] with "
                    f"0 ≤ start < end ≤ {len(passage)}."
                )
    return {name: tuple(sorted(set(pieces))) for name, pieces in spans.items() if pieces}


def _has_plain_types(spans: Any) -> bool:
    return type(spans) is dict and all(
        (type(name), type(pieces)) == (str, tuple)
        and all(type(each) is tuple and list(map(type, each)) == [int, int] for each in pieces)
        for name, pieces in spans.items()
    )


def usable_name(title: str) -> str:
    """Makes a span's name of a title. The user did not choose it, so it is not refused."""
    name = " ".join(_ZONE_PUNCTUATION.sub(" ", title).split())
    return f"{name} document".lstrip() if name.lower() in ("", *_TAKEN, *BUILT_IN) else name


def _check_name(name: str) -> None:
    if not name.strip():
        raise InputError("A span's name is blank. Give it one.")
    if name.strip().lower() in _TAKEN:
        raise InputError(
            f"A span cannot be named {name!r}, which already means something in a zone. "
            f"Rename it. Taken: {', '.join(_TAKEN)}."
        )
    if name != name.strip() or _ZONE_PUNCTUATION.search(name):
        raise InputError(
            f"A span cannot be named {name!r}, because --zones could not spell it. "
            "Rename it without + : > → , and without a space at either end."
        )
