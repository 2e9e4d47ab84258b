"""Loads a function that a user wrote: an app, a grader or a generator."""

import sys
import sysconfig
import traceback
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from evalq.providers.errors import InputError
from evalq.providers.installing import how_to_install
from evalq.providers.keys import digest

_MOST_FRAMES, _LONGEST_TRACE = 30, 6000
_EVALQS_CODE = (f"{Path(__file__).parents[1]}/", "<frozen ")


def load_function(
    path: Path, code: bytes | None, name: str, module_name: str = ""
) -> Callable[..., Any]:
    """Runs `code` as the file at `path`, or with no code, imports `module_name`.

    The file is not read again, so what runs is what the caller hashed. By default the module is
    named by that hash too, and so it runs once in each process.
    """
    module_name = module_name or f"evalq_suite_{digest(bytes(path.resolve()) + (code or b''))}"
    try:
        found: Any = import_module(module_name) if code is None else _run(path, code, module_name)
    except (Exception, SystemExit) as error:
        advice = how_to_install(error) or "Mend it."
        raise InputError(f"{path} fails to load: {described(error)}. {advice}") from None
    for part in name.split("."):
        found = getattr(found, part, None)
    if not callable(found):
        kind = "class" if name[:1].isupper() else "function"
        raise InputError(f"{path} has no {kind} `{name}`. Define it, or correct the name.")
    return found  # type: ignore[no-any-return]


def load_reference(reference: str) -> Callable[..., Any]:
    """Loads `FILE.py:NAME` or `MODULE:NAME` as the main program of this child process."""
    # Cached bytecode would hide an edit of the same length, made in the same second.
    sys.dont_write_bytecode = True
    file, _, name = reference.rpartition(":")
    path, module, code = Path(file).resolve(), file, None
    sys.argv, sys.path[:0] = [file], [str(path.parent), str(Path.cwd())]
    if file.endswith(".py"):
        if not path.is_file():
            raise InputError(f"There is no file {path}. Correct the path.")
        module, root = path.stem, path.parent
        while (root / "__init__.py").is_file():
            module, root = f"{root.name}.{module}", root.parent
        if root == path.parent:
            code = path.read_bytes()
        else:  # A file in a package is imported, so that its relative imports work.
            sys.path.insert(0, str(root))
    return load_function(Path(file), code, name, module)


def _run(path: Path, code: bytes, module_name: str) -> ModuleType:
    file = str(path.resolve())
    if getattr(sys.modules.get(module_name), "__file__", None) == file:
        return sys.modules[module_name]
    module = ModuleType(module_name)
    module.__file__ = file
    sys.modules.setdefault(module_name, module)  # An app in json.py must not replace `json`.
    try:
        exec(compile(code, file, "exec"), vars(module))
    except BaseException:
        if sys.modules[module_name] is module:
            del sys.modules[module_name]
        raise
    return module


def described(error: BaseException) -> str:
    """The error in one line, with the last place in the user's own code that led to it."""
    found = _without_evalqs_frames(error)
    libraries = sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")
    own = [frame for frame in found.stack if not frame.filename.startswith(libraries)]
    last = (own or found.stack)[-1:]
    where = "".join(f" in {Path(frame.filename).name}, line {frame.lineno}" for frame in last)
    line = f"{type(error).__name__}{where}: {found}".removesuffix(": ")
    return line[:_LONGEST_TRACE].encode(errors="replace").decode()


def trace_of(error: BaseException) -> str:
    trace = "".join(_without_evalqs_frames(error).format()).strip()
    return trace[-_LONGEST_TRACE:].encode(errors="replace").decode()


def _without_evalqs_frames(error: BaseException) -> traceback.TracebackException:
    found = traceback.TracebackException.from_exception(error, limit=-_MOST_FRAMES)
    found.stack[:] = [frame for frame in found.stack if not frame.filename.startswith(_EVALQS_CODE)]
    return found
