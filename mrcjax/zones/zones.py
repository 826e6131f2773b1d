"""Zones: sets of cells of the attention map, given by the roles of their rows and columns."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any, Literal

from mrcjax.data.named_spans import lies_in_question
from mrcjax.errors import InputError, unknown
from mrcjax.prompts import choices
from mrcjax.prompts.windows import Role

ROLES = {str(role.name).lower(): role for role in Role}
#: Of a token's 32 flags, named spans get those that the roles leave.
MOST_SPANS = 32 - len(ROLES)

SPECIAL = Role.CLS | Role.MID_SEP | Role.END_SEP
#: The roles of an encoder's tokens, and of a language model's.
PAIR_ROLES = SPECIAL | Role.QUESTION | Role.PASSAGE | Role.ANSWER
TEMPLATE_ROLES = ~SPECIAL
EVERY = ~(Role.ANSWER | Role.FIRST)
#: Where in a layer a condition acts: on its attention, or on its feed-forward block's output.
Site = Literal["attention", "mlp"]
_EVERY_ROW = "all→"
#: `question:distractor`, or with an arrow, as a zone's name has it.
_SHORT_FORM = re.compile(r"(.+?)(?:→|->|>|:)(.+)")


@dataclasses.dataclass(frozen=True)
class Zone:
    """A row is the token that attends, a column the token attended to."""

    name: str
    rows: Role
    cols: Role
    diagonal: bool = False
    #: A token with one of these roles is no row, whatever else it is.
    unless: Role = Role(0)  # noqa: RUF009
    #: Named spans, whose tokens are rows or columns too.
    row_spans: tuple[str, ...] = ()
    col_spans: tuple[str, ...] = ()
    #: A feed-forward block treats each row alone, so a zone there is a part of the diagonal.
    site: Site = "attention"

    @property
    def spans(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.row_spans + self.col_spans))

    def flags(self, spans: Sequence[str] = ()) -> tuple[int, int, int]:
        """Of its rows, of the rows left out, and of its columns. `spans` lists those with flags."""
        rows, cols = (
            sum(span_flag(spans.index(name)) for name in names)
            for names in (self.row_spans, self.col_spans)
        )
        # The diagonal is told from every other zone by having no flag for its columns.
        cols = 0 if self.diagonal else cols | self.cols.value
        return rows | self.rows.value, self.unless.value, cols

    def overlaps(self, other: "Zone") -> bool:
        """Whether the two can share a cell, going by their rows and columns."""
        sides = zip(self._widened(), other._widened(), strict=True)
        return self.site == other.site and all(one & two for one, two in sides)

    def with_span(self, name: str) -> "Zone":
        """Takes a role's name for that of a span, as data may have one called `choices`."""
        zone, role = self, ROLES[name]
        if self.name not in ZONES and self.rows & role and not self.has_every_row:
            spans = tuple(sorted((*self.row_spans, name)))
            zone = dataclasses.replace(zone, rows=self.rows & ~role, row_spans=spans)
        if self.name not in ZONES and self.cols & role:
            spans = tuple(sorted((*self.col_spans, name)))
            zone = dataclasses.replace(zone, cols=self.cols & ~role, col_spans=spans)
        return zone

    def to_json(self) -> Any:
        is_named = self.name in ZONES or self.site == "mlp" or self.has_every_row
        return self.name if is_named else self.sides

    @property
    def has_every_row(self) -> bool:
        """Whether it was written as `all:role`, and so names none of its rows."""
        return self.name.startswith(_EVERY_ROW) and self.rows == EVERY

    @property
    def sides(self) -> dict[str, list[str]]:
        """The names of the roles and spans in its rows, and in its columns."""
        return {
            "rows": [] if self.has_every_row else _names(self.rows, self.row_spans),
            "cols": _names(self.cols, self.col_spans),
        }

    def _widened(self) -> list[Role]:
        """The answer, the first token and the spans have other roles as well."""
        sides = []
        for roles, spans in ((self.rows, self.row_spans), (self.cols, self.col_spans)):
            roles |= Role.PASSAGE if roles & Role.ANSWER else Role(0)
            roles |= EVERY if roles & Role.FIRST else Role(0)
            for name in spans:
                roles |= Role.QUESTION if lies_in_question(name) else Role.PASSAGE
                roles |= Role.CHOICES if name in choices.SPANS else Role(0)
            sides.append(roles)
        return sides


def span_flag(index: int) -> int:
    return 1 << (len(ROLES) + index)


def _from_the_rest(name: str, cols: Role) -> Zone:
    return Zone(name, EVERY & ~(cols | Role.RESPONSE), cols, unless=cols | Role.RESPONSE)


ZONES = {
    zone.name: zone
    for zone in (
        Zone("q2", Role.QUESTION, Role.QUESTION),
        _from_the_rest("q2p", Role.PASSAGE),
        _from_the_rest("p2q", Role.QUESTION),
        Zone("p2", Role.PASSAGE, Role.PASSAGE),
        Zone("r2p", Role.RESPONSE, Role.PASSAGE),
        Zone("r2q", Role.RESPONSE, Role.QUESTION),
        Zone("all", EVERY, Role.QUESTION | Role.PASSAGE),
        Zone("cls", EVERY, Role.CLS),
        Zone("mid_sep", EVERY, Role.MID_SEP),
        Zone("end_sep", EVERY, Role.END_SEP),
        Zone("special", EVERY, SPECIAL),
        Zone("sink", EVERY, Role.FIRST, unless=Role.FIRST),
        Zone("diagonal", EVERY, EVERY, diagonal=True),
        Zone("head", EVERY, EVERY),
        Zone("uniform", EVERY, EVERY),
    )
}
FOUR_ZONES = ("q2", "q2p", "p2q", "p2")
PAIR_ZONES = tuple(name for name in ZONES if name not in ("r2p", "r2q", "sink"))
TEMPLATE_ZONES = tuple(name for name, zone in ZONES.items() if zone.cols & TEMPLATE_ROLES)


def parse_zone(spec: Any) -> Zone:
    """A built-in zone's name, `{"rows": [roles], "cols": [roles]}`, or `"role+role:role"`.

    A name that is no role is taken for a span's. `"mlp:role"` is the feed-forward block there,
    and `"all:role"` every row's attention to it.
    """
    if isinstance(spec, str):
        if spec in ZONES:
            return ZONES[spec]
        if not (sides := _SHORT_FORM.fullmatch(spec)):
            raise unknown("zone", spec, ZONES)
        left, right = ([name.strip() for name in side.split("+")] for side in sides.groups())
        if left == ["mlp"]:
            return _mlp_zone(*_parse_side(right))
        if left == ["all"]:
            return _from_every_row(*_parse_side(right))
        spec = {"rows": left, "cols": right}
    if not isinstance(spec, dict) or set(spec) != {"rows", "cols"}:
        raise InputError(f'A zone is a name or {{"rows": [roles], "cols": [roles]}}, not {spec!r}.')
    rows, cols = _parse_side(spec["rows"]), _parse_side(spec["cols"])
    name = "→".join("+".join(_names(*side)) for side in (rows, cols))
    return Zone(name, rows[0], cols[0], row_spans=rows[1], col_spans=cols[1])


def _from_every_row(roles: Role, spans: tuple[str, ...]) -> Zone:
    return Zone(_EVERY_ROW + "+".join(_names(roles, spans)), EVERY, roles, col_spans=spans)


def _mlp_zone(roles: Role, spans: tuple[str, ...]) -> Zone:
    name = "mlp:" + "+".join(_names(roles, spans))
    return Zone(name, roles, Role(0), diagonal=True, row_spans=spans, site="mlp")


def _parse_side(names: Any) -> tuple[Role, tuple[str, ...]]:
    names = [names] if isinstance(names, str) else names
    if not isinstance(names, list | tuple) or not names:
        raise InputError(f"A zone's rows and cols each list one role or more, not {names!r}.")
    for name in names:
        if not (isinstance(name, str) and name):
            raise unknown("role", name, ROLES)
    flags = Role(sum({ROLES[name] for name in names if name in ROLES}))
    return flags, tuple(sorted(set(names) - ROLES.keys()))


def _names(flags: Role, spans: Sequence[str]) -> list[str]:
    return [*(name for name, role in ROLES.items() if role & flags), *spans]
