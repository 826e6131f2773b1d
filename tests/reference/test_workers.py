"""The workers' own environment: what `launch/worker.sh install` makes, with today's versions."""

import contextlib
import json
import os
import subprocess
import warnings

import pandas as pd
import pytest

from launch import bundle
from tests import tiny
from tests.data.formats import squad
from tests.processes import PATIENCE, host_flags

#: A host that reaches the first barrier a minute late, as after a slow download.
LATE = """
import time
from mrcjax.cli.main import main
from mrcjax.study import runner
check = runner.check_weights
runner.check_weights = lambda *given: (time.sleep(60), check(*given))
main()
"""
#: Sends SIGTERM to its tasks in turn, once there is a run. It ends as the worst of them does.
SRUN = """#!/usr/bin/env bash
shift
"$@" --process-id 0 & first=$!
"$@" --process-id 1 & second=$!
until compgen -G 'stopped/runs/*/*/*/*/run.json' || ! kill -0 $first; do sleep 0.1; done
kill -TERM $first; wait $first; one=$?
kill -TERM $second; wait $second; other=$?
exit $((other == 143 ? one : other))
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("worker")


@pytest.fixture(scope="module")
def environment(home):
    bundle.write_bundle(home / "bundle.tar.gz", bundle.tree_files(), {})
    subprocess.run(["tar", "-xzf", "bundle.tar.gz"], cwd=home, check=True)
    # The workers have packages and an XLA of their own, and must drop the tracebacks themselves.
    ours_only = "PYTHONPATH", "XLA_FLAGS", "JAX_TRACEBACK_IN_LOCATIONS_LIMIT"
    found = {name: value for name, value in os.environ.items() if name not in ours_only}
    # pyenv, where it provides Python 3.12, looks for its versions in the real home.
    found.setdefault("PYENV_ROOT", os.path.expanduser("~/.pyenv"))  # noqa: PTH111
    found |= {"HOME": str(home), "PYENV_VERSION": "3.12", "UV_PYTHON_DOWNLOADS": "never"}

    def install():
        command = ["bash", "mrcjax/tree/launch/worker.sh", "install"]
        return subprocess.run(command, cwd=home, env=found, capture_output=True, text=True)

    done = install()
    if "libtpu was not found" in done.stderr:
        warnings.warn("The registry has no libtpu, so the workers go without it.", stacklevel=1)
        (home / "without.txt").write_text('libtpu; sys_platform == "none"')
        found["UV_OVERRIDE"] = str(home / "without.txt")
        done = install()
    assert done.returncode == 0, done.stderr
    found["TFDS_DATA_DIR"] = str(home / "tensorflow_datasets")
    return found | {"JAX_PLATFORMS": "cpu", "JAX_COMPILATION_CACHE_DIR": str(home / "compiled")}


@pytest.fixture(scope="module")
def study(home):
    manual = home / "tensorflow_datasets/downloads/manual"
    manual.mkdir(parents=True)
    for split in ("train", "trial", "dev"):
        (manual / f"cmrc2018_{split}.json").write_text(json.dumps(squad()))
    model = tiny.write_model(home / "start", deviation=0.2, num_hidden_layers=1)
    data = {"name": "cmrc", "train": "tfds:cmrc2018:train", "eval": "tfds:cmrc2018:validation"}
    listed = {
        "models": [{"name": str(model), "train": True}],
        "datasets": [data],
        "sweeps": "zones",
    }
    content = {"study": listed, "train": {"steps": 2, "batch_size": 2}, "windows": {"length": 64}}
    (home / "small.py").write_text(f"def get_config():\n    return {content!r}")
    return ["study", "--config", "small.py", "--config.study.seeds=0,1", "--out"]


def test_a_study_reads_tfds_on_two_hosts_with_one_home_and_waits_for_the_late_one(
    home, environment, study
):
    programs = ["mrcjax/env/bin/mrcjax"], ["mrcjax/env/bin/python", "-P", "-c", LATE]
    with contextlib.ExitStack() as stack:
        hosts = []
        for at, (program, flags) in enumerate(zip(programs, host_flags(2), strict=True)):
            command, log = [*program, *study, "out", *map(str, flags)], home / f"{at}.log"
            output = {"stdout": stack.enter_context(log.open("w")), "stderr": subprocess.STDOUT}
            hosts.append(subprocess.Popen(command, cwd=home, env=environment, **output))
            stack.callback(hosts[-1].kill)
        statuses = [host.wait(60 + PATIENCE) for host in hosts]
    logs = (home / "0.log").read_text() + (home / "1.log").read_text()
    assert statuses == [0, 0], logs
    assert logs.count("Downloading and preparing") == 1
    results = pd.read_csv(home / "out/results.csv")
    assert (set(results.seeds), set(results.n)) == ({2}, {20})


def test_a_job_is_requeued_though_process_0_ends_first(home, environment, study, tmp_path):
    (tmp_path / "srun").write_text(SRUN)
    (tmp_path / "scontrol").write_text('#!/bin/sh\necho "scontrol $*"')
    for program in tmp_path.iterdir():
        program.chmod(0o755)
    job = ["mrcjax/env/bin/mrcjax", *study, "stopped", *map(str, host_flags(2)[0][:-2])]
    done = subprocess.run(
        ["bash", "mrcjax/tree/launch/slurm_job.sh", "1", *job],
        cwd=home,
        env=environment | {"PATH": f"{tmp_path}:{os.defpath}", "SLURM_JOB_ID": "7"},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == 143, done.stderr
    assert done.stdout.endswith("scontrol requeue 7\n")
