"""Runs code against version 0.1 or against this checkout, each time in a process of its own."""

import functools
import os
import pathlib
import subprocess
import sys
import tempfile

COMMIT = "01dccf0"
CHECKOUT = pathlib.Path(__file__).parents[1]
_SCRATCH = tempfile.TemporaryDirectory()


@functools.cache
def release() -> pathlib.Path:
    archive = subprocess.check_output(["git", "archive", COMMIT, "mrcjax"], cwd=CHECKOUT)
    subprocess.run(["tar", "-x"], input=archive, cwd=_SCRATCH.name, check=True)
    return pathlib.Path(_SCRATCH.name)


def run_in(tree: pathlib.Path, code: str, *arguments: object) -> str:
    """What the code prints."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.check_output(
        command, cwd=tree, env=os.environ | {"PYTHONPATH": ""}, text=True
    )
