import numpy as np
import pytest
from matplotlib.colors import to_hex

import mrcjax
from mrcjax.analysis import results
from mrcjax.pages.curves import save_curve
from mrcjax.pages.report.export import named_figures
from mrcjax.pages.report.figures.heatmaps import draw
from mrcjax.pages.report.heatmaps import COLOURS
from mrcjax.pages.report.page import Report, write_report
from mrcjax.store.metrics import EM
from tests.analysis.synthetic import write_synthetic
from tests.pages.explained import generated, made_up


def test_figures_are_saved_as_pdf_and_png_and_tables_as_csv_and_latex(tmp_path):
    run = write_synthetic(tmp_path / "run", "layers,zones", 20, model="$a_{b$")
    write_report(run, tmp_path / "report.html", figures=tmp_path / "out", paper=True)
    assert (tmp_path / "out/figure3_em.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "out/figure3_gold_logprob.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "out/table2_f1.csv").read_text().startswith("setting,hidden")
    assert r"\toprule" in (tmp_path / "out/table2_em.tex").read_text()


def test_the_papers_layout_has_layers_as_rows_from_1_and_all_first(tmp_path):
    run = write_synthetic(tmp_path)
    axes = draw(Report.of(run).maps[0].panels, EM, paper=True).axes[0]
    assert [each.get_text() for each in axes.get_yticklabels()] == ["1", "2", "3"]
    assert [each.get_text() for each in axes.get_xticklabels()] == [
        "ALL†",
        "Q2",
        "Q2P",
        "P2Q",
        "P2",
    ]
    deltas = results(run)[1:].pivot(index="layers", columns="zone", values="em_delta")
    deltas = deltas[["all", "q2", "q2p", "p2q", "p2"]].to_numpy()
    mesh = axes.collections[0]
    np.testing.assert_allclose(mesh.get_array(), deltas)
    assert [to_hex(mesh.to_rgba(each)) for each in (-10, 0)] == [COLOURS[0], "#ffffff"]


@pytest.mark.parametrize(("gained", "end"), [(0, 2), (1, 2), (3, 4)])
def test_the_papers_scale_ends_at_2_unless_a_gain_is_larger(tmp_path, gained, end):
    em = np.zeros((16, 100))
    em[1, :gained] = 1
    run = write_synthetic(tmp_path, "layers", 100, em=em)
    (panels,) = (each.panels for each in Report.of(run).maps if each.kind == "layers")
    assert draw(panels, EM, paper=True).axes[-1].get_xlim() == (-10, end)


def test_a_studys_layer_maps_are_numbered_by_what_they_compare(tmp_path):
    labels = [("bert", "squad", "squad"), ("albert", "squad", None), ("bert", "hard", None)]
    for model, dataset, paper in labels:
        write_synthetic(
            tmp_path / model / dataset, "layers", 8, model=model, dataset=dataset, paper=paper
        )
    figures = named_figures(Report.of(tmp_path).maps, paper=True)
    assert {name: [panel.title for panel in panels] for name, panels in figures} == {
        "figure3": ["bert on squad"],
        "figure6": ["bert on squad", "bert on hard"],
        "figure7": ["bert on squad", "albert on squad"],
        "difference_albert-on-squad": ["albert on squad minus bert on squad"],
        "difference_bert-on-hard-minus-bert-on-squad": ["bert on hard minus bert on squad"],
        "difference_bert-on-hard-minus-albert-on-squad": ["bert on hard minus albert on squad"],
    }


def test_a_curve_is_saved_as_png(tmp_path):
    save_curve(tmp_path / "new/loss.png", [1, 2], {"a": [3, 2], "b": [2, 1]}, "step", "loss")
    assert (tmp_path / "new/loss.png").read_bytes().startswith(b"\x89PNG")


def test_groups_whose_names_differ_only_in_signs_get_files_of_their_own(tmp_path):
    for index, model in enumerate(["a+b", "a-b", "c"]):
        write_synthetic(tmp_path / str(index), "each_head", 8, model=model)
    names = [name for name, _ in named_figures(Report.of(tmp_path).maps, paper=False)]
    assert len(set(names)) == len(names) and names[2] == "each_head_c-on-made-up"


def test_a_figure_comes_as_matplotlibs_and_is_by_default_the_pages_main_one(tmp_path):
    run = write_synthetic(tmp_path, "layers,grid", 20, options={"zones": "p2q"})
    heads = results(run).query("heads != 'all' and zone == 'p2q'")
    deltas = heads.pivot(index="heads", columns="layers", values="gold_logprob_delta")
    np.testing.assert_allclose(mrcjax.figure(run).axes[0].collections[0].get_array(), deltas)
    ranking = mrcjax.figure(run, "ranking", metric="em").axes[0]
    largest = results(run)[1:].set_index("condition").em_delta.abs()
    assert largest[ranking.get_yticklabels()[0].get_text()] == largest.max()
    ranking.figure.savefig(tmp_path / "ranking.pdf")
    assert b"/Type3" not in (tmp_path / "ranking.pdf").read_bytes()
    refused = {
        "ranking": {"name": "pie"},
        "f1": {"metric": "bleu"},
        "explanation": {"head": (0, 1)},
    }
    for cause, wrong in refused.items():
        with pytest.raises(mrcjax.InputError, match=cause):
            mrcjax.figure(run, **wrong)


@pytest.mark.parametrize(("explained", "zone"), [(made_up, "p2q"), (generated, "r2p")])
def test_an_explanations_figures_hold_its_weights(explained, zone):
    explained = explained()

    def values(name, **choices):
        return mrcjax.figure(explained, name, **choices).axes[0].images[0].get_array()

    np.testing.assert_array_equal(values("map", head=(1, 0)), explained.attention[1, 0])
    assert values(f"words_{zone}").max() == explained.links.query("zone == @zone").weight.max()
    assert values("layers").min() == 0.125 and values("overview").max() == 1
    lines = mrcjax.figure(explained, "lines", head=(1, 0)).axes[0].collections[0]
    assert lines.get_array().max() == explained.attention[1, 0].max()


def test_the_differences_from_the_controls_have_a_figure(tmp_path):
    run = write_synthetic(tmp_path, "grid", 20, options={"zones": "p2q", "controls": True})
    (axes,) = mrcjax.figure(run, "controls", metric="em").axes
    names = [each.get_text() for each in axes.get_yticklabels()]
    wanted = mrcjax.analysis.controls(run).set_index("condition").em_difference[names]
    assert [line.get_xdata()[0] for line in axes.lines[1::2]] == list(wanted) != []
