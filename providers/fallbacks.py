"""Asks in another way when a server refuses part of a request, so that no setting is needed.

A refused request is free. The call keeps its cache key, since it asks the model the same thing.
"""

import msgspec
from msgspec.structs import replace

from evalq.providers.errors import Failure, Refused
from evalq.providers.messages import Prompt, Reply
from evalq.providers.model import Model
from evalq.providers.protocols.record import protocol_named


class Fallbacks:
    """Remembers what each server has refused, for as long as this process lives."""

    def __init__(self) -> None:
        self._refusals: set[int] = set()

    def applied(self, model: Model, prompt: Prompt) -> Model:
        """The model, changed so that its request avoids what the server is known to refuse."""
        quirks, protocol = model.quirks, model.protocol
        if prompt.schema and (
            self._refuses(model, prompt, "schema")
            or protocol_named(protocol).cannot_enforce_schema(model, prompt)
        ):
            quirks = replace(quirks, schema_form="prompt")
        if self._refuses(model, prompt, "cache_marks"):
            quirks = replace(quirks, marks_cache=False)
        if prompt.tools and protocol == "openai-chat":
            # Another worker may have made this conversation's earlier calls. A turn from the
            # Responses API is a JSON list, and one from Chat Completions is an object.
            began_there = any((each.native or "").startswith("[") for each in prompt.messages)
            if began_there or self._refuses(model, prompt, "tools_in_chat"):
                protocol = "openai-responses"
        if quirks is model.quirks and protocol == model.protocol:
            return model
        return replace(model, quirks=quirks, protocol=protocol)

    def note(self, model: Model, prompt: Prompt, failure: Failure) -> None:
        if failure.refused:
            self._refusals.add(_identity(model, prompt, failure.refused))

    def _refuses(self, model: Model, prompt: Prompt, what: Refused) -> bool:
        return bool(self._refusals) and _identity(model, prompt, what) in self._refusals


def with_fallback_noted(reply: Reply, model: Model, sent: Model) -> Reply:
    """Records that the schema was not enforced, so that the run's results can say so."""
    fell_back = sent.quirks.schema_form != model.quirks.schema_form
    return replace(reply, schema_in_prompt=True) if fell_back else reply


def _identity(model: Model, prompt: Prompt, what: Refused) -> int:
    """A server may refuse one schema as too complex and enforce another, so each counts alone."""
    schema = msgspec.json.encode(prompt.schema) if what == "schema" else None
    return hash((model.base_url, model.id, model.params.effort, what, schema))
