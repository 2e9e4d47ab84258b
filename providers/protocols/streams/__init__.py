"""Each protocol's stream, folded into the body that a whole response would have had."""

from evalq.providers.model import Protocol
from evalq.providers.protocols.streams.anthropic import MessagesStream
from evalq.providers.protocols.streams.bedrock import ConverseStream
from evalq.providers.protocols.streams.events import Stream
from evalq.providers.protocols.streams.gemini import GeminiStream
from evalq.providers.protocols.streams.openai_chat import ChatStream
from evalq.providers.protocols.streams.openai_responses import ResponsesStream

STREAMS: dict[Protocol, type[Stream]] = {
    "openai-chat": ChatStream,
    "openai-responses": ResponsesStream,
    "anthropic": MessagesStream,
    "gemini": GeminiStream,
    "bedrock-converse": ConverseStream,
}
