"""An attribution for the terminal, and the command that goes on from it to the heads."""

import dataclasses
import shlex
from collections.abc import Iterator

from mrcjax.config.fields import Config
from mrcjax.data.writing import written_name
from mrcjax.errors import printable
from mrcjax.pages.attribution.attribution import Attribution
from mrcjax.pages.attribution.tables import findings, tables_of
from mrcjax.pages.tables import Table

#: From so many questions on, the suggested sweep takes half, so that `confirm` has unseen ones.
_FEWEST_TO_HALVE = 4


def summarize_attribution(
    done: Attribution, config: Config, is_causal: bool
) -> Iterator[str | Table]:
    assert done.folder
    if len(done.measured.found) == 1:
        yield printable(f"Answer: {done.measured.found[0].answer}")
        yield printable(f"Evidence: {done.evidence[0] or 'none'}")
    else:
        for table in tables_of(done.measured):
            lines = [dataclasses.replace(e, label=f"{e.label}, {e.section}") for e in table.lines]
            shown = [e for e in lines if table.kind == "evidence" or e.section == "all answers"]
            yield from [dataclasses.replace(table, lines=shown)] if shown else ()
    yield from findings(done.measured)
    if any(done.evidence):
        yield "\nTo find the heads that read the evidence:"
        yield f"  {printable(shlex.join(_next_command(done, config, is_causal)))}"
    yield f"\nReport: {done.folder / 'report.html'}"


def _next_command(done: Attribution, config: Config, is_causal: bool) -> list[str]:
    """It follows the same answers, under the same prompt."""
    assert done.folder
    zone = "response:evidence" if is_causal else "all:evidence"
    words = [
        "mrcjax",
        "sweep",
        "--model",
        done.model,
        "--data",
        str(done.folder / "evidence.jsonl"),
    ]
    words += ["--sweep", "grid", "--zones", zone, "--controls"]
    examples, reply = done.measured.examples, config.attribute.reply
    if len(examples) >= _FEWEST_TO_HALVE:
        words += ["--limit", str(len(examples) // 2)]
    if reply and any(reply in each.fields for each in examples):
        words += ["--columns", f"answer={written_name(reply)}"]
    elif done.target == "own" and examples[0].is_labelled:
        words += ["--target", "own"]
    for name in ("prompt", "system", "language"):
        if isinstance(value := getattr(config, name), str):
            words += [f"--{name}", value]
    if done.target == "own" and is_causal:
        words.append(f"--config.decoding.max_answer_length={done.longest_answer}")
    return words
