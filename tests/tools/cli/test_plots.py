import math
import sys

import pytest

from ropecore import RopeLayout, RotarySpec


@pytest.fixture
def figures(monkeypatch):
    """The figures that were saved."""
    figure = pytest.importorskip("matplotlib.figure").Figure
    saved, save = [], figure.savefig
    monkeypatch.setattr(figure, "savefig", lambda f, *a, **k: (saved.append(f), save(f, *a, **k)))
    return saved


def curves(panel):
    return {line.get_label(): list(line.get_ydata()) for line in panel.lines}


def test_wavelengths_scaled_and_unscaled(cli, text_model, figures, tmp_path):
    scaling = '{"rope_type": "linear", "factor": 4}'
    assert cli("inspect", text_model, "--rope-scaling", scaling, "--plot", "w.PNG").status == 0
    unscaled = [math.tau * 10**pair for pair in range(4)]
    assert curves(figures[0].axes[0]) == {
        "unscaled": pytest.approx(unscaled),
        "linear x4": pytest.approx([4 * length for length in unscaled]),
        "trained length, 1024": [1024, 1024],
        "context length, 4096": [4096, 4096],
    }
    assert (tmp_path / "w.PNG").read_bytes().startswith(b"\x89PNG")


def test_each_axis_against_the_token_index(cli, video_model, figures, tmp_path):
    prompt = {"input_ids": [7, 151655, 151655, 8], "image_grid_thw": [[1, 2, 4]]}
    assert cli("positions", video_model, prompt, "--plot", "p.pdf").status == 0
    drawn = [list(panel.lines[0].get_ydata()) for panel in figures[0].axes]
    assert drawn == [[0, 1, 1, 3], [0, 1, 1, 3], [0, 1, 2, 3]]
    assert (tmp_path / "p.pdf").read_bytes().startswith(b"%PDF")


def test_names_are_not_formulas_and_pairs_may_rest(cli, serve, figures, tmp_path):
    specs = {
        "$\\nonsense{$\x1b": RotarySpec(head_dim=4, inv_freq=[-1, 0]),
        "still": RotarySpec(head_dim=2, inv_freq=[0]),
    }
    result = cli("inspect", serve(lambda _: RopeLayout(specs, list(specs))), "--plot", "w.svg")
    assert (result.status, result.err) == (0, "")
    assert r"spec $\nonsense{$\x1b" in (tmp_path / "w.svg").read_text()
    assert len(figures[0].axes) == 2


@pytest.mark.parametrize(
    ("file", "words"), [("plot", "must end in .png"), ("absent/p.png", "cannot be written")]
)
def test_a_bad_file(cli, text_model, figures, file, words):
    assert words in cli("inspect", text_model, "--plot", file).error


def test_without_matplotlib(cli, text_model, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "pip install matplotlib" in cli("inspect", text_model, "--plot", "w.png").error
    assert cli("inspect", text_model).status == 0
