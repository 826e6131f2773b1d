"""Zones: sets of cells of the attention map, given by the roles of their rows and columns."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import UInt8

from mrcjax.errors import InputError, unknown
from mrcjax.prompts.windows import Role

ROLES = {str(role.name).lower(): role for role in Role}
#: Beside the roles' flags, marks the column that is the row's own token.
ITSELF = 1 << len(ROLES)

SPECIAL = Role.CLS | Role.MID_SEP | Role.END_SEP
EVERY = SPECIAL | Role.QUESTION | Role.PASSAGE


@dataclasses.dataclass(frozen=True)
class Zone:
    """A row is the token that attends, a column the token attended to."""

    name: str
    rows: Role
    cols: Role
    diagonal: bool = False

    @property
    def table(self) -> UInt8[np.ndarray, " role"]:
        """For each role of a row, the flags of its columns. Zones unite by a bitwise or."""
        columns = ITSELF if self.diagonal else self.cols.value
        return np.array([columns if role & self.rows else 0 for role in Role], np.uint8)

    def overlaps(self, other: "Zone") -> bool:
        """Going by rows and columns. The answer lies in the passage."""
        sides = (self.rows, other.rows), (self.cols, other.cols)
        return all((one | Role.PASSAGE if one & Role.ANSWER else one) & two for one, two in sides)

    def to_json(self) -> Any:
        if self.name in ZONES:
            return self.name
        return {"rows": _names(self.rows), "cols": _names(self.cols)}


ZONES = {
    zone.name: zone
    for zone in (
        Zone("q2", Role.QUESTION, Role.QUESTION),
        Zone("q2p", SPECIAL | Role.QUESTION, Role.PASSAGE),
        Zone("p2q", SPECIAL | Role.PASSAGE, Role.QUESTION),
        Zone("p2", Role.PASSAGE, Role.PASSAGE),
        Zone("all", EVERY, Role.QUESTION | Role.PASSAGE),
        Zone("cls", EVERY, Role.CLS),
        Zone("mid_sep", EVERY, Role.MID_SEP),
        Zone("end_sep", EVERY, Role.END_SEP),
        Zone("special", EVERY, SPECIAL),
        Zone("diagonal", EVERY, EVERY, diagonal=True),
        Zone("head", EVERY, EVERY),
        Zone("uniform", EVERY, EVERY),
    )
}
FOUR_ZONES = ("q2", "q2p", "p2q", "p2")


def parse_zone(spec: Any) -> Zone:
    """A built-in zone's name, or `{"rows": [roles], "cols": [roles]}`."""
    if isinstance(spec, str):
        if spec not in ZONES:
            raise unknown("zone", spec, ZONES)
        return ZONES[spec]
    if not isinstance(spec, dict) or set(spec) != {"rows", "cols"}:
        raise InputError(f'A zone is a name or {{"rows": [roles], "cols": [roles]}}, not {spec!r}.')
    rows, cols = _flags(spec["rows"]), _flags(spec["cols"])
    return Zone(f"{'+'.join(_names(rows))}→{'+'.join(_names(cols))}", rows, cols)


def _flags(names: Any) -> Role:
    names = [names] if isinstance(names, str) else names
    if not isinstance(names, list | tuple) or not names:
        raise InputError(f"A zone's rows and cols each list one role or more, not {names!r}.")
    flags = Role(0)
    for name in names:
        if not isinstance(name, str) or name not in ROLES:
            raise unknown("role", name, ROLES)
        flags |= ROLES[name]
    return flags


def _names(flags: Role) -> list[str]:
    return [name for name, role in ROLES.items() if role & flags]
