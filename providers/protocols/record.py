"""Everything that evalq needs to know about one wire protocol, as one record."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any

from evalq.providers.messages import Prompt
from evalq.providers.model import Access, Gauges, Model, Protocol
from evalq.providers.protocols.batches.wire import BatchAdapter
from evalq.providers.protocols.cache_marks import CacheMarks
from evalq.providers.protocols.images import IMAGE_RULES, ImageRule
from evalq.providers.protocols.limits import gauges_in_headers
from evalq.providers.protocols.signs import Sign
from evalq.providers.protocols.stops import Ending
from evalq.providers.protocols.streams.events import Stream
from evalq.providers.protocols.wire import Decoded, Endpoint, Images, Json


def _ids_under_data(body: Any) -> list[str]:
    """Reads a list of models in OpenAI's form. Together sends it without the `data` wrapper."""
    return [str(each["id"]) for each in (body if isinstance(body, list) else body["data"])]


@dataclass(frozen=True, kw_only=True)
class WireProtocol:
    """Only the first three fields are required."""

    # The path and headers of a call.
    endpoint: Callable[[Model, Access], Endpoint]
    # The JSON body of a call.
    encode: Callable[[Model, Prompt, Images], Json]
    # Reads a response's JSON body. If it raises, the response counts as garbled and is retried.
    decode: Callable[[Model, Json], Decoded]

    # Reads a streamed response. Without it, calls are never streamed.
    stream: type[Stream] | None = None
    # Speaks the vendor's batch API. Without it, a run with --batch makes ordinary calls.
    batch: BatchAdapter | None = None
    # How many tokens an image counts as, and which images and PDFs are accepted.
    image_rule: ImageRule = IMAGE_RULES["openai"]
    # The parameters that `encode` sends. The plan tells the user about any other that is set.
    params: tuple[str, ...] = ("temperature", "top_p", "seed", "stop")
    # The quirks that change what `encode` asks the model, and so must be part of the cache key.
    request_quirks: tuple[str, ...] = ()
    # What to add to a request to ask for any JSON object, when a schema cannot be sent.
    json_mode: Json | None = None
    # Whether this prompt's schema has to be sent as text, although the model can enforce others.
    cannot_enforce_schema: Callable[[Model, Prompt], bool] = lambda model, prompt: False
    # How to mark a prefix for the provider's prompt cache. Without it, nothing is marked.
    cache_marks: CacheMarks | None = None
    # Turns the path of a call into the path that lists the provider's models, for `evalq doctor`.
    models_path: Callable[[str], str] | None = None
    # Reads the model ids from that list.
    model_ids: Callable[[Any], list[str]] = _ids_under_data

    # Gateways pass on other vendors' stop reasons, errors and rate-limit headers, so all protocols
    # share the tables in `stops.py`, `signs.py` and `limits.py`. These three fields are for what
    # only this protocol says, and they take precedence.
    stop_reasons: Mapping[str, Ending] = field(default_factory=dict)
    error_signs: tuple[Sign, ...] = ()
    read_limits: Callable[[Mapping[str, str]], Gauges | None] = gauges_in_headers


@cache
def protocol_named(name: Protocol) -> WireProtocol:
    """Imports the protocol's module on first use, so that start-up loads no unused adapter."""
    found: WireProtocol = import_module(f"{__package__}.{name.replace('-', '_')}").PROTOCOL
    return found
