"""The Jinja sandbox for suites. It renders repeatably, within limits of time and size."""

import ast
import json
import re
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import suppress
from functools import partial, wraps
from random import Random
from typing import Any, TypeVar, cast

import jinja2
from jinja2 import nodes
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import missing
from jinja2.visitor import NodeTransformer

from evalq.runner.columns import Columns, structured
from evalq.runner.suites.tabular.tables import MAX_ROW_BYTES
from evalq.workers.values import as_text

T = TypeVar("T")

MAX_RENDER_S = 5

_CALLED = "()"  # Marks an attribute that is called, so that `q.items()` differs from `q.items`.
_PLACES_IN_A_LOOP = ("index", "index0", "first", "last")
_PADS = ("center", "ljust", "rjust", "zfill", "batch", "slice")
_GROWS = (*_PADS, "indent", "expandtabs", "replace", "join", "format")
_TAKE_LISTS = ("join", "length", "count", "first", "last", "list", "map")
_WIDE_FORMAT = re.compile(r"[%:][^%{}\s]{0,4}\d{8}")
_PYTHON_LIST = re.compile(r"""\[['"].*['"]\]""", re.DOTALL)
_LARGEST_POWER_BITS = 100_000


class UnusableError(Exception):
    """A template gave text that must not be sent. The message says how to fix it."""


class _ColumnsContext(Context):
    def resolve_or_missing(self, key: str) -> Any:
        found = super().resolve_or_missing(key)
        if found is missing:
            found = Columns(self.parent).get(key, missing)
        return _under(key, self.parent) or missing if found is missing else found


def _under(name: str, columns: Mapping[str, Any]) -> dict[str, Any]:
    """Rebuild the object `a` from flattened columns such as `a.b` and `a.c`."""
    start = f"{name}."
    inner = {own.removeprefix(start): it for own, it in columns.items() if own.startswith(start)}
    heads = (own.partition(".")[0] for own in inner)
    return {head: inner[head] if head in inner else _under(head, inner) for head in heads}


class _Guarded(NodeTransformer):
    def visit_Call(self, node: nodes.Call) -> nodes.Node:
        if isinstance(node.node, nodes.Getattr):
            node.node.attr = _CALLED + node.node.attr
        return self.generic_visit(node)

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        node.iter = _filtered(cast(nodes.Expr, node.iter), "evalq_timed")
        return node

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        self.generic_visit(node)
        return _filtered(node, "evalq_sized")


def _filtered(node: nodes.Expr, name: str) -> nodes.Filter:
    return nodes.Filter(
        node, name, [], [], None, None, lineno=node.lineno, environment=node.environment
    )


class SuiteEnvironment(ImmutableSandboxedEnvironment):
    context_class = _ColumnsContext
    intercepted_binops = frozenset(("*", "**", "+", "%"))

    def __init__(self, loader: jinja2.BaseLoader) -> None:
        super().__init__(
            loader=loader,
            undefined=jinja2.StrictUndefined,
            keep_trailing_newline=True,
            auto_reload=False,
            finalize=_printable,
        )
        self.concat = _concat  # type: ignore[method-assign]
        self.begin(Columns())
        self.filters |= {
            name: _bounded(name, self.filters[name]) for name in _GROWS if name in self.filters
        }
        self.filters |= {f"jinja_{name}": self.filters[name] for name in _TAKE_LISTS}
        self.filters |= {name: _of_a_list(f"jinja_{name}") for name in _TAKE_LISTS}
        self.filters |= {
            # Jinja's own `tojson` escapes for HTML, so a model would see \u0027 for an apostrophe.
            "tojson": partial(json.dumps, ensure_ascii=False),
            "python_list": _python_list,
            # `pass_context` stops Jinja from evaluating these filters just once, at compile time.
            "random": jinja2.pass_context(lambda _, options: self._random().choice(list(options))),
            "evalq_timed": jinja2.pass_context(lambda _, values: self._timed(_listed(values))),
            "evalq_sized": _sized,
        }

    def begin(self, columns: Columns) -> None:
        """Reset the deadline and the random seed, so that all of an item's templates draw alike."""
        self._columns, self._deadline = columns, time.thread_time() + MAX_RENDER_S
        self._not_before = time.monotonic() + MAX_RENDER_S
        self._drawn: Random | None = None

    def compile(self, source: Any, name: Any = None, filename: Any = None, *rest: Any) -> Any:
        tree = self.parse(source, name, filename) if isinstance(source, str) else source
        return super().compile(_Guarded().visit(tree), name, filename, *rest)

    def make_globals(self, d: MutableMapping[str, Any] | None) -> dict[str, Any]:
        """Return a plain dict, since copying Jinja's ChainMap doubles a short template's time."""
        return {**self.globals, **(d or {})}

    def compile_value(self, expression: str) -> Callable[[Columns], Any]:
        template = self.from_string(f"{{% set result = {expression} %}}")
        return lambda columns: vars(template.make_module(columns))["result"]

    def getattr(self, obj: Any, attribute: str) -> Any:
        """`q.items` is the column, if there is one, and `q.items()` the method."""
        if type(obj) is LoopContext and attribute in _PLACES_IN_A_LOOP:  # Skip the slow sandbox.
            return getattr(obj, attribute)
        inner = obj if attribute.startswith(_CALLED) else structured(obj)
        if isinstance(inner, Mapping) and attribute in inner:
            return inner[attribute]
        return super().getattr(obj, attribute.removeprefix(_CALLED))

    def getitem(self, obj: Any, argument: Any) -> Any:
        inner = structured(obj)
        reaches = isinstance(argument, int if isinstance(inner, list) else str)
        return super().getitem(inner if reaches else obj, argument)

    def call(self, context: Context, obj: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._check_time()
        if isinstance(text := getattr(obj, "__self__", None), str):
            _check_growth(obj.__name__, (text, *args))
        return _sized(super().call(context, obj, *args, **kwargs))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        numbers = [each for each in (left, right) if isinstance(each, int)]
        if operator == "*" and len(numbers) == 1:
            _check_size(numbers[0] * max(map(_length, (left, right))))
        elif operator in ("*", "**") and len(numbers) == 2:
            bits = (
                left.bit_length() * right
                if operator == "**"
                else left.bit_length() + right.bit_length()
            )
            if abs(left) > 1 and bits > _LARGEST_POWER_BITS:
                raise UnusableError("a number in it is too large. Make it smaller")
        elif operator == "%":
            _check_growth("format", (left,))
        return _sized(super().call_binop(context, operator, left, right))

    def _random(self) -> Random:
        if self._drawn is None:
            self._drawn = Random(as_text(self._columns.get("id") or dict(self._columns)))
        return self._drawn

    def _timed(self, values: Iterable[T]) -> Iterator[T]:
        for value in values:
            self._check_time()
            yield value

    def _check_time(self) -> None:
        # Check the cheap wall clock first, since reading the thread's CPU time is a system call.
        if time.monotonic() > self._not_before and time.thread_time() > self._deadline:
            raise UnusableError(f"it takes over {MAX_RENDER_S} s. Shorten its loops")


def _printable(value: object) -> object:
    """Refuse to print a method or generator, whose changing address would defeat the cache."""
    if type(value) is str:
        return value
    if isinstance(value, Iterator):
        raise UnusableError(
            "it prints a filter's values without gathering them. Add `| list` or `| join`"
        )
    if callable(value) and not isinstance(value, jinja2.Undefined):
        name = getattr(value, "__name__", "it")
        raise UnusableError(
            f"there is no column `{name}`, only a method. Add the column, or write `{name}()`"
        )
    return "" if value is None else value


def _concat(parts: Iterable[str]) -> str:
    kept, size = [], 0
    for part in parts:
        kept.append(part)
        if (size := size + len(part)) > MAX_ROW_BYTES:
            _check_size(size)
    return "".join(kept)


def _listed(cell: Any) -> Any:
    """Parse a cell's JSON list. Refuse a Python-style one, which a loop would spell out."""
    if isinstance(value := structured(cell), str) and _PYTHON_LIST.fullmatch(value):
        raise UnusableError(
            f"{value[:40]} is a list as Python prints it. Write it as JSON, or save as JSON Lines, "
            "or add `| python_list`"
        )
    return value


def _python_list(cell: Any) -> list[Any]:
    """Reads a list as Python prints it, such as ['a', "b's"]. No code in it is run."""
    if isinstance(value := structured(cell), str):
        with (
            suppress(SyntaxError, ValueError, TypeError, MemoryError, RecursionError),
            warnings.catch_warnings(action="ignore"),  # Python warns of escapes such as \pi.
        ):
            value = json.loads(json.dumps(ast.literal_eval(value.strip())))
    if not isinstance(value, list):
        raise UnusableError(f"{as_text(cell)[:40]!r} is not a list. Write it as ['a', 'b']")
    return value


def _of_a_list(name: str) -> Callable[..., Any]:
    """Wraps a filter, so that it reads a cell that holds a JSON list as a list and not as text."""

    @jinja2.pass_context
    def of_a_list(context: Context, cell: Any, /, *args: Any, **kwargs: Any) -> Any:
        value = listed if isinstance(listed := _listed(cell), list) else cell
        return context.environment.call_filter(name, value, args, kwargs, context)

    return of_a_list


def _bounded(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def bounded(*args: Any, **kwargs: Any) -> Any:
        _check_growth(name, (*args, *kwargs.values()))
        return _sized(function(*args, **kwargs))

    return bounded


def _check_growth(name: str, arguments: Sequence[Any]) -> None:
    """Refuse a filter or method call that would build a huge text, before it runs."""
    texts = [each for each in arguments if isinstance(each, str)]
    width = max((each for each in arguments if isinstance(each, int)), default=0)
    if name in _PADS:
        _check_size(width)
    elif name in ("indent", "expandtabs") and texts:
        _check_size(width * (1 + texts[0].count("\n") + texts[0].count("\t")))
    elif name == "replace" and len(texts) == 3:
        _check_size(texts[0].count(texts[1]) * len(texts[2]))
    elif name == "join" and texts:
        _check_size(
            len(texts[0])
            * max((_length(each) for each in arguments if each is not texts[0]), default=0)
        )
    elif name == "format" and texts and _WIDE_FORMAT.search(texts[0]):
        _check_size(MAX_ROW_BYTES + 1)


def _length(value: object) -> int:
    return len(value) if isinstance(value, str | list | tuple | range) else 0


def _sized(value: T) -> T:
    _check_size(_length(value))
    return value


def _check_size(size: int) -> None:
    if size > MAX_ROW_BYTES:
        raise UnusableError(f"its text is over {MAX_ROW_BYTES >> 20} MB. Cut it")
