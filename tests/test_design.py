"""Rules of the package's design, checked on its source."""

import ast
import re
from pathlib import Path
from string import Formatter

import pytest

import spr_cli

PACKAGE = Path(spr_cli.__file__).parent
# A folder imports only from those on later lines. The last two need each other.
LAYERS = """
cli
api
reports
fixing
selection
tuning
answers
published
ranking
neighbours
data
targets
core compiled
"""
DEPTH = {name: depth for depth, line in enumerate(LAYERS.strip().splitlines()) for name in line.split()}


@pytest.fixture(scope="module")
def nodes():
    """Every node of the source, with its folder, or "" at the top, and its place."""
    paths = sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py", PACKAGE / "__main__.py"})
    return [
        (relative.parts[0] if len(relative.parts) > 1 else "", f"{relative}:{getattr(node, 'lineno', 0)}", node)
        for path in paths
        for relative in [path.relative_to(PACKAGE)]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
    ]


def imported(node):
    if isinstance(node, ast.ImportFrom):
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def test_imports_point_one_way(nodes):
    assert {folder for folder, _, _ in nodes} == set(DEPTH)
    upward = [
        (place, name)
        for folder, place, node in nodes
        for name in imported(node)
        if name.startswith("spr_cli.")
        and (target := name.split(".")[1]) in DEPTH.keys() - {folder}
        and DEPTH[target] <= DEPTH[folder]
        and {folder, target} != {"core", "compiled"}
    ]
    assert not upward


def test_code_that_python_callers_reach_names_no_flag(nodes):
    """But for the flags of a command that a message spells out in full."""
    skipped = {node.value for _, _, node in nodes if isinstance(node, ast.Expr)}  # docstrings
    commands = [node for _, _, node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) == "command"]
    skipped |= {example for node in commands for example in node.args}
    skipped |= {part for _, _, node in nodes if isinstance(node, ast.JoinedStr) for part in node.values}
    named = [
        place
        for folder, place, node in nodes
        if folder not in ("cli", "reports") and isinstance(node, ast.Constant | ast.JoinedStr) and node not in skipped
        if re.search(r"(?<![\w-])--[a-z]", re.sub(r"\bspr (audit|select|review|export) .*", "", ast.unparse(node)))
    ]
    assert not named


def test_no_users_text_can_reach_a_template(nodes):
    """Braces in a label would otherwise be read as fields."""
    calls = [(place, node) for _, place, node in nodes if isinstance(node, ast.Call) and len(node.args) == 2]
    templates = [
        (place, call) for place, call in calls if re.fullmatch(r"Message|\w+Error\.of", ast.unparse(call.func))
    ]
    assert len(templates) > 50
    for place, call in templates:
        template, fields = call.args[1], {keyword.arg for keyword in call.keywords}
        assert not isinstance(template, ast.JoinedStr) or place.startswith("core/messages.py"), place
        if isinstance(template, ast.Constant) and None not in fields:
            used = {re.split(r"[.\[]", name)[0] for _, name, _, _ in Formatter().parse(template.value) if name}
            assert used <= fields | {"option"}, place
