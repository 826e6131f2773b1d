import pytest

from mrcjax import InputError
from mrcjax.zones.anatomy import Anatomy
from mrcjax.zones.parsing import parse_condition, stored_condition
from mrcjax.zones.sweeps import list_conditions

SMALL = Anatomy(4, 3, spans=("distractor",))


def names(sweep, **choices):
    return [each.name for each in list_conditions(sweep, SMALL, **choices)[1:]]


def test_a_window_takes_neighbouring_layers():
    assert names("layers", zones="p2", window=3) == ["p2 layers 0 1 2", "p2 layers 1 2 3"]
    assert names("layers", zones="p2", window=2, layers="0,2-3") == ["p2 layers 2 3"]


def test_a_cumulative_sweep_grows_from_either_end():
    found = [each.parts[0].layers for each in list_conditions("cumulative", SMALL, zones="p2")[1:]]
    assert found == [(0,), (0, 1), (0, 1, 2), (0, 1, 2, 3), (1, 2, 3), (2, 3), (3,)]


def test_a_named_sweep_runs_under_each_operation_and_factor():
    found = names(
        "zones", zones="question:distractor", op="hide,mean,scale_scores", factor=[0.5, 2]
    )
    endings = "", " mean", " scale_scores 0.5", " scale_scores 2"
    assert found == [f"question→distractor{each}" for each in endings]


@pytest.mark.parametrize(
    ("where", "places"),
    [
        ({"at": [[3, 0], [1, 2]]}, [(1, 2), (3, 0)]),
        ({"layers": "2-3", "heads": [1], "keep": [[2, 1], [0, 0]]}, [(3, 1)]),
        ({"layers": [0, "2-3"], "heads": "2"}, [(0, 2), (2, 2), (3, 2)]),
    ],
)
@pytest.mark.parametrize("what", [{"zone": "p2", "op": "scale_scores", "factor": 2}, {"mask": len}])
def test_heads_are_chosen_and_a_folder_keeps_the_choice(what, where, places):
    condition = parse_condition(what | where, SMALL)
    assert list(zip(*condition.parts[0].places(4, 3).nonzero(), strict=True)) == places
    assert stored_condition(condition.to_json()) == condition


def test_controls_are_added_where_heads_or_a_span_are_named():
    specs = ["p2", {"zone": "p2", "keep": [[0, 0]]}, {"zone": "question:distractor", "heads": [1]}]
    controls = list_conditions(specs, SMALL, controls=True)[4:]
    assert [each.name for each in controls] == [
        "p2 keeping 0.0 (random heads)",
        "question→distractor head 1 (random heads)",
        "question→distractor head 1 (random tokens)",
    ]
    assert [stored_condition(each.to_json()) for each in controls] == controls


@pytest.mark.parametrize(
    ("sweep", "choices", "fault"),
    [
        ([{"zone": "p2", "op": "scale_scores"}], {}, "needs a factor"),
        ([{"zone": "p2", "op": "zero", "factor": 2}], {}, "not for zero"),
        ([{"zone": "p2", "op": "men"}], {}, "Did you mean 'mean'"),
        ([{"zone": "p2", "op": "zero", "top_k": 2}], {}, "no other op"),
        ([{"zone": "p2", "at": [[0, 0]], "layers": [0]}], {}, "in place of layers"),
        ([{"zone": "p2", "at": [0, 0]}], {}, "pairs"),
        ([{"zone": "p2", "keep": [[0, 3]]}], {}, "Head 3 is out of range"),
        ([{"zone": "p2", "layers": "3-1"}], {}, "layers"),
        (["question:distracter"], {}, "Did you mean 'distractor'"),
        (["r2p"], {}, "no zone 'r2p'"),
        ([{"parts": [{"zone": each, "op": "mean"} for each in ("p2", "all")]}], {}, "same cells"),
        (["p2"], {"op": "mean"}, "for a named sweep"),
        ("zones", {"factor": 2}, "not for hide"),
        ("zones", {"window": 2}, "single layers"),
        ("layers", {"window": 5}, "no 5 neighbouring"),
        ("layers", {"controls": True}, "none does"),
    ],
)
def test_what_cannot_be_meant_is_refused(sweep, choices, fault):
    with pytest.raises(InputError, match=fault):
        list_conditions(sweep, SMALL, **choices)
