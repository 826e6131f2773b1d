import types

import pytest

from mrcjax.pages.report.layout import lay_out
from mrcjax.zones.anatomy import Anatomy
from mrcjax.zones.sweeps import list_conditions


def laid_out(sweep, depth=6, **options):
    """By each spread's kind and detail, its conditions' names; and the names of all others."""
    anatomy = Anatomy(depth, 4, spans=("distractor",))
    conditions = list_conditions(sweep, anatomy, **options)
    header = types.SimpleNamespace(model=anatomy)
    layout = lay_out(types.SimpleNamespace(header=header, conditions=conditions))
    spreads = {
        (each.kind, each.detail): {at: conditions[row].name for at, row in each.rows.items()}
        for each in layout.spreads
    }
    return spreads, [conditions[row].name for row in layout.others]


def test_each_operation_and_factor_has_a_map_of_its_own():
    spreads, others = laid_out("layers", op="hide,mean,scale_scores", factor=[0.5, 2])
    assert {detail: names["p2q", 1] for (_, detail), names in spreads.items()} == {
        "": "p2q layer 1",
        "replaced by its mean": "p2q layer 1 mean",
        "with its scores scaled by 0.5": "p2q layer 1 scale_scores 0.5",
        "with its scores scaled by 2": "p2q layer 1 scale_scores 2",
    }
    assert others == []


def test_controls_are_in_no_map_and_not_among_the_others():
    options = {"zones": "question:distractor"}
    assert laid_out("grid", controls=True, **options) == laid_out("grid", **options)
    assert list(laid_out("grid", **options)[0]) == [("grid", "question→distractor")]


def test_one_listed_head_is_a_cell_of_a_grid_but_several_or_spared_ones_are_not():
    single = [{"zone": "p2q", "at": [[layer, 1]]} for layer in range(3)]
    several = [{"zone": "p2q", "at": [[0, 1], [1, 2]]}, {"zone": "p2q", "keep": [[0, 1]]}]
    spreads, others = laid_out(single + several)
    assert spreads == {("grid", "p2q"): {(1, at): f"p2q at {at}.1" for at in range(3)}}
    assert others == ["p2q at 0.1 1.2", "p2q keeping 0.1"]


@pytest.mark.parametrize(
    ("sweep", "key", "place", "name"),
    [
        ("layers", ("windows", "3 layers at a time"), ("p2", 2), "p2 layers 2 3 4"),
        ("grid", ("grid", "p2, 3 layers at a time"), (1, 2), "p2 layers 2 3 4 head 1"),
    ],
)
def test_windows_are_mapped_by_their_first_layer(sweep, key, place, name):
    spreads, others = laid_out(sweep, window=3, zones="p2")
    assert list(spreads) == [key] and spreads[key][place] == name and others == []


@pytest.mark.parametrize(("depth", "layers"), [(3, None), (6, None), (8, [2, 3, 4, 5])])
def test_a_cumulative_sweep_makes_two_sets_of_lines_and_no_map_of_their_ends(depth, layers):
    spreads, others = laid_out("cumulative", depth, layers=layers, zones="p2,q2")
    chosen = layers or list(range(depth))
    assert {kind for kind, _ in spreads} - {"whole"} == {"up_to", "onwards"} and others == []
    for kind, ends in (("up_to", chosen[:2]), ("onwards", chosen[-2:])):
        assert len(spreads[kind, ""]) == 2 * len(chosen)
        assert spreads[kind, ""]["p2", ends[kind == "up_to"]] == "p2 layers {} {}".format(*ends)


@pytest.mark.parametrize("sweep", ["zones,layers,cumulative", "cumulative,layers,zones"])
def test_other_sweeps_beside_a_cumulative_one_keep_their_own_places(sweep):
    spreads, others = laid_out(sweep, zones="p2")
    assert spreads["whole", ""] == {("p2", 0): "p2"} and others == []
    assert len(spreads["layers", ""]) == len(spreads["up_to", ""]) == 6


def test_sweeps_that_only_share_points_with_a_cumulative_one_get_no_lines():
    single = [{"zone": "p2", "layers": [at]} for at in range(6)]
    windows = [{"zone": "p2", "layers": [at, at + 1, at + 2]} for at in range(4)]
    spreads, _ = laid_out(["p2", *single, *windows])
    assert [kind for kind, _ in spreads] == ["whole", "layers", "windows"]
