"""Packs the working tree, uncommitted edits included, for the workers."""

import contextlib
import io
import os
import re
import shlex
import subprocess
import tarfile
from pathlib import Path

from launch.job import refuse

ROOT = Path(__file__).resolve().parent.parent
PROJECT_PARTS = ("pyproject.toml", "README*", "LICENSE*", "mrcjax/**/*", "configs/**/*", "launch/*")


def tree_files() -> list[Path]:
    """What git does not ignore or, outside a checkout, the project's own folders."""
    paths = _listed_by_git() or [path for part in PROJECT_PARTS for path in ROOT.glob(part)]
    return sorted(
        {p.relative_to(ROOT) for p in paths if p.is_file() and "__pycache__" not in p.parts}
    )


def _listed_by_git() -> list[Path]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    with contextlib.suppress(FileNotFoundError):
        listing = subprocess.run(command, cwd=ROOT, capture_output=True).stdout
        return [ROOT / os.fsdecode(name) for name in listing.split(b"\0") if name]
    return []


def read_variables(settings: list[str]) -> dict[str, str]:
    """From `NAME=VALUE`, or `NAME` with its value here."""
    variables = {}
    for setting in settings:
        name, equals, value = setting.partition("=")
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            refuse(f"--env: {name!r} is not a variable's name.")
        if name == "TPU_SKIP_MDS_QUERY":
            refuse(f"--env: with {name}, a real TPU cannot find out its topology. Leave it out.")
        if not equals and name not in os.environ:
            refuse(f"--env: {name} is not set here. Set it, or give {name}=VALUE.")
        variables[name] = value if equals else os.environ[name]
    return variables


def write_bundle(target: Path, files: list[Path], variables: dict[str, str]) -> None:
    """The environment travels as a file, which keeps tokens out of command lines and logs."""
    target.touch(mode=0o600)
    with tarfile.open(target, "w:gz", dereference=True) as archive:
        for file in files:
            archive.add(ROOT / file, f"mrcjax/tree/{file.as_posix()}")
        lines = (f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
        content = os.fsencode("".join(lines))
        entry = tarfile.TarInfo("mrcjax/environment")
        entry.size, entry.mode = len(content), 0o600
        archive.addfile(entry, io.BytesIO(content))
