"""Cache keys, which are hashes of a call's content. Changing them makes users pay again."""

from hashlib import sha256

import msgspec
from msgspec.structs import replace

from evalq.providers.messages import Prompt
from evalq.providers.model import Model, Quirks
from evalq.providers.protocols.record import protocol_named

_DIGITS = 32
_ONLY_WITH_A_SCHEMA_OR_TOOLS = ("routes", "schema_form")


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:_DIGITS]


def model_digest(model: Model, typed: bool = True) -> str:
    """The model's part of a cache key. `typed` says whether the call has a schema or tools."""
    params = _whole_floats_as_ints(msgspec.to_builtins(model.params))
    covered = [model.protocol, model.base_url, model.id, params]
    if quirks := {
        name: getattr(model.quirks, name)
        for name in model.keyed_quirks
        if typed or name not in _ONLY_WITH_A_SCHEMA_OR_TOOLS
    }:
        covered.append(quirks)
    if model.version or model.app:
        covered.append({"version": model.version, "scope": model.app and model.app.scope})
    if model.agent:
        covered.append({"agent": model.agent.scope})
    return digest(msgspec.json.encode(covered, order="sorted"))


def keyed_apart_from(model: Model, other: Quirks) -> Model:
    """Adds to the model's cache keys each quirk that makes its requests differ from `other`'s."""
    names = {"schema_form", *protocol_named(model.protocol).request_quirks}
    if not model.params.effort:
        names.discard("effort_form")
    differing = [name for name in names if getattr(model.quirks, name) != getattr(other, name)]
    return replace(model, keyed_quirks=tuple(sorted(differing)))


def prompt_digest(prompt: Prompt) -> str:
    # Fields are not sorted, because a model answers a schema's properties in the order given.
    return digest(msgspec.json.encode(prompt))


class GrowingDigest:
    """The `prompt_digest` of a conversation as it grows, with each message hashed only once."""

    _OPENING = b'{"messages":['

    def __init__(self) -> None:
        self._hash, self._count = sha256(self._OPENING), 0

    def of(self, prompt: Prompt) -> str:
        """The prompt's messages must begin with those of the prompt that was passed last."""
        for message in prompt.messages[self._count :]:
            self._hash.update((b"," if self._count else b"") + msgspec.json.encode(message))
            self._count += 1
        rest = msgspec.json.encode(replace(prompt, messages=())).removeprefix(self._OPENING)
        whole = self._hash.copy()
        whole.update(rest)
        return whole.hexdigest()[:_DIGITS]


def call_key(model_digest: str, prompt_digest: str, repeat: int, salt: str) -> str:
    return digest(f"{model_digest}:{prompt_digest}:{repeat}:{salt}".encode())


def _whole_floats_as_ints(value: object) -> object:
    if isinstance(value, dict):
        return {name: _whole_floats_as_ints(inner) for name, inner in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() else value
