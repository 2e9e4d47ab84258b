"""Asks several models one question, as a run of one item with no scores."""

from collections.abc import Sequence
from pathlib import Path

from evalq.providers.errors import InputError
from evalq.runner.local.connect import open_store
from evalq.runner.runs.results.rows import ExportedRow
from evalq.runner.settings import Settings
from evalq.runner.suites.suite import open_suite
from evalq.runner.suites.tabular.tables import GivenRows
from evalq.runner.usecases import start
from evalq.runner.usecases.listener import Listener
from evalq.runner.usecases.options import RunOptions
from evalq.runner.usecases.readings import row_pages
from evalq.runner.usecases.work import RunResult


async def ask(
    settings: Settings,
    question: str,
    files: Sequence[Path],
    options: RunOptions,
    listener: Listener,
) -> RunResult:
    if not question.strip():
        raise InputError('The question is empty. Write it in quotes, as in evalq ask "Why?".')
    if missing := next((path for path in files if not path.is_file()), None):
        raise InputError(f"--file {missing}: there is no such file. Check the path.")
    # The texts are cells of the item, so that braces in them are not read as a template.
    item = {"prompt": question, "system": options.system, "files": list(map(str, files))}
    item = {name: cell for name, cell in item.items() if cell}
    table = {"name": "ask", "prompt": "{{ prompt }}", "files": ["files"] if files else []}
    table |= {"system": "{{ system }}"} if options.system else {}
    suite = open_suite(table, items=GivenRows("ask", [item]), home=settings.home)
    return await start.run(settings, suite, options, listener)


async def replies_of(settings: Settings, result: RunResult) -> list[ExportedRow]:
    async with open_store(settings) as store:
        return [row async for page in row_pages(store, result.stored) for row in page]
