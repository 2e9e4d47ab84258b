"""One item for each labelled criterion of each answer in `answers/`."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from evalq.runner.suites.built_in import built_in_folders
from evalq.runner.suites.suite import Suite, open_suite
from evalq.workers.judging import question_text


class Answer(msgspec.Struct, forbid_unknown_fields=True):
    task: str
    name: str
    kind: str
    text: str
    met: set[str]  # The names of the criteria whose statement is true of it.
    missed: set[str]  # Those whose statement is false. One in neither set is not asked.


class Answers(msgspec.Struct, forbid_unknown_fields=True):
    suite: str
    answers: list[Answer]


def items() -> Iterator[dict[str, Any]]:
    for path in sorted((Path(__file__).parent / "answers").glob("*.toml")):
        file = msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8")), Answers)
        # By its path, since a folder of the same name in the working folder would win.
        folders = built_in_folders(file.suite)
        if not folders:
            raise ValueError(f"{path.name} names {file.suite!r}, which is no built-in suite")
        with TemporaryDirectory() as home:
            suite = open_suite(str(folders[0]), home=Path(home))
            yield from _cases(suite, file.answers)


def _cases(suite: Suite, answers: list[Answer]) -> Iterator[dict[str, Any]]:
    tasks = {item.id: item for item in suite.items()}
    for answer in answers:
        if not (item := tasks.get(answer.task)):
            raise ValueError(
                f"{suite.spec.name} has no task {answer.task!r}, only {', '.join(tasks)}"
            )
        judged = {each.name: each for each in item.criteria if each.judge}
        labelled = answer.met | answer.missed
        if unknown := labelled - judged.keys():
            raise ValueError(
                f"{answer.task} has no judged criterion {min(unknown)!r}, only {', '.join(judged)}"
            )
        if both := answer.met & answer.missed:
            raise ValueError(f"{answer.task}.{answer.name} has {min(both)!r} both met and missed")
        shared = {
            "suite": suite.spec.name,
            "task": answer.task,
            "kind": answer.kind,
            "question": question_text(suite.task(item, None, hinted=False).prompt),
            "reference": item.columns.get("reference"),
            "answer": answer.text,
        }
        for name in filter(labelled.__contains__, judged):
            yield shared | {
                "id": f"{answer.task}.{answer.name}.{name}".replace(" ", "-"),
                "criterion": judged[name].judge,
                "forbid": judged[name].forbid,
                "met": name in answer.met,
            }
