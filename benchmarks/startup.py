"""Seconds until `mrcjax sweep` shows work done, and the programs that it has compiled by then.

python -m benchmarks.startup --data DEV

The model should be downloaded already. Much of the time is imports, which take over twice as long
where Python finds no bytecode and may write none.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

from huggingface_hub.constants import HF_HOME

from benchmarks.measuring import machine


def first_progress(arguments: list[str], cache: str) -> tuple[float, int]:
    # Compiled programs go to the given cache, and models stay where they are.
    settings = {"XDG_CACHE_HOME": cache, "HF_HOME": HF_HOME, "JAX_LOG_COMPILES": "1"}
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "mrcjax", "sweep", *arguments, "--out", out]
        start, programs = time.perf_counter(), 0
        with subprocess.Popen(
            command, env=os.environ | settings, stderr=subprocess.PIPE, text=True
        ) as sweep:
            for line in sweep.stderr or ():
                programs += "Finished XLA compilation" in line
                if line.startswith("Decoding"):
                    sweep.kill()
                    return time.perf_counter() - start, programs
    raise SystemExit(f"This showed no progress: {' '.join(command)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the sweep.")
    arguments = parser.parse_known_args()[1]
    print(f"On {machine()}")
    with tempfile.TemporaryDirectory() as cache:
        for title in ("first run", "second run"):
            print("{}: {:.1f} s, {} programs".format(title, *first_progress(arguments, cache)))


if __name__ == "__main__":
    main()
