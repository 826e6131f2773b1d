import pytest

from mrcjax.cli.summaries import summarize
from mrcjax.cli.terminal import Terminal
from tests.analysis.synthetic import write_synthetic


@pytest.fixture
def shown(capsys):
    def show(run):
        Terminal().show(*summarize(run))
        return capsys.readouterr().out

    return show


def test_some_heads_of_a_layer_are_not_shown_as_the_whole_layer(tmp_path, shown):
    sweep = [{"zone": "p2q", "layers": [layer]} for layer in range(3)]
    sweep += [{"zone": "p2q", "layers": [3], "heads": [2, 3]}, {"parts": sweep[:2]}]
    run = write_synthetic(tmp_path, sweep, 8, layers=4, heads=4)
    _, layers, _ = summarize(run)
    assert list(layers.columns[0].cells) == ["0", "1", "2"]
    assert "p2q layer 3 heads 2 3" in shown(run) and "p2q layer 0 + p2q layer 1" in shown(run)


def test_a_map_of_narrowed_conditions_says_what_narrows_them(tmp_path, shown):
    zone = {"rows": ["passage"], "cols": ["cls"]}
    sweep = [{"zone": zone, "layers": [layer], "heads": [2, 3]} for layer in range(3)]
    text = shown(write_synthetic(tmp_path, sweep, 8, heads=4))
    assert "in one layer (heads 2–3)" in text and "passage→cls" in text


def test_a_grid_is_shown_by_each_layers_most_needed_head(tmp_path):
    sweep = [{"zone": "p2", "layers": [at // 2], "heads": [at % 2]} for at in range(4)]
    em = [[1, 1], [1, 1], [0, 1], [0, 0], [0, 1]]
    _, grid, _ = summarize(write_synthetic(tmp_path, sweep, 2, em=em, layers=2, pieces=1))
    assert [cell.plain.split() for cell in grid.columns[1].cells] == [
        ["h1", "-37.5"],
        ["h0", "-75.0"],
    ]


@pytest.mark.parametrize("kept", [0, 1, 5])
def test_an_unfinished_run_is_shown_as_far_as_it_got(tmp_path, shown, kept):
    run = write_synthetic(tmp_path, "layers,heads,grid", 2, pieces=12)
    for name in list(run.pieces)[kept:]:
        run.piece_path(name).unlink()
    text = shown(run)
    assert "unfinished" in text and "nan" not in text


def test_control_characters_in_a_name_are_spelled_out(tmp_path, shown):
    run = write_synthetic(tmp_path, [{"name": "a\x1b[2J\x07\nb", "zone": "p2"}], 8)
    assert r"a\x1b[2J\x07\nb" in shown(run)
