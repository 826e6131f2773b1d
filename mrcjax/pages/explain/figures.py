"""One question's figures in Matplotlib."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float
from matplotlib.collections import LineCollection
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap, PowerNorm
from matplotlib.figure import Figure

from mrcjax.errors import InputError
from mrcjax.pages.explain.explanation import PROBABILITIES, Explanation, in_grid, opening_head
from mrcjax.pages.explain.links import DIRECTIONS
from mrcjax.pages.explain.maps import token_data, zone_sides
from mrcjax.pages.report.figures.style import PaperFigure, styled
from mrcjax.pages.report.heatmaps import COLOURS

_CHANGES = LinearSegmentedColormap.from_list("change", COLOURS)
_WEIGHTS = LinearSegmentedColormap.from_list("weight", COLOURS[3::-1])
#: In inches, for each label.
_STEP = 0.13
_MOST_LINES = 1500


def explanation_figures(
    explained: Explanation, head: tuple[int, int] | None
) -> dict[str, Callable[[], Figure]]:
    anatomy = explained.anatomy
    layer, number = head or divmod(opening_head(explained), anatomy.heads)
    if not (0 <= layer < anatomy.layers and 0 <= number < anatomy.heads):
        raise InputError(f"This model has {anatomy.layers} layers of {anatomy.heads} heads.")
    found = {"layers": _by_layer} if in_grid(explained.answers).any() else {}
    drawers: dict[str, Callable[[Explanation], Figure]] = {**found}
    for zone in explained.links.zone.unique():
        drawers[f"words_{zone}"] = functools.partial(_words, zone=zone)
    if "head" in anatomy.zones:
        drawers["map"] = functools.partial(_map, layer=layer, head=number)
        drawers["lines"] = functools.partial(_lines, layer=layer, head=number)
        drawers["overview"] = _overview

    def draw(name: str) -> Figure:
        with styled([explained.window.example.question, explained.window.example.passage]):
            return drawers[name](explained)

    return {name: functools.partial(draw, name) for name in drawers}


def _matrix(
    values: Float[np.ndarray, "row col"],
    down: Sequence[object],
    across: Sequence[object],
    names: tuple[str, str, str],
    centre: float | None = None,
) -> Figure:
    """`names` are those of the rows, the columns and the colours."""
    figure = PaperFigure((2.6 + _STEP * len(across), 1.6 + _STEP * len(down)), layout="constrained")
    axes = figure.add_subplot(ylabel=names[0], xlabel=names[1])
    norm = PowerNorm(0.5, 0) if centre is None else CenteredNorm(centre)
    image = axes.imshow(values, _WEIGHTS if centre is None else _CHANGES, norm, aspect="auto")
    axes.set_yticks(range(len(down)), list(map(str, down)))
    axes.set_xticks(range(len(across)), list(map(str, across)), rotation=90 * (centre is None))
    figure.colorbar(image, label=names[2])
    return figure


def _by_layer(explained: Explanation) -> Figure:
    answers = explained.answers
    column = (
        "logit_difference" if "logit_difference" in answers else PROBABILITIES[explained.target]
    )
    grid = answers[in_grid(answers)].astype({"layers": int})
    table = grid.pivot_table(column, "zone", "layers", sort=False)
    names = "zone", "layer", column.replace("_", " ")
    return _matrix(table.to_numpy(), [*table.index], [*table.columns], names, answers[column][0])


def _words(explained: Explanation, zone: str) -> Figure:
    rows, cols = DIRECTIONS[zone]
    keys = ([f"{each}_token", f"{each}_word"] for each in (rows, cols))
    table = explained.links.query("zone == @zone").pivot_table("weight", *keys)
    down, across = ([word for _, word in each] for each in (table.index, table.columns))
    return _matrix(table.to_numpy(), down, across, (rows, cols, "weight in the strongest head"))


def _texts(explained: Explanation) -> list[str]:
    sides = zone_sides(explained.window, explained.anatomy)
    return [each["text"] for each in token_data(explained.window, sides)]


def _map(explained: Explanation, layer: int, head: int) -> Figure:
    texts, names = _texts(explained), ("attends", "is attended to", f"layer {layer}, head {head}")
    return _matrix(explained.attention[layer, head], texts, texts, names)


def _lines(explained: Explanation, layer: int, head: int) -> Figure:
    texts, weights = _texts(explained), explained.attention[layer, head]
    figure = PaperFigure((4, 0.8 + _STEP * len(texts)), layout="constrained")
    axes = figure.add_subplot(xticks=[], title=f"Layer {layer}, head {head}")
    rows, cols = np.unravel_index(np.argsort(weights, None)[-_MOST_LINES:], weights.shape)
    ends = [[(0, row), (1, col)] for row, col in zip(rows, cols, strict=True)]
    lines = LineCollection(ends, array=weights[rows, cols], cmap=_WEIGHTS, linewidths=1)
    axes.add_collection(lines)
    for side in (axes, axes.twinx()):
        side.set_yticks(range(len(texts)), texts)
        side.set(xlim=(0, 1), ylim=(len(texts) - 0.5, -0.5))
    figure.colorbar(lines, ax=axes, location="bottom", label="weight", pad=0.01)
    return figure


def _overview(explained: Explanation) -> Figure:
    layers, heads, length, _ = explained.attention.shape
    scaled = explained.attention / explained.attention.max((2, 3), keepdims=True).clip(1e-9)
    figure = PaperFigure((1.8 + 0.6 * heads, 0.8 + 0.6 * layers), layout="constrained")
    axes = figure.add_subplot(
        xlabel="head", ylabel="layer", xticks=range(heads), yticks=range(layers)
    )
    tiled, extent = (
        scaled.swapaxes(1, 2).reshape(layers * length, -1),
        (-0.5, heads - 0.5, layers - 0.5, -0.5),
    )
    image = axes.imshow(tiled, _WEIGHTS, PowerNorm(0.5, 0, 1), extent=extent)
    axes.hlines(np.arange(layers) + 0.5, *extent[:2], "#cccccc", linewidth=0.5)
    axes.vlines(np.arange(heads) + 0.5, *extent[2:], "#cccccc", linewidth=0.5)
    figure.colorbar(image, label="weight, as a share of the head's highest")
    return figure
