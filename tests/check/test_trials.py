import dataclasses
import json

import jax
import pytest

from mrcjax.check import trials
from mrcjax.engine.fast.engine import FastEngine

TINY = trials._Load((2, 16, 2), "float32", swept=1, trained=2, product=64)


@pytest.fixture(autouse=True)
def small_loads(monkeypatch):
    monkeypatch.setattr(trials, "_CPU", TINY)
    monkeypatch.setattr(trials, "_ACCELERATOR", dataclasses.replace(TINY, precision="bfloat16"))


@pytest.mark.slow
def test_check_passes_and_ends_with_its_figures_as_json(cli):
    ended = cli("check")
    found = json.loads(ended.out.splitlines()[-1])
    assert (ended.status, found["ok"], len(found["tests"])) == (0, True, 3)
    assert list(found["speeds"]) == ["matrix product", "grid", "training step"]
    assert found["devices"]["count"] == jax.device_count()


@pytest.mark.slow
def test_an_engine_that_hides_nothing_fails_the_check(cli, monkeypatch):
    monkeypatch.setattr(FastEngine, "hidings_in", lambda *_: [])
    ended = cli("check")
    tests = json.loads(ended.out.splitlines()[-1])["tests"]
    assert [each["ok"] for each in tests.values()] == [False, False, True]
    assert ended.status == 1 and "FAILED" in ended.out and "Do not trust" in ended.err
