"""What all saved figures share: their style, their files and their warnings."""

import io
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.figure import Figure

from mrcjax.pages.report.analysed import Analysed
from mrcjax.pages.wording import CONTAINS

_FALLBACK_FONTS = ("Noto Sans CJK SC", "PingFang SC", "Microsoft YaHei", "Noto Sans Thai")


def saved_forms(drawn: Callable[[], Figure], texts: Iterable[str]) -> dict[str, bytes]:
    """Draws a figure in the report's style. `texts` are those of the user's that it holds."""
    # Each further font slows all text down, so they are offered only where they may be needed.
    foreign = not all(text.isascii() for text in texts)
    installed = {font.name for font in font_manager.fontManager.ttflist if foreign}
    style: dict[Any, Any] = {
        "font.family": ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed)],
        "font.size": 7.5,
        "pdf.fonttype": 42,  # Journals refuse Type 3 fonts.
        "text.parse_math": False,
    }
    files = {}
    with mpl.rc_context(style):
        figure = drawn()
        for suffix, metadata in (("pdf", {"CreationDate": None}), ("png", None)):
            file = io.BytesIO()
            figure.savefig(file, format=suffix, dpi=200, metadata=metadata)
            files[suffix] = file.getvalue()
    return files


def caveats(owners: Sequence[Analysed]) -> list[str]:
    """A saved figure travels without the page, so it carries its own warnings."""
    notes = []
    if any(each.estimated for each in owners):
        notes.append("Estimates: only a sample of the question × condition pairs was decoded.")
    if any(each.finished < 1 for each in owners):
        notes.append("From an unfinished run.")
    if any(each.span_counts for each in owners):
        notes.append("A question that lacks a condition's span is not counted for it.")
    return notes + [CONTAINS] * any(each.is_lenient for each in owners)
