"""Which protocol and action a request's path stands for."""

import re
from functools import lru_cache
from typing import NamedTuple

from evalq.providers.model import Protocol
from evalq.providers.whole_request import Action

# kaggle-benchmarks puts /openapi or /genai before the vendors' own paths.
_PATH = re.compile(r"(?P<kaggle>/openapi|/genai)?(?P<version>/v1(beta|alpha)?)*/(?P<rest>.*?)/?")
_FIXED: dict[str, tuple[Protocol, Action]] = {
    "chat/completions": ("openai-chat", "generate"),
    "embeddings": ("openai-chat", "embed"),
    "responses": ("openai-responses", "generate"),
    "responses/input_tokens": ("openai-responses", "count_tokens"),
    "messages": ("anthropic", "generate"),
    "messages/count_tokens": ("anthropic", "count_tokens"),
}
_GEMINI_METHODS: dict[str, Action] = {
    "generateContent": "generate",
    "streamGenerateContent": "generate",
    "countTokens": "count_tokens",
    "embedContent": "embed",
    "batchEmbedContents": "embed_many",
}
SERVED = (
    "Chat Completions, Responses, Anthropic's Messages, Gemini's generateContent, embeddings, "
    "token counts and the list of models"
)


class RelayRoute(NamedTuple):
    protocol: Protocol
    action: Action
    model: str | None = None  # Gemini names the model, and asks for a stream, in the path.
    streams: bool = False
    from_kaggle: bool = False


@lru_cache(maxsize=256)
def route_of(path: str) -> RelayRoute | None:
    """The route of a POST."""
    if not (found := _PATH.fullmatch(path)):
        return None
    if fixed := _FIXED.get(found["rest"]):
        return RelayRoute(*fixed, from_kaggle=bool(found["kaggle"]))
    name, _, method = found["rest"].rpartition(":")
    if name.startswith("models/") and (action := _GEMINI_METHODS.get(method)):
        return RelayRoute(
            "gemini", action, name.removeprefix("models/"), method.startswith("stream")
        )
    return None


def listed_model(path: str) -> str | None:
    """For a GET of the list of models, "". For a GET of one model, its name. Otherwise None."""
    found = _PATH.fullmatch(path)
    first, _, name = found["rest"].partition("/") if found else ("", "", "")
    return name if first == "models" else None
