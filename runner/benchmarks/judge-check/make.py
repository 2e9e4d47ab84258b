"""One item for each judged criterion of each labelled answer in `answers/`."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from evalq.runner.suites.file import BUILT_IN
from evalq.runner.suites.suite import Suite, open_suite
from evalq.workers.judging import question_text


class Answer(msgspec.Struct, forbid_unknown_fields=True):
    task: str
    kind: str
    text: str
    met: set[str]  # The names of the criteria whose statement is true of it.


def items() -> Iterator[dict[str, Any]]:
    for path in sorted((Path(__file__).parent / "answers").glob("*.toml")):
        table = tomllib.loads(path.read_text(encoding="utf-8"))
        answers = msgspec.convert(table["answers"], list[Answer])
        # By its path, since a folder of the same name in the working folder would win.
        with TemporaryDirectory() as home:
            yield from _cases(open_suite(str(BUILT_IN / path.stem), home=Path(home)), answers)


def _cases(suite: Suite, answers: list[Answer]) -> Iterator[dict[str, Any]]:
    name = suite.spec.name
    tasks = {item.id: item for item in suite.items()}
    for answer in answers:
        if answer.task not in tasks:
            raise ValueError(f"{name} has no task {answer.task!r}, only {', '.join(tasks)}")
        item = tasks[answer.task]
        judged = {each.name: each for each in item.criteria if each.judge}
        if unknown := answer.met - judged.keys():
            raise ValueError(
                f"{answer.task} has no judged criterion {min(unknown)!r}, only {', '.join(judged)}"
            )
        question = question_text(suite.task(item, None, hinted=False).prompt)
        for criterion in judged.values():
            yield {
                "id": f"{answer.task}.{answer.kind}.{criterion.name}".replace(" ", "-"),
                "suite": name,
                "task": answer.task,
                "kind": answer.kind,
                "question": question,
                "reference": item.columns.get("reference"),
                "answer": answer.text,
                "criterion": criterion.judge,
                "forbid": criterion.forbid,
                "met": criterion.name in answer.met,
            }
