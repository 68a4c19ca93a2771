"""Imports run one way, counting those inside functions and those for types alone."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import fasthgf

PACKAGE = Path(fasthgf.__file__).parent
FILES = {
    ".".join(("fasthgf", *path.relative_to(PACKAGE).with_suffix("").parts)).removesuffix(
        ".__init__"
    ): path
    for path in PACKAGE.rglob("*.py")
}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                yield whole if whole in FILES or alias.name == "_core" else node.module


def test_no_module_imports_itself_through_others():
    graph = {name: set(imported_by(path)) & FILES.keys() for name, path in FILES.items()}
    assert set(TopologicalSorter(graph).static_order()) == FILES.keys()
