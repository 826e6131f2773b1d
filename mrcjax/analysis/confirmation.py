"""A run's largest effects → the few conditions that test them, and which of them held."""

import dataclasses
import logging
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool

from mrcjax.analysis.changes import changes_of
from mrcjax.analysis.groups import RunGroup, group_runs
from mrcjax.analysis.intervals import discoveries
from mrcjax.analysis.paired import compare_sizes
from mrcjax.analysis.results import group_results
from mrcjax.analysis.samples import Sample
from mrcjax.errors import InputError
from mrcjax.store.metrics import Metric
from mrcjax.store.run import Run
from mrcjax.zones.anatomy import Anatomy
from mrcjax.zones.conditions import Condition, Part
from mrcjax.zones.controls import controls_of
from mrcjax.zones.operations import Operation
from mrcjax.zones.zones import Zone

_log = logging.getLogger(__name__)
ALONE, TOGETHER, ALL_BUT, EVERYWHERE = "alone", "together", "all but them", "everywhere"
#: A point of the curve, which has a table of its own and no verdict.
BEST_HEADS = "best heads"
Places = Bool[np.ndarray, "layer head"]


@dataclasses.dataclass(frozen=True)
class Test:
    condition: Condition
    kind: str
    #: The change that the first run found, and for which the condition was chosen.
    found: float = np.nan


def largest_effects(run: Run, metric: Metric, top: int) -> list[Test]:
    """Gives the conditions with the largest changes, either way."""
    (group,) = group_runs(run)
    changes = group_results(group, group.sample())[f"{metric.name}_delta"]
    effects = [
        Test(condition, ALONE, change)
        for condition, change in zip(group.conditions, changes, strict=True)
        if abs(change) > 0 and condition.is_tested
    ]
    if functions := [each.condition.name for each in effects if each.condition.custom]:
        _log.warning("A folder holds no function, so these are left out: %s.", ", ".join(functions))
    effects = [each for each in effects if not each.condition.custom]
    if not effects:
        raise InputError(
            f"{run.folder} has nothing to confirm: no condition changes {metric.name}. "
            "Choose another --metric, or sweep more questions."
        )
    return sorted(effects, key=lambda each: -abs(each.found))[:top]


def joint_tests(effects: Sequence[Test], anatomy: Anatomy) -> Iterator[Test]:
    """Tests each operation's effects at once, and their zones everywhere else and everywhere."""
    parts = dict.fromkeys(part for each in effects for part in each.condition.parts)
    operations = dict.fromkeys(part.operation for part in parts)
    for operation in operations:
        own = [part for part in parts if part.operation == operation]
        places = places_by_zone(own, anatomy.layers, anatomy.heads)
        others = {zone: ~_spared(zone, places) for zone in places}
        tests = {}
        if not any(set(own) <= set(each.condition.parts) for each in effects):
            tests[TOGETHER] = parts_in_places(places, operation)
        if rest := parts_in_places(others, operation):
            whole = tuple(Part(zone, operation=operation) for zone in places)
            tests |= {ALL_BUT: rest, EVERYWHERE: whole}
        suffix = operation_suffix(operation, len(operations))
        for kind, chosen in tests.items():
            condition = Condition(kind + suffix, chosen)
            try:
                condition.check(anatomy)
            except InputError as error:
                _log.warning("The test %r is left out. %s", condition.name, error)
            else:
                yield Test(condition, kind)


def operation_suffix(operation: Operation, operations: int) -> str:
    """Tells a joint test from its namesakes, where there are several operations."""
    name = operation.name or type(operation).__name__.lower()
    return f" ({name})" if operations > 1 else ""


def places_by_zone(parts: Sequence[Part], layers: int, heads: int) -> dict[Zone, Places]:
    places: dict[Zone, Places] = {}
    for part in parts:
        own = part.places(layers, heads)
        places[part.zone] = own | places.get(part.zone, own)
    return places


def _spared(zone: Zone, places: dict[Zone, Places]) -> Places:
    """A zone is also spared where one was chosen that may share cells with it."""
    return np.any([own for other, own in places.items() if zone.overlaps(other)], 0)


def parts_in_places(places: dict[Zone, Places], operation: Operation) -> tuple[Part, ...]:
    return tuple(Part.in_places(zone, own, operation) for zone, own in places.items() if own.any())


def with_controls(tests: Sequence[Test], anatomy: Anatomy) -> list[Condition]:
    """`all but them` and the curve ask which heads matter, so they draw no other tokens."""
    controls = [
        control
        for each in tests
        for control in controls_of(each.condition, anatomy)
        if each.kind in (ALONE, TOGETHER) or control.draws("heads")
    ]
    return [each.condition for each in tests] + controls


def verdicts(tests: Sequence[Test], fresh: Run, metric: Metric) -> pd.DataFrame:
    """Gives one row per test. See `mrcjax.confirm`."""
    (group,) = group_runs(fresh)
    sample = group.sample()
    results = group_results(group, sample).set_index("condition")
    counted = np.isfinite(changes_of(sample, metric).weighted).any(0)
    results["n"], results["clusters"] = counted.sum(-1), sample.count_clusters(counted)
    names = pd.Index([each.condition.name for each in tests], name="condition")
    table = pd.DataFrame({"test": [each.kind for each in tests], "metric": metric.name}, names)
    table["found"], table["n"] = [each.found for each in tests], results.n
    for name in ("delta", "delta_low", "delta_high", "p", "significant"):
        table[name] = results[f"{metric.name}_{name}"]
    has_turned = table.found * table.delta < 0
    table["held"] = table.significant & table.test.isin([ALONE, TOGETHER]) & ~has_turned
    for ending in ("delta", "delta_low", "delta_high", "significant"):
        name = f"{group.readout.headline.name}_{ending}"
        table[name] = results[name]
    table = table.join(_against_controls(table, group, sample, metric))
    return table.assign(clusters=results.clusters).reset_index()


def _against_controls(
    tests: pd.DataFrame, group: RunGroup, sample: Sample, metric: Metric
) -> pd.DataFrame:
    """A condition with two controls must beat both, and the nearer one is shown."""
    types = {"control_delta": float, "beats_control": "boolean"}
    controls = [
        (each.control.of, each.name)
        for each in group.conditions
        if each.control and each.control.of in tests.index
    ]
    if not controls:
        return pd.DataFrame(columns=list(types)).astype(types)
    own = tests.loc[[name for name, _ in controls]]
    pairs = [(group.places[name], group.places[control]) for name, control in controls]
    drawn, excess, p = compare_sizes(sample, metric, pairs)
    # Sparing heads that matter changes less than sparing random ones.
    spares = own.test == ALL_BUT
    lead = np.where(spares, -excess, excess)
    beats = (lead > 0) & discoveries(p) & (own.held | spares)
    table = pd.DataFrame({"control_delta": drawn, "beats_control": beats}).iloc[np.argsort(lead)]
    chosen = {"control_delta": "first", "beats_control": "all"}
    return table.dropna().groupby("condition").agg(chosen).astype(types)
