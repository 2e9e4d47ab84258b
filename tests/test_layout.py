"""What import-linter cannot hold."""

import ast
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCES = [
    path for top in ("runner", "workers", "providers") for path in (ROOT / top).rglob("*.py")
]


def test_no_public_class_name_is_used_twice():
    places = defaultdict(list)
    # A generator is a suite's own file, and its hash names its images.
    for path in (path for path in SOURCES if path.name != "make.py"):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                places[node.name].append(str(path.relative_to(ROOT)))

    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}


def test_importing_evalq_loads_no_other_package(tmp_path):
    code = "import sys; old = {*sys.modules}; import evalq; print(*{*sys.modules} - old)"
    said = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=tmp_path)

    assert {name.split(".")[0] for name in said.split()} - sys.stdlib_module_names == {"evalq"}


def test_every_file_and_function_that_the_architecture_names_is_there():
    text = (ROOT / "docs/architecture.md").read_text()
    paths = re.findall(r"`((?:runner|workers|providers|tests|src)/[\w./]*)`", text)
    named = re.findall(r"`([\w.]+)`\s+in\s+`([\w./]+)`", text)

    def defines(path, name):
        definition = rf"(def|class|function) {name}\b|^{name}\b.* = "
        return re.search(definition, (ROOT / path).read_text(), re.MULTILINE)

    assert named
    assert [path for path in paths if not (ROOT / path).exists()] == []
    assert [(name, path) for name, path in named if not defines(path, name.split(".")[-1])] == []
