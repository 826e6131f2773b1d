"""What all Matplotlib figures share: their style, their fonts and their files."""

import contextlib
import functools
import io
import logging
from collections.abc import Iterable, Iterator
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.figure import Figure

_log = logging.getLogger(__name__)
_USUAL_FONT = "DejaVu Sans"


@contextlib.contextmanager
def styled(texts: Iterable[object]) -> Iterator[None]:
    """A figure that is drawn within gets fonts for all of `texts`, which are the user's."""
    letters = frozenset(letter for text in texts for letter in str(text) if not letter.isspace())
    style: dict[Any, Any] = {
        "font.family": _fonts_for(frozenset(each for each in letters if not each.isascii())),
        "font.size": 7.5,
        "text.parse_math": False,
    }
    with mpl.rc_context(style):
        yield


def saved_forms(figure: Figure) -> dict[str, bytes]:
    files = {}
    for suffix, metadata in (("pdf", {"CreationDate": None}), ("png", None)):
        # Journals refuse Type 3 fonts.
        with mpl.rc_context({"pdf.fonttype": 42}):
            figure.savefig(file := io.BytesIO(), format=suffix, dpi=200, metadata=metadata)
        files[suffix] = file.getvalue()
    return files


@functools.cache
def _fonts_for(letters: frozenset[str]) -> list[str]:
    """Each further font slows all text down, so this takes only those that add a letter."""
    installed = sorted(
        (each for each in font_manager.fontManager.ttflist if "Last Resort" not in each.name),
        key=lambda each: (each.name != _USUAL_FONT, "Sans" not in each.name, each.name),
    )
    chosen = [_USUAL_FONT]
    for font in installed:
        if letters and font.style == "normal" and font.weight in (400, "normal"):
            has = font_manager.get_font(font.fname).get_char_index
            if found := {each for each in letters if has(ord(each))}:
                chosen, letters = [*chosen, font.name], letters - found
    if letters:
        said = "No installed font has %s, so the figures lack it. Install one, such as Noto."
        _log.warning(said, "".join(sorted(letters))[:10])
    return list(dict.fromkeys(chosen))
