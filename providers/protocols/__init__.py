"""One file a wire protocol. They only translate: no sockets, no retries."""

from evalq.providers.model import Protocol
from evalq.providers.protocols import anthropic, bedrock, gemini, openai_chat, openai_responses
from evalq.providers.protocols.wire import Adapter

ADAPTERS: dict[Protocol, Adapter] = {
    "openai-chat": openai_chat,
    "openai-responses": openai_responses,
    "anthropic": anthropic,
    "gemini": gemini,
    "bedrock-converse": bedrock,
}
