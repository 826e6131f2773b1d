"""A run's results for the terminal: some of its report's tables, findings and notices."""

import dataclasses
import math
import os
import shlex
from collections.abc import Iterator

from mrcjax.analysis.abstention import abstention_notes
from mrcjax.analysis.groups import group_runs
from mrcjax.analysis.results import baseline_interval
from mrcjax.cli.heat_tables import heat_tables
from mrcjax.errors import printable
from mrcjax.files.paths import PathLike
from mrcjax.pages.report.against_controls import controls_table
from mrcjax.pages.report.analysed import Analysed, analyse
from mrcjax.pages.report.findings import whole_zone_findings
from mrcjax.pages.report.no_answer import no_answer_table
from mrcjax.pages.report.notices import notices
from mrcjax.pages.report.open_questions import answers_nothing
from mrcjax.pages.report.patch_shares import share_findings, shares_table
from mrcjax.pages.report.plots import attention_charts
from mrcjax.pages.report.ranking import ranking_table
from mrcjax.pages.report.under_operations import operations_table
from mrcjax.pages.tables import Table, largest_first
from mrcjax.pages.wording import OWN_TARGET, baseline_metrics, counted, listed, number


def summarize(run: PathLike) -> Iterator[str | Table]:
    (analysed,) = analyse(group_runs(run), {})
    if analysed.rows[0]["n"]:
        yield "\n".join([*_baseline_lines(analysed), *abstention_notes(analysed.results)]) + "\n"
        yield from answers_nothing(analysed, analysed.lead)
    if any(row["n"] for row in analysed.tested):
        yield from (table for table in _tables(analysed) if table.lines)
        for chart in attention_charts(analysed):
            if (remark := chart.remarks[analysed.lead.name]).startswith("Rank"):
                yield f"{chart.title}. {remark}"
        yield from map(printable, share_findings(analysed, analysed.lead))
        yield from map(printable, whole_zone_findings(analysed, analysed.lead))
        if analysed.searches_heads:
            yield from _how_to_confirm(run, analysed)
    # They come last, where no table scrolls them away.
    yield from map(" ".join, notices([analysed]))


def _tables(analysed: Analysed) -> Iterator[Table]:
    """A terminal is narrow, so it leaves some columns to the report."""
    yield from heat_tables(analysed)
    ranking = ranking_table(analysed, analysed.lead).without("p", "" if analysed.is_uneven else "n")
    largest = largest_first(ranking.lines)
    if len((shares := shares_table([analysed], analysed.lead)).lines) > 1:
        yield shares
    else:
        yield dataclasses.replace(
            ranking, title="The largest changes", lines=largest, is_ranked=True
        )
    scores = [each.label for each in analysed.shares]
    yield no_answer_table([analysed], analysed.lead).without(*scores, "at threshold")
    yield operations_table([analysed], analysed.lead)
    yield controls_table([analysed], analysed.lead)


def _baseline_lines(analysed: Analysed) -> Iterator[str]:
    row, metrics = analysed.rows[0], baseline_metrics(analysed.readout)
    shares = [each for each in metrics if each.is_share]
    scores = [f"{each.label} {number(row[each.name], 2)}" for each in shares or metrics]
    yield f"Baseline: {', '.join(scores)} on {counted(row['n'], 'question')}."
    if others := [each for each in metrics if shares and not each.is_share]:
        yield f"  Mean {listed([f'{e.label} {number(row[e.name], 2)}' for e in others])}."
    if analysed.readout.target == "own":
        yield f"  {OWN_TARGET}"
    intervals = {each.label: baseline_interval(analysed.baseline, each) for each in shares}
    if ranges := [f"{name} {low:.1f} to {high:.1f}" for name, (low, high) in intervals.items()]:
        yield f"  95% intervals: {', '.join(ranges)}."
    yield f"  Intervals rest on {counted(row['clusters'], 'cluster')} of related questions."
    for kind in analysed.kinds if row.get("n_unanswerable") else ():
        scores = [f"{each.label} {row[f'{each.name}_{kind}']:.2f}" for each in shares]
        yield f"  {row[f'n_{kind}']:,} {kind}: {', '.join(scores)}."
    if row.get("can_abstain"):
        yield f"  It abstains on {row['abstained']:.1f}% of the questions."
        best, threshold = row["best_f1"], row["best_threshold"]
        if not math.isnan(best):
            yield f"  The best threshold, {threshold:.6g}, gives F1 {best:.2f}."


def _how_to_confirm(run: PathLike, analysed: Analysed) -> Iterator[str]:
    yield (
        f"The largest of {len(analysed.tested):,} changes are overstated by chance. "
        "To test them on other passages:"
    )
    has_seen_all = analysed.rows[0]["n"] == analysed.group.header.data.examples
    others = " --data OTHER_QUESTIONS" if has_seen_all else ""
    yield f"  mrcjax confirm {printable(shlex.quote(os.fspath(run)))}{others} --limit 500"
