"""The examples' quick modes learn, and keep pace with their backpropagation twins."""

import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("name", "low", "high"), [("digits_convolution", 70, 100), ("character_gpt", 0, 2)]
)
def test_quick_mode(name, low, high, tmp_path, monkeypatch, capsys):
    pytest.importorskip("optax")
    figure = tmp_path / "figure.png"
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr("sys.argv", [name, "--quick", "--figure", str(figure)])
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    ours, twin = map(float, re.findall(r"([\d.]+)%? in [\d.]+ s", capsys.readouterr().out))
    assert low < ours < high
    assert ours == pytest.approx(twin, 0.03)
    assert figure.stat().st_size > 10_000
