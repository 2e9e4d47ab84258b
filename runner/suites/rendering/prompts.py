"""Renders an item's messages from the suite's wording, or a variant's."""

from collections.abc import Sequence
from typing import Any

from evalq.providers.errors import InputError
from evalq.providers.messages import Image, Message, Prompt, Text
from evalq.providers.toml_files import checked
from evalq.runner.suites.answer_key.key import list_in_cell
from evalq.runner.suites.bare import CHOICES
from evalq.runner.suites.file import INPUT, Source, Turn
from evalq.runner.suites.rendering.threads import images_in, is_thread, read_thread
from evalq.runner.suites.tabular.tables import MAX_ROW_BYTES, Row
from evalq.runner.suites.templating.templates import Templates

_MOST_TURNS = 100


class Prompts:
    def __init__(self, source: Source, templates: Templates) -> None:
        self._source, self._templates = source, templates

    def render(
        self, row: Row, variant: str | None, images: Sequence[Image], schema: dict[str, Any] | None
    ) -> Prompt:
        turns, _ = self._conversation(row, variant)
        system = "\n\n".join(turn.content for turn in turns if turn.role == "system")
        thread = [turn for turn in turns if turn.role != "system"]
        if not thread and (agent := self._source.file.agent) and agent.user and not images:
            return Prompt((), system if system.strip() else None, schema)  # The user speaks first.
        if not thread or thread[-1].role != "user":
            raise InputError(
                f"{self._source.path}: for {row.place} there is no question. Give the suite a "
                "`prompt`, or end `messages` with a user's turn."
            )
        if not all(turn.content.strip() for turn in thread):
            raise InputError(f"{row.place}: the prompt comes out empty. Fill in or delete the row.")
        if sum(len(turn.content) for turn in turns) > MAX_ROW_BYTES:
            raise InputError(f"{row.place}: the prompt is over {MAX_ROW_BYTES >> 20} MB. Cut it.")
        messages = [
            Message("user" if turn.role == "user" else "assistant", (Text(turn.content),))
            for turn in thread[:-1]
        ]
        messages.append(Message("user", (*images, Text(thread[-1].content))))
        return Prompt(tuple(messages), system if system.strip() else None, schema)

    def later_turns(self, row: Row, variant: str | None) -> tuple[str, ...]:
        return tuple(self._conversation(row, variant)[1]) if self._source.file.turns else ()

    def _conversation(self, row: Row, variant: str | None) -> tuple[list[Turn], list[str]]:
        """Return the first request's messages, and the user's messages that follow it."""
        turns, said = self._turns(row, variant), self._user_turns(row)
        if said and not (turns and turns[-1].role == "user"):
            return [*turns, Turn("user", said[0])], said[1:]
        return turns, said

    def _user_turns(self, row: Row) -> list[str]:
        given = self._source.file.turns
        if not given:
            return []
        place = f"{row.place}, `turns`"
        if isinstance(given, list):
            listed: Any = [self._templates.text(each, row, "`turns`") for each in given]
        else:
            listed = self._templates.value_or_cell(given, row, "`turns`")
        turns = checked(list_in_cell(listed or [], place), list[str | int | Turn], place)
        if any(isinstance(each, Turn) and each.role != "user" for each in turns):
            raise InputError(
                f"{place}: it holds only the user's messages. For others, use `messages`."
            )
        said = [each.content if isinstance(each, Turn) else str(each) for each in turns]
        if not all(map(str.strip, said)):
            raise InputError(f"{place}: a message is empty. Fill it in, or remove it.")
        if len(said) > _MOST_TURNS or sum(map(len, said)) > MAX_ROW_BYTES:
            raise InputError(f"{place}: it is over {_MOST_TURNS} messages, or too long. Cut it.")
        return said

    def _turns(self, row: Row, variant: str | None) -> list[Turn]:
        file, text = self._source.file, self._templates.text
        own = file.variants[variant] if variant else file
        system = file.system if own.system is None else own.system
        prompt = file.prompt if own.prompt is None else own.prompt
        messages = file.messages if own.messages is None else own.messages
        turns = [Turn("system", text(system, row, "`system`"))] if system else []
        if isinstance(messages, str):
            turns += read_thread(self._own_thread(row, messages), f"{row.place}, {messages}")
        else:
            turns += [Turn(t.role, text(t.content, row, "`messages`")) for t in messages or ()]
        if thread := self._thread_as_prompt(row, prompt):
            *earlier, last = read_thread(thread, f"{row.place}, prompt")
            if prompt == CHOICES:
                question = row._replace(columns=row.columns.replaced("input", last.content))
                last = Turn(last.role, text(CHOICES, question, "`prompt`"))
            return [*turns, *earlier, last]
        # If the suite and its variant both give the question, the variant's wording wins.
        asked = bool(turns) and turns[-1].role == "user"
        if not prompt or (asked and own.messages and own.prompt is None):
            return turns
        if asked and own.prompt and own.messages is None and isinstance(messages, list):
            turns.pop()
        return [*turns, Turn("user", text(prompt, row, "`prompt`"))]

    def images_in_thread(self, row: Row, variant: str | None) -> list[object]:
        file = self._source.file
        own = file.variants[variant] if variant else file
        messages, prompt = own.messages or file.messages, own.prompt or file.prompt
        named = images_in(self._own_thread(row, messages)) if isinstance(messages, str) else []
        return named + images_in(self._thread_as_prompt(row, prompt))

    def _thread_as_prompt(self, row: Row, prompt: str | None) -> object:
        """Return the messages in the row's `input` or `prompt` column, if it is a thread."""
        column = self._source.bare.prompt_name if self._source.bare else "prompt"
        is_bare = prompt == f"{{{{ {column} }}}}" and self._source.path.suffix.lower() != ".toml"
        is_input = (prompt or "").replace(" ", "").strip() == INPUT.replace(" ", "")
        if not (is_bare or is_input or prompt == CHOICES):
            return None
        cell = row.columns.get(column if is_bare else "input")
        return cell if is_thread(cell) else None

    def _own_thread(self, row: Row, column: str) -> object:
        return self._templates.value_or_cell(column, row, "`messages`")
