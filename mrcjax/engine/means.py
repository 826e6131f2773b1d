"""The means that the operation `mean` puts in: of a zone's output, for each base role."""

from collections.abc import Hashable, Mapping, Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from mrcjax.engine.base import Engine, Tick
from mrcjax.engine.condition_tables import ConditionTables, Means
from mrcjax.engine.recording import Recorder
from mrcjax.engine.watching import Watcher, watched
from mrcjax.models.network import Network
from mrcjax.prompts.windows import BASE_ROLES, Window
from mrcjax.zones.conditions import Condition, Part
from mrcjax.zones.effects import base_roles
from mrcjax.zones.masks import acting_parts

#: By the keys of `Means`, the sum of the rows' outputs, and then their number.
Totals = dict[Hashable, Float[np.ndarray, "layer head role head_dim+1"]]


def mean_conditions(tables: ConditionTables) -> dict[Hashable, Condition]:
    """Gives each key of `Means` a condition with that mean's cells in all layers and heads."""
    found: dict[Hashable, Condition] = {}
    for condition in tables.conditions:
        if condition.function and condition.parts[0].operation.op == "mean":
            found[condition.name] = condition
        for part in acting_parts(condition):
            if key := tables.mean_key(part):
                found[key] = Condition("", (Part(part.zone),))
    return found


def totals_of(
    conditions: Mapping[Hashable, Condition],
    engine: Engine,
    network: Network,
    windows: Sequence[Window],
    tick: Tick,
) -> Totals:
    """Sums what the cells of each of `mean_conditions` put out in the windows' baselines."""
    at_mlp = {key: each for key, each in conditions.items() if each.parts[0].site == "mlp"}
    totals = _mlp_totals(at_mlp, engine, network, windows, tick) if at_mlp else {}
    if keys := [key for key in conditions if key not in at_mlp]:
        patterns = watched([conditions[key] for key in keys], engine)
        watcher = Watcher(patterns, engine, network, windows, values=True)
        engine.show(network, windows, tick, watcher)
        found, pattern = (
            watcher.totals(),
            dict(zip(patterns.condition, patterns.pattern, strict=True)),
        )
        totals |= {key: found[:, pattern[index]] for index, key in enumerate(keys)}
    return totals


def means_of(totals: Sequence[Totals]) -> Means:
    """A role that had no row in a zone gets zeros."""
    means = {}
    for key in totals[0]:
        total = np.sum([each[key] for each in totals], 0)
        mean = (total[..., :-1] / total[..., -1:].clip(1)).astype(np.float32)
        means[key] = mean.reshape(*mean.shape[:2], -1)
    return means


def no_means(
    network: Network, condition: Condition
) -> Float[np.ndarray, "layer head role*head_dim"]:
    """Gives zeros in the shape of the means for one of `mean_conditions`."""
    shape = network.shape
    is_mlp = condition.parts[0].site == "mlp"
    heads, width = (1, shape.width) if is_mlp else (shape.heads, shape.head_dim)
    return np.zeros((shape.layers, heads, len(BASE_ROLES) * width), np.float32)


def _mlp_totals(
    conditions: Mapping[Hashable, Condition],
    engine: Engine,
    network: Network,
    windows: Sequence[Window],
    tick: Tick,
) -> Totals:
    recorder = Recorder(engine, network, np.zeros((0, 3), np.uint32), mlp=True)
    shape = network.shape.layers, 1, len(BASE_ROLES), network.shape.width + 1
    totals = {key: np.zeros(shape) for key in conditions}
    for group in recorder.groups(np.array(list(map(len, windows)))):
        recorder.begin(own := [engine.tables.marked(windows[at]) for at in group])
        engine.show(network, own, tick, recorder)
        roles = np.concatenate([each.roles[: each.prompt_length] for each in own])
        outputs = np.asarray(recorder.patches.mlp)[:, 1 : 1 + len(roles)]
        counted = np.pad(outputs, [(0, 0), (0, 0), (0, 1)], constant_values=1)
        for key, condition in conditions.items():
            rows, _, _ = condition.parts[0].zone.flags(engine.anatomy.spans)
            weights = np.asarray(base_roles(jnp.asarray(roles))) * (roles & rows != 0)[:, None]
            totals[key][:, 0] += weights.T @ counted
    return totals
