"""Two versions of a text, with the words marked in which they differ."""

import difflib
import re

#: Stretches of a text, each with whether it differs from the other version.
Marked = list[tuple[str, bool]]
#: A word, or any other single character. Chinese and Japanese go by characters.
_PIECE = re.compile(r"[^\W\u3040-\u30ff\u3400-\u9fff]+|.", re.DOTALL)
#: So many characters are kept on either side of a difference.
_CONTEXT = 60


def marked_difference(one: str, other: str) -> tuple[Marked, Marked]:
    """Long stretches that the two share are cut short."""
    pieces = _PIECE.findall(one), _PIECE.findall(other)
    blocks: list[tuple[bool, str, str]] = []
    for tag, start, stop, *others in difflib.SequenceMatcher(None, *pieces).get_opcodes():
        texts = "".join(pieces[0][start:stop]), "".join(pieces[1][slice(*others)])
        # A lone space between two changed words is no agreement.
        differs = tag != "equal" or texts[0].isspace()
        if differs and blocks and blocks[-1][0]:
            _, *before = blocks.pop()
            texts = before[0] + texts[0], before[1] + texts[1]
        blocks.append((differs, *texts))
    found: tuple[Marked, Marked] = [], []
    for at, (differs, *both) in enumerate(blocks):
        for marked, text in zip(found, both, strict=True):
            shown = text if differs else _cut(text, at > 0, at + 1 < len(blocks))
            marked += [(shown, differs)] if shown else []
    return found


def _cut(text: str, keeps_start: bool, keeps_end: bool) -> str:
    if len(text) <= 3 * _CONTEXT:
        return text
    start, end = text[: _CONTEXT * keeps_start], text[len(text) - _CONTEXT * keeps_end :]
    return f"{start} […] {end}".strip()
