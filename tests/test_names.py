"""One name means one thing in the whole source."""

import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_class_name_is_defined_twice():
    # Resolving drops the links from src/scrimmage to services/ and shared/.
    folders = ("shared", "services", "src")
    paths = {path.resolve() for folder in folders for path in (ROOT / folder).rglob("*.py")}
    places = defaultdict(list)
    for path in sorted(paths):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append(f"{path}:{node.lineno}")
    assert "ScrimmageError" in places
    assert {name: found for name, found in places.items() if len(found) > 1} == {}
