"""The `sitecustomize` of a shell's checks. It keeps the model's files out of Python's own imports.

Python usually looks in the working folder first, where the model may have left a `json.py` or a
`pytest.py`. To look there last is not enough, since libraries try to import modules that may be
missing. So the folder is left off `sys.path`, and is searched only for the check's own imports.
"""

# ruff: noqa: PTH109, PTH120
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from opcode import opmap

_IS_FILE = sys.argv[0] not in ("", "-", "-c", "-m")
_FOLDERS = [os.path.dirname(os.path.realpath(sys.argv[0]))] * _IS_FILE + [os.getcwd()]


class _LastResort:
    def find_spec(self, name: str, package: object, _: object = None) -> ModuleSpec | None:
        caller = sys._getframe(1)
        while caller.f_back and "importlib._bootstrap" in caller.f_code.co_filename:
            caller = caller.f_back
        is_installed = caller.f_code.co_filename.startswith((sys.prefix, "<frozen"))
        # A library that imports by a call, as for `python -m NAME`, was given the name.
        is_statement = caller.f_code.co_code[caller.f_lasti] == opmap["IMPORT_NAME"]
        if package or (is_installed and is_statement):
            return None
        return PathFinder.find_spec(name, _FOLDERS)


if __name__ == "sitecustomize":
    sys.meta_path.append(_LastResort())
