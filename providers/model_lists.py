"""Asks a provider which models it has. It costs nothing."""

import re
from contextlib import suppress
from typing import Any

from evalq.providers.errors import Failure
from evalq.providers.http import Http
from evalq.providers.model import Access, Model
from evalq.providers.protocols import ADAPTERS
from evalq.providers.protocols.wire import ODD_SHAPE, Endpoint, parsed

_MAX_BYTES = 32 * 2**20
_NOT_FOR_CHAT = re.compile(
    "embed|rerank|moderation|guard|whisper|transcribe|tts|speech|audio|realtime|-live|ocr"
    "|image|dall-e|sora|veo|lyria|video|davinci|babbage",
    re.IGNORECASE,
)


async def listed_ids(http: Http, model: Model, access: Access) -> list[str] | None:
    """Of the chat models at `model`'s provider. None if it gives no list."""
    if model.protocol == "bedrock-converse" or model.quirks.vertex:
        return None  # Their lists are at other addresses, and need other permissions.
    path, headers = ADAPTERS[model.protocol].endpoint(model, access)
    if model.protocol == "anthropic":
        path = path.removesuffix("/messages") + "/models?limit=1000"
    elif model.protocol == "gemini":
        path = path.partition("/models/")[0] + "/models?pageSize=1000"
    else:
        path = "/models"
    response = await http.request("GET", access, Endpoint(path, headers), None, _MAX_BYTES)
    if not isinstance(response, Failure) and response.status == 200:
        with suppress(*ODD_SHAPE):
            return [name for name in _ids(parsed(response.body)) if not _NOT_FOR_CHAT.search(name)]
    return None


def _ids(body: Any) -> list[str]:
    if isinstance(body, list):  # Together's has no wrapper.
        body = {"data": body}
    if "data" in body:
        return [str(each["id"]) for each in body["data"]]
    return [
        each["name"].removeprefix("models/")
        for each in body["models"]
        if "generateContent" in each.get("supportedGenerationMethods", ["generateContent"])
    ]
