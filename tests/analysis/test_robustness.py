import numpy as np
import pytest

from mrcjax.analysis import operations, results
from mrcjax.errors import InputError
from tests.analysis.synthetic import write_synthetic


def test_a_finding_holds_under_all_operations_only_with_one_sign(tmp_path):
    zones = "q2", "q2p", "p2q", "p2"
    signs = [0, -1, -1, -1, 0, -1, 0, 1, 0]
    em = (np.arange(120) % 2 + np.array(signs)[:, None]).clip(0, 1)
    run = write_synthetic(tmp_path, "zones", em=em, options={"zones": zones, "op": "hide,mean"})
    table = operations(run, "em").set_index("place")
    assert table["holds"].to_dict() == {"q2": "all", "q2p": "some", "p2q": "some", "p2": "none"}
    np.testing.assert_allclose(table["mean_delta"], results(run)["em_delta"][5:])


def test_factors_are_told_apart_and_ranks_and_controls_left_out(tmp_path):
    place = {"zone": "p2", "heads": [0]}
    sweep = [place | {"top_k": 3}, *(place | {"op": "scale_scores", "factor": e} for e in (0.5, 2))]
    table = operations(write_synthetic(tmp_path, sweep, options={"controls": True}))
    assert table[["place", "operations"]].to_numpy().tolist() == [["p2 head 0", 2]]
    assert list(table.filter(like="delta")) == ["scale_scores_0.5_delta", "scale_scores_2_delta"]


def test_runs_with_one_operation_are_told_how_to_get_more(tmp_path):
    with pytest.raises(InputError, match="--op"):
        operations(write_synthetic(tmp_path, "zones,topk", 8))
