"""Runs every Python block of the manual, and every example."""

import re
import runpy
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if BLOCK.search(page.read_text("utf-8"))
]
#: `pipelines/test_examples.py` runs these, and checks what they learn.
RUN_ELSEWHERE = ("character_gpt", "digits_convolution")
EXAMPLES = [
    path for path in sorted(ROOT.glob("examples/[!_]*.py")) if path.stem not in RUN_ELSEWHERE
]
NEED_NEWER_PYTHON = ("arviz", "pymc")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lacks_a_package(code):
    return any(
        re.search(rf"(import|from) {name}\b", code) and not find_spec(name)
        for name in NEED_NEWER_PYTHON
    )


@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_page(page):
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        if not lacks_a_package(block[1]):
            # Blank lines make a traceback name the line of the page.
            exec(
                compile("\n" * text.count("\n", 0, block.start(1)) + block[1], page, "exec"), names
            )
    assert len(names) > 2


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda path: path.stem)
def test_example(script, monkeypatch, capsys, tmp_path):
    if lacks_a_package(script.read_text("utf-8")):
        pytest.skip("needs Python 3.12")
    monkeypatch.setattr(sys, "argv", [str(script), "--quick"])
    monkeypatch.syspath_prepend(script.parent)
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out or list(tmp_path.iterdir())
