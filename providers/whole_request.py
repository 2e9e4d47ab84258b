"""A request that another program wrote, which evalq sends on without translating it."""

from typing import Literal

from evalq.providers.messages import Value
from evalq.providers.model import Protocol

# What a request asks for. The last two are Gemini's, which has a route for one text and for many.
Action = Literal["generate", "count_tokens", "embed", "embed_many"]


class WholeRequest(Value, frozen=True):
    protocol: Protocol
    action: Action
    body: str  # JSON, with the provider's id for the model and without the stream fields.
    headers: dict[str, str] = {}  # The caller's headers that choose a version or a beta feature.
    # Sent instead of `body` if the provider has forgotten the earlier response that `body` names.
    # It spells out the whole conversation.
    standalone: str | None = None
    streamable: bool = False  # Nothing that it asks for is lost if its reply is streamed to evalq.


class Refusal(Value, frozen=True):
    """A provider's own error response, to be given back to the program that sent the request."""

    status: int
    body: str
