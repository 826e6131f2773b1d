"""One question's attention and answers → tables, and one offline HTML page."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from mrcjax.analysis.names import shown_name
from mrcjax.data.language import guess_language
from mrcjax.errors import InputError
from mrcjax.files.paths import PathLike, write_whole
from mrcjax.pages import wording
from mrcjax.pages.explain.links import (
    DIRECTIONS,
    TEXTS,
    link_table,
    matrix_axes,
    words_of,
)
from mrcjax.pages.explain.maps import (
    answer_tokens,
    packed_maps,
    share_table,
    token_data,
    zone_sides,
)
from mrcjax.pages.explain.question_tables import saved_tables
from mrcjax.pages.explain.stretches import passage_parts, prompt_parts
from mrcjax.pages.report.heatmaps import COLOURS
from mrcjax.pages.saved_tables import packed_tables
from mrcjax.pages.templates import in_a_frame, page_path, template
from mrcjax.pages.text_difference import Marked, marked_difference
from mrcjax.prompts.windows import Role, Window, has_role
from mrcjax.store.metrics import Target
from mrcjax.zones.anatomy import Anatomy
from mrcjax.zones.zones import ROLES

#: By target, the column of `answers` with its probability.
PROBABILITIES = {"own": "baseline_probability", "gold": "gold_probability"}
_LINKS_LISTED = 10


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """What `explain` gives. A notebook shows it as a page."""

    model: str
    anatomy: Anatomy
    trained_mask: str | None
    #: The window that holds the target. A language model's is its prompt, and then the target.
    window: Window
    window_index: int
    window_count: int
    #: That window's maps, not rounded.
    attention: Float[np.ndarray, "layer head row col"]
    #: One row per condition, the baseline first: its `answer` and `score`, whether the answer
    #: `changed`, the target's probability, and its `logit_difference` if it has a rival.
    answers: pd.DataFrame
    #: Whether the page follows the baseline's own answer, or the gold one.
    target: Target = "own"

    def __repr__(self) -> str:
        return f"Explanation({self.window.example.question!r}, answer {self.answer!r})"

    @property
    def answer(self) -> str:
        """The baseline's answer, which is empty for "no answer"."""
        return self.answers.answer.iloc[0]

    @functools.cached_property
    def links(self) -> pd.DataFrame:
        """One row per direction (`zone`), question word and passage word, the strongest first.

        `weight` is the attention in the `layer` and `head` where it is highest, and
        `mean_weight` its mean over all heads. A language model has links from its response too.
        """
        table = link_table(self.window, self.anatomy, self.attention)
        return table.sort_values("weight", ascending=False, kind="stable")

    @functools.cached_property
    def shares(self) -> pd.DataFrame:
        """One row per layer and head: the share of its attention that lies in each zone."""
        return share_table(zone_sides(self.window, self.anatomy), self.attention)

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
        return in_a_frame(self.html, "mrcjax explain")


def _render(explained: Explanation) -> str:
    window = explained.window
    answers = explained.answers.rename(columns={PROBABILITIES[explained.target]: "probability"})
    followed = "original" if explained.target == "own" else "gold answer"
    is_in_grid = in_grid(answers)
    question = window.example.question.strip()
    read = window.offsets[has_role(window.roles, Role.QUESTION)].max()
    links = _strongest(explained.links.sort_index())
    model = str(shown_name(explained.model))
    files = packed_tables(saved_tables(model, answers, followed, links))
    data = {"colours": COLOURS, "links": _link_data(explained), "tables": files}
    # With no attention within a text, the question × passage matrix is the whole map.
    if "head" in explained.anatomy.zones:
        data |= _map_data(explained)
    return template("explain").render(
        explained=explained,
        model=model,
        wording=wording,
        meanings=wording.ZONE_MEANINGS,
        directions=DIRECTIONS,
        roles={name for name, role in ROLES.items() if has_role(window.roles, role).any()},
        prompt=prompt_parts(window),
        only_hides=answers.op.iloc[1:].eq("hide").all(),
        grid_action="Patched" if answers.op[is_in_grid].eq("patch").any() else "Hidden",
        versions=_versions(window),
        question=question,
        is_question_cut=any(map(str.isalnum, question[read:])),
        question_language=guess_language([question]),
        language=guess_language([window.example.passage or question]),
        passage=passage_parts(window),
        conditions=answers[~is_in_grid].to_dict("records"),
        grid=_by_zone_and_layer(answers[is_in_grid]),
        changes=list(_changes(answers[is_in_grid])),
        links=links,
        data=data,
    )


def _versions(window: Window) -> dict[str, tuple[Marked, Marked]]:
    """Gives the texts in which the window and the source of its patches differ."""
    if window.source is None:
        return {}
    own, other = window.example, window.source.example
    texts = {"question": (own.question, other.question), "passage": (own.passage, other.passage)}
    return {noun: marked_difference(*both) for noun, both in texts.items() if both[0] != both[1]}


def in_grid(answers: pd.DataFrame) -> "pd.Series[bool]":
    """Marks the conditions that hide or patch one zone in one layer, if they fill a grid."""
    names = answers.condition.str.removesuffix(" patch")
    single = names == answers.zone + " layer " + answers.layers
    single &= answers.layers.str.isdigit()
    chosen = answers[single]
    return single & (len(chosen) == chosen.zone.nunique() * chosen.layers.nunique())


def _by_zone_and_layer(grid: pd.DataFrame) -> dict[str, dict[int, Any]]:
    cells: dict[str, dict[int, Any]] = {}
    for row in grid.to_dict("records"):
        cells.setdefault(row["zone"], {})[int(row["layers"])] = row
    return cells


def _changes(grid: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """Gives each other answer, and the zones and layers whose hiding gives it."""
    for answer, rows in grid[grid.changed].groupby("answer", sort=False):
        places = (
            f"{zone} in {wording.numbered('layer', map(int, own.layers))}"
            for zone, own in rows.groupby("zone", sort=False)
        )
        yield str(answer), "; ".join(places)


def _strongest(links: pd.DataFrame) -> dict[str, list[Any]]:
    strongest = {}
    for zone, own in links.groupby("zone", sort=False):
        words = own[~own.punctuation & (own.weight > 0)]
        strongest[str(zone)] = words.nlargest(_LINKS_LISTED, "weight").to_dict("records")
    return strongest


def _link_data(explained: Explanation) -> dict[str, Any]:
    window, links = explained.window, explained.links.sort_index()
    answer = answer_tokens(window)
    data: dict[str, Any] = {"heads": explained.anatomy.heads}
    for noun, role in TEXTS.items():
        data[noun] = [
            {
                "text": word.text,
                "token": word.tokens.start,
                "length": len(word.tokens),
                "punctuation": word.is_punctuation,
                "answer": not answer.isdisjoint(word.tokens),
            }
            for word in words_of(window, role)
        ]
    for zone, rows in links.groupby("zone"):
        data[str(zone)] = {
            "axes": matrix_axes(str(zone)),
            "turned": matrix_axes(str(zone)) != DIRECTIONS[str(zone)],
            "strongest": [float(f"{weight:.3g}") for weight in rows.weight],
            "mean": [float(f"{weight:.3g}") for weight in rows.mean_weight],
            "head": (rows.layer * explained.anatomy.heads + rows["head"]).tolist(),
        }
    return data


def _map_data(explained: Explanation) -> dict[str, Any]:
    sides = zone_sides(explained.window, explained.anatomy)
    return {
        "layers": explained.anatomy.layers,
        "heads": explained.anatomy.heads,
        "causal": explained.anatomy.causal,
        "tokens": token_data(explained.window, sides),
        "zones": list(sides),
        "roles": {name: role.value for name, role in ROLES.items()},
        "shares": explained.shares[list(sides)].round(4).to_dict("list"),
        "opening": opening_head(explained),
        **packed_maps(explained.attention),
    }


def opening_head(explained: Explanation) -> int:
    """Numbers the head with the strongest link between two words, in `r2p` if there is that."""
    links = explained.links.assign(is_elsewhere=explained.links.zone != "r2p")
    link = links.sort_values(["is_elsewhere", "punctuation"], kind="stable").iloc[0]
    return int(link["layer"] * explained.anatomy.heads + link["head"])
