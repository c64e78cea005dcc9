"""A rule that a driver or a watched program can break says where a specification has it."""

import ast
import re
from pathlib import Path

HARNESS = Path(__file__).parents[1] / "harness"
# What these hold clproof's own engine to is in no specification.
OF_THE_ENGINE = [
    "runtime",
    "in_images.py",
    "invalid.py",
    "lifetime.py",
    "limited.py",
    "survival.py",
]
PLACE = re.compile(r'\((OpenCL (C|API)|C99|ONNX)[^"()]*, "')


def test_each_rule_that_is_spelt_out_gives_its_place():
    statements = [
        node.args[1].value
        for path in HARNESS.rglob("*.py")
        if not set(path.relative_to(HARNESS).parts) & set(OF_THE_ENGINE)
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Rule"
        if isinstance(node.args[1], ast.Constant)
    ]
    assert len(statements) > 50
    assert [statement for statement in statements if not PLACE.search(statement)] == []
