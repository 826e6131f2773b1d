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


class PaperFigure(Figure):
    """Its PDF has TrueType fonts, since journals refuse Matplotlib's usual Type 3."""

    def savefig(self, fname: Any, **options: Any) -> None:
        with mpl.rc_context({"pdf.fonttype": 42}):
            super().savefig(fname, **options)


def saved_forms(figure: Figure) -> dict[str, bytes]:
    files = {}
    for suffix, metadata in (("pdf", {"CreationDate": None}), ("png", None)):
        figure.savefig(file := io.BytesIO(), format=suffix, dpi=200, metadata=metadata)
        files[suffix] = file.getvalue()
    return files


@functools.cache
def _fonts_for(letters: frozenset[str]) -> list[str]:
    """Each further font slows all text down, so this takes only those that add a letter."""
    chosen = [_USUAL_FONT]
    for font in _installed():
        has = font_manager.get_font(font.fname).get_char_index
        if found := {each for each in letters if has(ord(each))}:
            chosen, letters = [*chosen, font.name], letters - found
        if not letters:
            break
    if letters:
        said = "No installed font has %s, so the figures lack it. Install one, such as Noto."
        _log.warning(said, "".join(sorted(letters))[:10])
    return list(dict.fromkeys(chosen))


def _installed() -> Iterator[font_manager.FontEntry]:
    """Gives the upright fonts. Matplotlib's own list lacks those that came after its first run."""
    fonts = font_manager.fontManager
    yield from _upright(fonts.ttflist)
    known = len(fonts.ttflist)
    for path in sorted(set(font_manager.findSystemFonts()) - {e.fname for e in fonts.ttflist}):
        # It cannot read fonts of bitmaps, as those of emoji are.
        with contextlib.suppress(RuntimeError):
            fonts.addfont(path)
    yield from _upright(fonts.ttflist[known:])


def _upright(fonts: Iterable[font_manager.FontEntry]) -> list[font_manager.FontEntry]:
    plain = (e for e in fonts if e.style == "normal" and e.weight in (400, "normal"))
    return sorted(
        (each for each in plain if "Last Resort" not in each.name),
        key=lambda each: (each.name != _USUAL_FONT, "Sans" not in each.name, each.name),
    )
