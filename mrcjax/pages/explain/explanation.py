"""One question's attention and answers → tables, and one offline HTML page."""

import base64
import dataclasses
import functools
import html
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from mrcjax.data.language import guess_language
from mrcjax.errors import InputError
from mrcjax.files import PathLike, write_whole
from mrcjax.pages import wording
from mrcjax.pages.explain.links import link_table, source_of, words_of
from mrcjax.pages.report.heatmaps import COLOURS
from mrcjax.pages.templates import page_path, template
from mrcjax.prompts.windows import Role, Window, has_role
from mrcjax.zones.anatomy import Anatomy
from mrcjax.zones.zones import FOUR_ZONES, ZONES

#: These cover the map, and no two share a cell.
_PARTITION = (*FOUR_ZONES, "special")
#: The page stores a weight's square root in the finest of these steps that fit `_MAP_BYTES`.
_STEPS = (255, 180, 128, 90, 64, 45, 32)
_MAP_BYTES = 8_000_000
_LINKS_LISTED = 10


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """What `explain` gives. A notebook shows it as a page."""

    model: str
    anatomy: Anatomy
    trained_mask: str | None
    #: The window that holds the answer, or else the best span. Its gold answer is the model's.
    window: Window
    window_index: int
    window_count: int
    #: That window's maps, not rounded.
    attention: Float[np.ndarray, "layer head row col"]
    #: One row per condition, the baseline first: its `answer` and `score`, whether the answer
    #: `changed`, and `baseline_probability`, which it gives to the baseline's answer.
    answers: pd.DataFrame

    def __repr__(self) -> str:
        return f"Explanation({self.window.example.question!r}, answer {self.answer!r})"

    @property
    def answer(self) -> str:
        """Empty for "no answer"."""
        return self.answers.answer.iloc[0]

    @functools.cached_property
    def links(self) -> pd.DataFrame:
        """One row per direction (`zone`), question word and passage word, the strongest first.

        `weight` is the attention in the `layer` and `head` where it is highest, and
        `mean_weight` its mean over all heads.
        """
        table = link_table(self.window, self.attention)
        return table.sort_values("weight", ascending=False, kind="stable")

    @functools.cached_property
    def shares(self) -> pd.DataFrame:
        """One row per layer and head: the share of its attention that lies in each zone."""
        roles, sums = self.window.roles, {}
        for zone in (ZONES[name] for name in _PARTITION if name in self.anatomy.zones):
            rows, cols = (np.float32(has_role(roles, side)) for side in (zone.rows, zone.cols))
            sums[zone.name] = (self.attention @ cols @ rows).ravel().astype(float)
        table = pd.DataFrame(sums)
        table = table.div(table.sum(axis=1).replace(0, 1), axis=0)
        layer, head = np.divmod(np.arange(len(table)), self.anatomy.heads)
        return pd.concat([pd.DataFrame({"layer": layer, "head": head}), table], axis=1)

    @functools.cached_property
    def html(self) -> str:
        """The page, which needs no other file and no network."""
        return _render(self)

    def save(self, path: PathLike) -> None:
        """Writes the page to a file."""
        try:
            write_whole(page_path(path, "explain"), self.html)
        except OSError as error:
            raise InputError(f"{path} cannot be written: {error.strerror}.") from None

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and scripts apart from the notebook's.
        return (
            '<iframe sandbox="allow-scripts" title="mrcjax explain" width="100%" height="820" '
            f'style="border: 0; resize: vertical" srcdoc="{html.escape(self.html)}"></iframe>'
        )


def _render(explained: Explanation) -> str:
    window, answers = explained.window, explained.answers
    in_grid = _in_grid(answers)
    question = source_of(window, Role.QUESTION)
    read = window.offsets[has_role(window.roles, Role.QUESTION)].max()
    data = {"colours": COLOURS, "links": _link_data(explained)}
    # With no attention within a text, the question × passage matrix is the whole map.
    if "p2" in explained.anatomy.zones:
        data |= _map_data(explained)
    return template("explain").render(
        explained=explained,
        wording=wording,
        question=question,
        is_question_cut=any(map(str.isalnum, question[read:])),
        question_language=guess_language([question]),
        language=guess_language([window.example.passage]),
        passage=list(_passage_parts(window)),
        conditions=answers[~in_grid].to_dict("records"),
        grid=_by_zone_and_layer(answers[in_grid]),
        changes=list(_changes(answers[in_grid])),
        links=_strongest(explained.links),
        data=data,
    )


def _in_grid(answers: pd.DataFrame) -> "pd.Series[bool]":
    """The conditions that hide one zone in one layer, if they fill a zone × layer grid."""
    single = answers.condition == answers.zone + " layer " + answers.layers
    single &= answers.layers.str.isdigit()
    chosen = answers[single]
    return single & (len(chosen) == chosen.zone.nunique() * chosen.layers.nunique())


def _by_zone_and_layer(grid: pd.DataFrame) -> dict[str, dict[int, Any]]:
    cells: dict[str, dict[int, Any]] = {}
    for row in grid.to_dict("records"):
        cells.setdefault(row["zone"], {})[int(row["layers"])] = row
    return cells


def _changes(grid: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """Each other answer, and the zones and layers whose hiding gives it."""
    for answer, rows in grid[grid.changed].groupby("answer", sort=False):
        places = (
            f"{zone} in {wording.numbered('layer', map(int, own.layers))}"
            for zone, own in rows.groupby("zone", sort=False)
        )
        yield str(answer), "; ".join(places)


def _passage_parts(window: Window) -> Iterator[tuple[str, str]]:
    """The passage in stretches: the answer, the rest of the window, and what lies outside it."""
    passage = window.example.passage
    offsets = window.offsets[has_role(window.roles, Role.PASSAGE)]
    first, last = offsets.min(), offsets.max()
    start, end = window.example.answer_span or (first, first)
    edges = [0, first, start, end, last, len(passage)]
    kinds = ("outside", "inside", "answer", "inside", "outside")
    for kind, begin, stop in zip(kinds, edges, edges[1:], strict=False):
        if begin < stop:
            yield kind, passage[begin:stop]


def _strongest(links: pd.DataFrame) -> dict[str, list[Any]]:
    words = links[~links.punctuation & (links.weight > 0)]
    return {
        zone: words[words.zone == zone].head(_LINKS_LISTED).to_dict("records")
        for zone in ("q2p", "p2q")
    }


def _link_data(explained: Explanation) -> dict[str, Any]:
    window, links = explained.window, explained.links.sort_index()
    data: dict[str, Any] = {"heads": explained.anatomy.heads}
    for noun, role in (("question", Role.QUESTION), ("passage", Role.PASSAGE)):
        data[noun] = [
            {
                "text": word.text,
                "punctuation": word.is_punctuation,
                "answer": bool(has_role(window.roles[word.tokens], Role.ANSWER).any()),
            }
            for word in words_of(window, role)
        ]
    for zone, rows in links.groupby("zone"):
        data[str(zone)] = {
            "strongest": [float(f"{weight:.3g}") for weight in rows.weight],
            "mean": [float(f"{weight:.3g}") for weight in rows.mean_weight],
            "head": (rows.layer * explained.anatomy.heads + rows["head"]).tolist(),
        }
    return data


def _map_data(explained: Explanation) -> dict[str, Any]:
    maps = explained.attention.reshape(-1, *explained.attention.shape[2:])
    steps = _finest_steps(maps)
    shares = explained.shares.drop(columns=["layer", "head"])
    return {
        "layers": explained.anatomy.layers,
        "heads": explained.anatomy.heads,
        "tokens": _token_data(explained.window),
        "zones": {name: [ZONES[name].rows.value, ZONES[name].cols.value] for name in shares},
        "roles": {str(role.name).lower(): role.value for role in Role},
        "shares": shares.round(4).to_dict("list"),
        "opening": _opening_head(explained),
        "steps": steps,
        "maps": [base64.b64encode(_packed(each, steps)).decode() for each in maps],
    }


def _opening_head(explained: Explanation) -> int:
    """The head with the strongest link between two words, numbered through all layers."""
    link = explained.links.sort_values("punctuation", kind="stable").iloc[0]
    return int(link["layer"] * explained.anatomy.heads + link["head"])


def _token_data(window: Window) -> list[dict[str, Any]]:
    """Each token's text as written, and the word that it is part of, by its first token."""
    tokens: list[dict[str, Any]] = [
        {"text": name, "word": name, "first": at, "start": None, "role": int(role)}
        for at, (name, role) in enumerate(zip(window.tokens, window.roles, strict=True))
    ]
    for role in (Role.QUESTION, Role.PASSAGE):
        for word in words_of(window, role):
            for at in word.tokens:
                text = source_of(window, role)[slice(*window.offsets[at])].strip()
                tokens[at] |= {"text": text or "␣", "word": word.text or "␣"}
                tokens[at] |= {"first": word.tokens.start, "start": word.start}
    return tokens


def _finest_steps(maps: Float[np.ndarray, "map row col"]) -> int:
    if maps.size <= _MAP_BYTES:
        return _STEPS[0]
    # An odd stride meets every head index in turn.
    sample = maps[:: len(maps) // 20 | 1]
    for steps in _STEPS:
        if np.mean([len(_packed(each, steps)) for each in sample]) * len(maps) <= _MAP_BYTES:
            break
    return steps


def _packed(weights: Float[np.ndarray, "row col"], steps: int) -> bytes:
    """One head on its own, so that the page unpacks only what it draws."""
    codes = np.rint(np.sqrt(weights) * steps).astype(np.uint8)
    # Noise has no repeats to find, and the search for them would take most of the time.
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    return packer.compress(codes.tobytes()) + packer.flush()
