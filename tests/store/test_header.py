import json

import pytest

import mrcjax
from mrcjax import InputError
from tests.analysis.synthetic import write_synthetic


def changed(folder, place, value):
    record = part = json.loads((folder / "run.json").read_text())
    for key in place[:-1]:
        part = part[key]
    part[place[-1]] = value
    (folder / "run.json").write_text(json.dumps(record))


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (["identity"], []),
        (["identity", "seed"], "one"),
        (["model", "layers"], "2"),
        (["model", "layers"], 1),
        (["data"], None),
        (["labels", "seed"], [1]),
        (["sampling", "budget"], 2),
        (["conditions"], []),
        (["conditions", 1], {"zone": "p2q"}),
        (["conditions", 1, "zone"], 3),
        (["plan"], []),
        (["plan", 0, "cuts"], [0, 10**12]),
        (["plan", 0, "splits", 0], 0),
        (["plan", 0, "conditions"], [0, 999]),
    ],
    ids=str,
)
def test_a_value_that_no_sweep_writes_is_refused_with_a_way_back(tmp_path, place, value):
    write_synthetic(tmp_path, examples=8)
    changed(tmp_path, place, value)
    with pytest.raises(InputError, match=r"run\.json: .* run the sweep's command again"):
        mrcjax.open_run(tmp_path)


def test_an_added_key_is_passed_over_but_a_later_format_is_not(tmp_path):
    header = write_synthetic(tmp_path, examples=8, lab="north").header
    changed(tmp_path, ["model", "later"], 1)
    assert mrcjax.open_run(tmp_path).header == header
    assert header.labels.others == {"lab": "north"}
    changed(tmp_path, ["format"], 99)
    with pytest.raises(InputError, match=r"Upgrade mrcjax\.$"):
        mrcjax.open_run(tmp_path)
