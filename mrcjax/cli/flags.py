"""The verbs and their flags. Each flag is another name for one config field."""

import argparse
import dataclasses
from collections.abc import Sequence
from typing import Any, NoReturn

import mrcjax
from mrcjax.errors import InputError, unknown


@dataclasses.dataclass(frozen=True)
class Flag:
    field: str
    #: What stands for the value in the help. A switch has none, and sets its field to `sets`.
    value: str | None
    help: str
    sets: bool = True


FLAGS = {
    "--model": Flag("model", "MODEL", "a Hugging Face name or folder, or a folder that we saved"),
    "--data": Flag("data", "DATA", "a file, a folder, tfds:NAME:SPLIT, or sample"),
    "--columns": Flag("columns", "MAP", "other headings: question=Frage,passage=Kontext"),
    "--language": Flag("language", "CODE", "picks the metric; by default guessed from the script"),
    "--limit": Flag("limit", "N", "a random sample of N examples; a larger N contains the smaller"),
    "--seed": Flag("seed", "N", "for training, and for drawing samples"),
    "--precision": Flag("precision", "TYPE", "float32 or bfloat16; the default suits the device"),
    "--no-trained-mask": Flag("trained_mask", None, "lift the model's training mask", sets=False),
    "--out": Flag("out", "PATH", "where the result goes, local or gs://"),
    "--sweep": Flag(
        "sweep.name", "NAMES", "layers (default), heads, grid, each_head, zones, topk, kth, special"
    ),
    "--layers": Flag("sweep.layers", "LIST", "only these layers, from 0: 0,1,4-7"),
    "--heads": Flag("sweep.heads", "LIST", "only these heads, from 0"),
    "--zones": Flag("sweep.zones", "LIST", "these zones in place of the sweep's own: p2q,p2"),
    "--conditions": Flag("sweep.conditions", "FILE", "a JSON list, in place of a named sweep"),
    "--engine": Flag(
        "effort.engine", "NAME", "fast (default) or dense; both give the same answers"
    ),
    "--budget": Flag("sweep.budget", "FRACTION", "estimate, for about this share of the cost"),
    "--steps": Flag("train.steps", "N", "by default, three epochs"),
    "--batch-size": Flag("train.batch_size", "N", "windows in a step, over all devices"),
    "--learning-rate": Flag("train.learning_rate", "X", "at its peak"),
    "--mask": Flag("train.mask", "ZONE", "hidden in training, and whenever the result is loaded"),
    "--eval-data": Flag("eval_data", "DATA", "report EM and F1 on this as training goes"),
    "--vectors": Flag("bidaf.vectors", "FILE", "GloVe or word2vec text, for --model bidaf"),
    "--predictions": Flag("predictions", "FILE", "JSON of id → answer, in place of --model"),
    "--dry-run": Flag("study.dry_run", None, "list the jobs with their cost, and run none"),
    "--shard": Flag("study.shard", "I/N", "do the I-th of N shares, from 0"),
    "--only": Flag("study.only", "FILTER", "only matching jobs: mask=p2q,seed=0"),
    "--figures": Flag("report.figures", "FOLDER", "also save PDF, PNG, CSV and LaTeX files"),
    "--paper": Flag("report.paper", None, "lay those out and number them as the paper does"),
    "--question": Flag("explain.question", "TEXT", "the question"),
    "--passage": Flag("explain.passage", "TEXT", "the passage"),
    "--max-drop": Flag("prune.max_drop", "F1_POINTS", "how much F1 may be lost (default 1)"),
    "--tpu": Flag("tpu", "TYPE", "a slice, such as v5e-16"),
    "--distributed": Flag("hosts.distributed", None, "find the other hosts of a TPU slice"),
    "--coordinator": Flag("hosts.coordinator", "HOST:PORT", "where process 0 listens"),
    "--num-processes": Flag("hosts.num_processes", "N", "how many processes the job has"),
    "--process-id": Flag("hosts.process_id", "I", "which of them this is, from 0"),
}

_MODEL = "--model --precision --no-trained-mask"
_DATA = "--data --columns --language --limit --seed"
_SWEEP = "--sweep --layers --heads --zones --conditions --engine --budget"
_RECIPE = "--steps --batch-size --learning-rate"
_HOSTS = "--distributed --coordinator --num-processes --process-id"

#: What each verb does, and its flags.
VERBS = {
    "sweep": ("decode under every condition", f"{_MODEL} {_DATA} {_SWEEP} --out {_HOSTS}"),
    "train": (
        "fine-tune a model, or train bidaf, and save it to OUT/model",
        f"--model --precision {_DATA} {_RECIPE} --mask --eval-data --vectors --out {_HOSTS}",
    ),
    "evaluate": ("print EM and F1 as JSON", f"{_MODEL} --predictions {_DATA} {_HOSTS}"),
    "study": (
        "train, sweep and report on all that a config lists",
        f"--dry-run --shard --only --limit --seed --precision --columns --engine --budget "
        f"{_RECIPE} --vectors --paper --out {_HOSTS}",
    ),
    "report": ("make one HTML page from run folders", "--out --figures --paper"),
    "explain": ("make one HTML page on one question", f"{_MODEL} --question --passage --out"),
    "prune": (
        "switch idle heads off, and save the result to OUT/model",
        f"{_MODEL} {_DATA} --max-drop --out",
    ),
    "plan": (
        "say what a job needs on a TPU slice, without having one",
        f"--tpu --model --precision {_DATA} {_SWEEP} {_RECIPE} --mask --only",
    ),
}


@dataclasses.dataclass(frozen=True)
class Command:
    verb: str
    config_file: str | None
    #: Values by config field, as typed.
    overrides: dict[str, Any]
    folders: Sequence[str]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[:1].upper()}{message[1:]}. See `{self.prog} --help`.")


def _build_parser() -> _Parser:
    parser = _Parser(
        prog="mrcjax", description="Find out which attention a reading-comprehension model needs."
    )
    parser.add_argument("--version", action="version", version=f"mrcjax {mrcjax.__version__}")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="VERB")
    for name, (purpose, flags) in VERBS.items():
        verb = verbs.add_parser(
            name,
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}.",
            epilog="--config.FIELD=VALUE sets any config field, with or without a file.",
            usage=f"%(prog)s {'FOLDER [FOLDER ...] ' * (name == 'report')}[options]",
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )
        if name == "report":
            verb.add_argument("folders", nargs="+", metavar="FOLDER", help="a run's or a study's")
        for option in flags.split():
            flag = FLAGS[option]
            kind: dict[str, Any] = {"action": "store_const", "const": flag.sets}
            kind = {"metavar": flag.value} if flag.value else kind
            verb.add_argument(option, dest=flag.field, help=flag.help, **kind)
        verb.add_argument("--config", metavar="FILE[:VARIANT]", help="an ml-collections config")
    return parser


def parse_command(words: Sequence[str]) -> Command:
    parser = _build_parser()
    if words and not words[0].startswith("-") and words[0] not in VERBS:
        raise unknown("verb", words[0], VERBS)
    fields, others = _take_fields(words or ["--help"])
    found, left = parser.parse_known_args(others)
    values = vars(found)
    verb = values.pop("verb")
    if left and left[0].startswith("-"):
        known = [*VERBS[verb][1].split(), "--config", "--help"]
        raise unknown(f"flag of `mrcjax {verb}`:", left[0].split("=")[0], known)
    if left:
        raise InputError(f"Unexpected {left[0]!r}. Write lists with commas, and quote any spaces.")
    config_file, folders = values.pop("config", None), values.pop("folders", ())
    return Command(verb, config_file, values | fields, folders)


def _take_fields(words: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    """Takes out `--config.a.b=value` and `--config.a.b value`. Without a value, it is true."""
    fields: dict[str, Any] = {}
    others, waiting = [], list(words)
    while waiting:
        word = waiting.pop(0)
        if not word.startswith("--config."):
            others.append(word)
            continue
        name, equals, value = word.removeprefix("--config.").partition("=")
        has_next = waiting and not waiting[0].startswith("--")
        fields[name] = value if equals else waiting.pop(0) if has_next else True
    return fields, others
