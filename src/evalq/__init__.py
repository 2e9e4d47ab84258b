"""Evaluate language and vision models: nothing lost, nothing paid twice.

    run = evalq.run("my-suite", models="openai/gpt-5.5", limit=50, budget=5)
    run.scores, run.rows(), run.report()

The names in `__all__` are the public interface. The packages below them are internal.
"""

from typing import TYPE_CHECKING

__all__ = [
    "EvalRun",
    "GateError",
    "InputError",
    "Relay",
    "StoreLostError",
    "app",
    "arun",
    "ask",
    "cancel",
    "compare",
    "duel",
    "enqueue",
    "export_run",
    "grade",
    "import_results",
    "import_run",
    "label",
    "load",
    "pick",
    "regrade",
    "relay",
    "resume",
    "run",
    "runs",
    "trend",
]

if TYPE_CHECKING:
    from evalq.providers.errors import InputError
    from evalq.runner.api.apps import app
    from evalq.runner.api.asking import ask
    from evalq.runner.api.eval_run import EvalRun, GateError
    from evalq.runner.api.functions import arun, duel, enqueue, grade, pick, resume, run
    from evalq.runner.api.relay import Relay, relay
    from evalq.runner.api.stored import (
        cancel,
        compare,
        export_run,
        import_results,
        import_run,
        label,
        load,
        regrade,
        runs,
        trend,
    )
    from evalq.runner.local.connect import StoreLostError
else:
    # Every command imports this file, so the API is loaded at its first use.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'evalq' has no attribute {name!r}")
        from evalq.runner.api import apps, asking, functions, relay, stored
        from evalq.runner.local import connect

        homes = (functions, asking, stored, apps, relay, connect)
        return next(getattr(home, name) for home in homes if hasattr(home, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
