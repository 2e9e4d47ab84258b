"""Keeps keys out of what is stored and shown."""

import re

import msgspec
from msgspec.structs import replace

from evalq.providers.clouds.places import HABITS
from evalq.providers.errors import Failure
from evalq.providers.messages import Reply
from evalq.providers.model import Access

_HIDDEN = "[hidden]"
# A shorter key is a placeholder such as "anything", which a model may well write.
_SHORTEST_REAL_KEY = 20
_SHORTEST_UNMISTAKABLE = 8
_LONGEST_MESSAGE = 300
_SPACE_OR_CONTROL = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


def without_key(reply: Reply, access: Access) -> Reply:
    """The one change ever made to what a model wrote."""
    if not access.api_key or len(access.api_key) < _SHORTEST_REAL_KEY:
        return reply
    hidden = stored = msgspec.json.encode(reply)
    for spelling in _spellings(access.api_key):
        hidden = hidden.replace(msgspec.json.encode(spelling)[1:-1], _HIDDEN.encode())
    return reply if hidden == stored else msgspec.json.decode(hidden, type=Reply)


def presentable(failure: Failure, access: Access) -> Failure:
    """Secrets go first, since shortening could leave half of one."""
    message = _SPACE_OR_CONTROL.sub(" ", _without_secrets(failure.message, access)).strip()
    if len(message) > _LONGEST_MESSAGE:
        message = message[:_LONGEST_MESSAGE] + "…"
    if failure.cause == "bad_key" and access.login:
        failure = replace(failure, advice=failure.advice or HABITS[access.login.cloud].login)
    elif failure.cause == "bad_key":
        message += f" (from {access.api_key_env})" if access.api_key_env else " (no api_key_env)"
    if failure.advice:
        message = f"{message.rstrip('.')}. To mend it, {failure.advice}"
    return replace(
        failure, message=message, advice="", trace=_without_secrets(failure.trace, access)
    )


def _without_secrets(text: str, access: Access) -> str:
    for secret in filter(None, (access.api_key, *access.headers.values())):
        edge = "" if len(secret) >= _SHORTEST_UNMISTAKABLE else r"\w"
        for spelling in map(re.escape, _spellings(secret)):
            pattern = f"(?<!{edge}){spelling}(?!{edge})" if edge else spelling
            text = re.sub(pattern, _HIDDEN, text)
    return text


def _spellings(secret: str) -> set[str]:
    """JSON that is kept as text, such as a tool's arguments, may escape its slashes."""
    return {secret, secret.replace("/", "\\/")}
