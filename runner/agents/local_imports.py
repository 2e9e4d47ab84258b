"""Finds the user's own files that a Python file imports, without running any of them."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from evalq.runner.user_code import read_code


def with_local_imports(files: Iterable[Path], folder: Path) -> dict[Path, bytes]:
    """The content of the files, and of every module that they import from beside them or `folder`.

    The source is searched, so an import inside a function counts too.
    """
    waiting = [file.resolve() for file in files]
    roots = [folder.resolve(), *(root for file in waiting for root in _import_roots(file))]
    found: dict[Path, bytes] = {}
    while waiting:
        if (file := waiting.pop()) not in found:
            found[file] = read_code(file)
            if file.suffix == ".py":
                waiting += filter(Path.is_file, _imported(file, found[file], roots))
    return found


def _import_roots(file: Path) -> Iterator[Path]:
    """The file's folder and, if that is a package, the folders up to the one that holds it."""
    for folder in file.parents:
        yield folder
        if not (folder / "__init__.py").is_file():
            return


def _imported(file: Path, code: bytes, roots: Sequence[Path]) -> Iterator[Path]:
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError):  # Whoever runs the file reports this.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from _files_of([each.name for each in node.names], roots)
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module or ''}.{each.name}".strip(".") for each in node.names]
            packages = file.parents[node.level - 1 : node.level]
            yield from _files_of(names, packages if node.level else roots)


def _files_of(modules: Iterable[str], roots: Sequence[Path]) -> Iterator[Path]:
    """Every file that importing these modules might run."""
    for module in modules:
        for path in roots:
            for part in module.split("."):
                yield from (path / "__init__.py", path / f"{part}.py")
                path = path / part
            yield path / "__init__.py"
