"""Finds which inputs an app takes, such as `prompt` or `item`, and builds them for a call."""

import shutil
from collections.abc import Iterable
from typing import Any

import msgspec

from evalq.providers.apps.entry import INPUTS, OwnApp, RelayAddress
from evalq.providers.apps.hosts import inspect_file
from evalq.providers.apps.invoking import parameters_of
from evalq.providers.apps.templates import variables_in
from evalq.providers.errors import InputError
from evalq.providers.messages import Prompt
from evalq.providers.model import Model
from evalq.providers.protocols import openai_chat
from evalq.providers.protocols.wire import Images, Json, text_of

# The inputs that an app gets by default. `item` is left out, as it holds the expected answers.
_UNASKED = ("prompt", "messages", "tools", "schema")


def inputs_of(name: str, own: OwnApp) -> tuple[str, ...]:
    """The names of the inputs that the app takes. Raises InputError if it cannot be called."""
    entry = own.entry
    if own.function:
        return tuple(parameters_of(own.function, name))
    if entry.python:
        return inspect_file(own)
    if entry.command:
        program = entry.command[0]
        if not shutil.which(own.folder / program if "/" in program else program):
            raise InputError(f"{name}: there is no program {program} to run. Correct `command`.")
    named = variables_in([entry.url, entry.headers, entry.body], name)
    if entry.body is None and entry.method != "GET":
        named.update(_UNASKED)
    if not named:
        raise InputError(
            f"{name} would be sent the same for every item. Write {{{{ prompt }}}} in its `body` "
            "or `url`."
        )
    named.update(["relay"] if entry.relay else [])
    return tuple(each for each in INPUTS if each in named)


def values_of(
    names: Iterable[str], model: Model, prompt: Prompt, images: Images, relay: RelayAddress | None
) -> Json:
    return {it: relay if it == "relay" else _value(it, model, prompt, images) for it in names}


def plain_body(values: Json) -> Json:
    return {name: values[name] for name in _UNASKED if values.get(name)}


def _value(name: str, model: Model, prompt: Prompt, images: Images) -> Any:
    """Returns a copy of the input, since an app may change what it is given."""
    value: object
    match name:
        case "prompt":
            system = prompt.system if model.app and model.app.system_in_prompt else None
            return "\n\n".join(filter(None, [system, text_of(prompt.messages[-1])]))
        case "messages":
            value = openai_chat.encode(model, prompt, images)["messages"]
        case "session":
            return prompt.session
        case "tools":
            value = prompt.tools
        case "schema":
            value = prompt.schema
        case _:
            value = prompt.item or {}
    return msgspec.json.decode(msgspec.json.encode(value))
