"""The mrcjax command that follows `--`, and what can be checked before any hardware is held."""

import argparse
import re
import shutil
import sys
from dataclasses import dataclass
from typing import NoReturn

from launch.console import say
from mrcjax.config.fields import VERBS

USER_FAULT = 2
VERBS_WITH_A_RUN_FOLDER = ("sweep", "attribute", "confirm", "train", "study", "prune")


def refuse(message: str) -> NoReturn:
    say(message)
    raise SystemExit(USER_FAULT)


def require_program(name: str) -> None:
    if shutil.which(name) is None:
        refuse(f"{name} is not on the PATH. Install it, or see the commands with --dry-run.")


def is_tpu7x(accelerator: str) -> bool:
    return accelerator.lower().startswith(("tpu7", "v7"))


@dataclass(frozen=True)
class Job:
    """A verb of mrcjax and its arguments."""

    arguments: tuple[str, ...]

    def values(self, flag: str) -> list[str]:
        """Every value given as `FLAG VALUE` or `FLAG=VALUE`."""
        found = []
        for word, following in zip(self.arguments, (*self.arguments[1:], ""), strict=True):
            name, equals, value = word.partition("=")
            if name == flag:
                found.append(value if equals else following)
        return found

    @property
    def outs(self) -> list[str]:
        return self.values("--out") + self.values("--config.out")

    def shared_cache(self) -> dict[str, str]:
        """Keeps compiled programs in the bucket, for the hosts of every later slice or pod."""
        if not self.outs:
            return {}
        bucket = self.outs[-1].split("/")[2]
        return {"JAX_COMPILATION_CACHE_DIR": f"gs://{bucket}/mrcjax-compiled"}

    def require_bucket(self) -> None:
        """Refuses a job whose results would be deleted with the machines that made them."""
        advice = "The hosts' disks are deleted with them, so give --out gs://BUCKET/FOLDER."
        for out in self.outs:
            if not re.match(r"gs://[^/]", out):
                refuse(f"--out {out} is not in a bucket. {advice}")
        if self.outs or self.arguments[0] not in VERBS_WITH_A_RUN_FOLDER:
            return
        if not self.values("--config"):
            refuse(f"The command has no --out. {advice}")
        say("There is no --out. Unless the config names a gs:// folder, the results are lost.")


def new_parser(module: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"python -m launch.{module}",
        usage="%(prog)s [options] -- VERB [arguments of mrcjax]",
        description=description,
        allow_abbrev=False,
    )
    parser.add_argument("--dry-run", action="store_true", help="print the commands; run none")
    parser.add_argument(
        "--no-input-check", action="store_true", help="do not look at the job's files and models"
    )
    return parser


def parse_command_line(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, Job]:
    """Splits at the first `--` by hand, since argparse would drop a later one."""
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    options = parser.parse_args(words[:split])
    arguments = words[split + 1 :]
    if arguments[:1] == ["mrcjax"]:
        del arguments[0]
    if not arguments or arguments[0] not in VERBS:
        refuse(f"After --, give a verb of mrcjax ({', '.join(VERBS)}) and its arguments.")
    return options, Job(tuple(arguments))
