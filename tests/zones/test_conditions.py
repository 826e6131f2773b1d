import json

import pytest

from mrcjax import InputError, Role
from mrcjax.zones.anatomy import Anatomy
from mrcjax.zones.parsing import parse_condition, stored_condition
from mrcjax.zones.sweeps import list_conditions
from mrcjax.zones.zones import Zone

BASE = Anatomy(12, 12)


@pytest.mark.parametrize(
    ("sweep", "count"),
    [
        ("layers", 60),
        ("heads", 60),
        ("grid", 576),
        ("each_head", 144),
        ("zones", 5),
        ("topk", 6),
        ("kth", 40),
        ("special", 5),
        ("zones,topk,zones", 11),
    ],
)
def test_a_named_sweep_has_its_conditions_after_the_baseline(sweep, count):
    conditions = list_conditions(sweep, BASE)
    assert conditions[0].name == "baseline"
    assert len(conditions) == 1 + count


def test_layers_heads_and_zones_narrow_a_sweep():
    conditions = list_conditions("layers", BASE, layers=[4, 2], heads=[1, 0], zones=["p2"])
    assert [each.name for each in conditions[1:]] == [
        "p2 layer 2 heads 0 1",
        "p2 layer 4 heads 0 1",
    ]


def test_a_sweep_keeps_the_zones_that_a_model_has():
    one_attention = Anatomy(1, 1, ("q2p", "p2q"))
    assert [each.name for each in list_conditions("zones", one_attention)[1:]] == ["q2p", "p2q"]
    with pytest.raises(InputError, match="no zone 'q2', only q2p and p2q"):
        list_conditions(["q2"], one_attention)


@pytest.mark.parametrize(
    "spec",
    [
        {"name": "early", "zone": "p2q", "layers": [0, 1], "heads": [3]},
        {"zone": {"rows": ["answer", "cls"], "cols": ["question"]}, "kth": 2},
        {"parts": [{"zone": "q2", "top_k": 3}, {"zone": "uniform", "layers": [2]}]},
    ],
)
def test_a_condition_survives_json(spec):
    condition = parse_condition(spec)
    assert stored_condition(json.loads(json.dumps(condition.to_json()))) == condition


@pytest.mark.parametrize(
    ("specs", "cause"),
    [
        ([{"zone": "p2Q"}], "Unknown zone 'p2Q'"),
        ([{"zone": "p2", "layer": [1]}], "Did you mean 'layers'"),
        ([{"zone": "p2", "layers": [12]}], "Layer 12 is out of range"),
        ([{"zone": "p2", "heads": [-1]}], "Head -1 is out of range"),
        ([{"zone": "p2", "heads": []}], "one or more"),
        ([{"zone": "p2", "layers": [1.5]}], "whole number"),
        ([{"zone": "p2", "top_k": 0}], "from 1 up"),
        ([{"zone": "p2", "top_k": 1, "kth": 1}], "not both"),
        ([{"zone": "uniform", "kth": 1}], "takes no kth"),
        ([{"zone": {"rows": ["query"], "cols": ["cls"]}}], "Unknown role 'query'"),
        ([{"layers": [1]}], 'names no "zone"'),
        ([{"parts": []}], "list of"),
        ([{"name": "x", "zone": "p2"}, {"name": "x", "zone": "q2"}], "Two different conditions"),
        ([{"name": "baseline", "zone": "p2"}], "Two different conditions"),
        ([3], "looks like"),
    ],
)
def test_a_bad_condition_is_refused_with_the_cause(specs, cause):
    with pytest.raises(InputError, match=cause):
        list_conditions(specs, BASE)


@pytest.mark.parametrize(
    ("rows", "cols"), [("passage", "passage"), ("answer", "answer"), ("cls", "question")]
)
def test_a_users_zone_in_which_the_model_never_attends_is_refused(rows, cols):
    across = Anatomy(1, 1, ("q2p", "p2q"), attends=(Zone("p2q", Role.PASSAGE, Role.QUESTION),))
    with pytest.raises(InputError, match=r"has no zone .* only q2p and p2q"):
        parse_condition({"zone": {"rows": [rows], "cols": [cols]}}, across)
    assert parse_condition({"zone": {"rows": ["answer"], "cols": ["question", cols]}}, across).parts
