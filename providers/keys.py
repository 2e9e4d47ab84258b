"""Content hashes. A change here makes users pay again for all that they have cached."""

from hashlib import sha256

import msgspec

from evalq.providers.messages import Prompt
from evalq.providers.model import Model


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:32]


def model_digest(model: Model) -> str:
    params = _whole_floats_as_ints(msgspec.to_builtins(model.params))
    covered = [model.protocol, model.base_url, model.id, params]
    return digest(msgspec.json.encode(covered, order="sorted"))


def prompt_digest(prompt: Prompt) -> str:
    # Not sorted: the order of a schema's properties is the order in which a model answers.
    return digest(msgspec.json.encode(prompt))


def call_key(model_digest: str, prompt_digest: str, repeat: int, salt: str) -> str:
    return digest(f"{model_digest}:{prompt_digest}:{repeat}:{salt}".encode())


def _whole_floats_as_ints(value: object) -> object:
    if isinstance(value, dict):
        return {name: _whole_floats_as_ints(inner) for name, inner in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() else value
