"""Groups of runs on the same questions or their variants, set against each other."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator, Sequence

import pandas as pd

from mrcjax.analysis.contrasts import group_comparison, is_comparable
from mrcjax.analysis.pairing import pair_questions
from mrcjax.errors import InputError
from mrcjax.pages.report.analysed import Analysed, ResultRow

#: Of more groups, each is set against only the first that it can be.
MOST_IN_ALL_PAIRS = 6
_DIFFERENCE = re.compile(r"_difference(_low|_high|)$")


@dataclasses.dataclass(frozen=True, eq=False)
class Difference:
    """Second minus first."""

    first: Analysed
    second: Analysed
    #: By the place of a shared condition in the second, with the difference as its `delta`.
    #: Its `sides` are the two groups' own rows. Random controls are left out.
    rows: dict[int, ResultRow]
    baseline: ResultRow
    #: How many pairs are of a variant and its original.
    variants: int

    @property
    def title(self) -> str:
        return f"{self.second.title} minus {self.first.title}"


def differences(analysed: Sequence[Analysed]) -> Iterator[Difference]:
    swept = [each for each in analysed if each.has_sweep]
    for at, second in enumerate(swept):
        own = set(second.group.conditions[1:])
        for place, first in enumerate(swept[:at]):
            if own.isdisjoint(first.group.conditions) or not is_comparable(
                first.group, second.group
            ):
                continue
            # Most pairs of a study are on other data, which is no fault.
            with contextlib.suppress(InputError):
                yield _difference(first, second, f"minus{place or ''}")
                if len(swept) > MOST_IN_ALL_PAIRS:
                    break


def as_result_rows(differences: pd.DataFrame) -> list[ResultRow]:
    """Calls each difference a `delta`. A metric's own name may end in "difference" too."""
    renamed = differences.rename(columns=lambda name: _DIFFERENCE.sub(r"_delta\1", name))
    return renamed.to_dict("records")


def _difference(first: Analysed, second: Analysed, suffix: str) -> Difference:
    pairing = pair_questions(first.group, second.group)
    table = group_comparison(first.group, second.group, pairing, by_kind=len(second.kinds) > 1)
    places = {row["condition"]: place for place, row in enumerate(second.rows)}
    rows = {}
    for row in as_result_rows(table):
        own = second.rows[place := places[row["condition"]]]
        estimated = first.estimated or own["estimated"]
        named = {"cell": f"{own['cell']}.{suffix}", "parts": own["parts"], "minus": first.title}
        sides = own, first.rows[first.group.places[row["condition"]]]
        rows[place] = row | named | {"estimated": estimated, "sides": sides}
    baseline = rows.pop(0) | {"is_baseline": True}
    tested = {place: row for place, row in rows.items() if pd.isna(row["control_of"])}
    return Difference(first, second, tested, baseline, pairing.variants)
