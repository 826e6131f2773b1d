"""Made-up runs of a language model, or with named spans, and what the report says of a run."""

from unittest import mock

from mrcjax.pages.report.findings import findings
from mrcjax.pages.report.page import Report
from mrcjax.pages.wording import MEASURES
from mrcjax.zones.anatomy import Anatomy
from mrcjax.zones.zones import PAIR_ZONES, TEMPLATE_ZONES
from tests.analysis import synthetic


def write_run(folder, *arguments, prompt=None, spans=(), **others):
    """As `write_synthetic`, with the zones that the prompt and the spans allow."""
    zones = PAIR_ZONES
    if prompt:
        empty = "p2q" if prompt.index("{passage}") < prompt.index("{question}") else "q2p"
        zones = tuple(each for each in TEMPLATE_ZONES if each != empty)

    def anatomy(layers, heads, **_):
        return Anatomy(layers, heads, zones, causal=bool(prompt), spans=tuple(spans))

    with mock.patch.object(synthetic, "Anatomy", anatomy):
        fingerprints = dict.fromkeys(spans, "made up")
        return synthetic.write_synthetic(
            folder, *arguments, prompt=prompt, spans=fingerprints, **others
        )


def findings_of(run, metric="em"):
    (measure,) = (each for each in MEASURES if each.key == metric)
    return " ".join(findings(Report.of(run).analysed[0], measure))
