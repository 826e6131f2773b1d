"""A run's largest effects → the few conditions that test them, and which of them held."""

import dataclasses
import logging
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from mrcjax.analysis.groups import group_runs
from mrcjax.analysis.paired import group_controls
from mrcjax.analysis.results import group_results
from mrcjax.errors import InputError
from mrcjax.store.run import Run
from mrcjax.zones.anatomy import Anatomy
from mrcjax.zones.conditions import Condition, Part
from mrcjax.zones.controls import controls_of
from mrcjax.zones.operations import Operation
from mrcjax.zones.zones import Zone

_log = logging.getLogger(__name__)
ALONE, TOGETHER, ALL_BUT = "alone", "together", "all but them"


@dataclasses.dataclass(frozen=True)
class Test:
    condition: Condition
    kind: str
    #: The change that the first run found, and for which the condition was chosen.
    found: float = np.nan


def largest_effects(run: Run, metric: str, top: int) -> list[Test]:
    """By the size of their change, either way."""
    (group,) = group_runs(run)
    changes = group_results(group, group.sample())[f"{metric}_delta"]
    effects = [
        Test(condition, ALONE, change)
        for condition, change in zip(group.conditions, changes, strict=True)
        if abs(change) > 0 and not condition.control
    ]
    if functions := [each.condition.name for each in effects if each.condition.custom]:
        _log.warning("A folder holds no function, so these are left out: %s.", ", ".join(functions))
    effects = [each for each in effects if not each.condition.custom]
    if not effects:
        raise InputError(
            f"{run.folder} has nothing to confirm: no condition changes {metric}. "
            "Choose another --metric, or sweep more questions."
        )
    return sorted(effects, key=lambda each: -abs(each.found))[:top]


def joint_tests(effects: Sequence[Test], anatomy: Anatomy) -> Iterator[Test]:
    """For each operation: its effects at once, and their zones everywhere else."""
    parts = dict.fromkeys(part for each in effects for part in each.condition.parts)
    operations = dict.fromkeys(part.operation for part in parts)
    for operation in operations:
        own = [part for part in parts if part.operation == operation]
        places = _places_by_zone(own, anatomy)
        suffix = f" ({operation.name or operation.op})" * (len(operations) > 1)
        others = {zone: ~chosen for zone, chosen in places.items()}
        for kind, chosen in ((TOGETHER, places), (ALL_BUT, others)):
            condition = Condition(kind + suffix, tuple(_parts(chosen, operation)))
            if not condition.parts or (kind == TOGETHER and len(own) == 1):
                continue
            try:
                condition.check(anatomy)
            except InputError as error:
                _log.warning("The test %r is left out. %s", condition.name, error)
            else:
                yield Test(condition, kind)


def _places_by_zone(parts: Sequence[Part], anatomy: Anatomy) -> dict[Zone, np.ndarray]:
    places: dict[Zone, np.ndarray] = {}
    for part in parts:
        own = part.places(anatomy.layers, anatomy.heads)
        places[part.zone] = own | places.get(part.zone, own)
    return places


def _parts(places: dict[Zone, np.ndarray], operation: Operation) -> Iterator[Part]:
    return (Part.in_places(zone, own, operation) for zone, own in places.items() if own.any())


def with_controls(tests: Sequence[Test], anatomy: Anatomy) -> list[Condition]:
    conditions = [each.condition for each in tests]
    return conditions + [control for each in conditions for control in controls_of(each, anatomy)]


def verdicts(tests: Sequence[Test], fresh: Run, metric: str) -> pd.DataFrame:
    """One row per test. See `mrcjax.confirm`."""
    (group,) = group_runs(fresh)
    sample = group.sample()
    names = pd.Index([each.condition.name for each in tests], name="condition")
    results = group_results(group, sample).set_index("condition").loc[names]
    table = pd.DataFrame({"test": [each.kind for each in tests], "metric": metric}, names)
    table["found"], table["n"] = [each.found for each in tests], results.n
    for name in ("delta", "delta_low", "delta_high", "p"):
        table[name] = results[f"{metric}_{name}"]
    table["held"] = results[f"{metric}_significant"] & ~(table.found * table.delta < 0)
    for name in ("f1_delta", "f1_delta_low", "f1_delta_high", "f1_significant"):
        table[name] = results[name]
    controls = group_controls(group, sample)
    return table.join(_against_controls(table, controls, metric)).reset_index()


def _against_controls(tests: pd.DataFrame, controls: pd.DataFrame, metric: str) -> pd.DataFrame:
    """A condition with two controls must beat both, and the nearer one is shown."""
    types = {"control_delta": float, "beats_control": "boolean"}
    if controls.empty:
        return pd.DataFrame(columns=list(types)).astype(types)
    controls = controls.set_index("condition")
    own, drawn = controls[f"{metric}_delta"], controls[f"{metric}_control_delta"]
    # Sparing heads that matter changes less than sparing random ones.
    spares = (tests.test[controls.index] == ALL_BUT).to_numpy()
    lead = np.where(spares, drawn.abs() - own.abs(), np.sign(own) * (own - drawn))
    beats = (lead > 0) & controls[f"{metric}_significant"]
    table = pd.DataFrame({"control_delta": drawn, "beats_control": beats}).iloc[np.argsort(lead)]
    chosen = {"control_delta": "first", "beats_control": "all"}
    return table.groupby("condition").agg(chosen).astype(types)
