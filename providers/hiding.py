"""Hides secrets in a call's failure and shortens it, before it is stored or shown."""

import re

from msgspec.structs import replace

from evalq.providers import known_secrets
from evalq.providers.clouds.places import HABITS
from evalq.providers.errors import Failure
from evalq.providers.model import Access

_SHORTEST_UNMISTAKABLE = 8
_LONGEST_MESSAGE = 300
_SPACE_OR_CONTROL = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


def presentable(failure: Failure, access: Access) -> Failure:
    """Shortens the message and adds advice. Secrets are hidden first, or half could stay."""
    message = _SPACE_OR_CONTROL.sub(" ", _hidden_in_error(failure.message, access)).strip()
    if len(message) > _LONGEST_MESSAGE:
        message = message[:_LONGEST_MESSAGE] + "…"
    if failure.cause == "bad_key" and access.login:
        failure = replace(failure, advice=failure.advice or HABITS[access.login.cloud].login)
    elif failure.cause == "bad_key":
        message += f" (from {access.api_key_env})" if access.api_key_env else " (no api_key_env)"
    if failure.advice:
        message = f"{message.rstrip('.')}. To mend it, {failure.advice}"
    if refusal := failure.refusal:
        refusal = replace(refusal, body=_hidden_in_error(refusal.body, access))
    return replace(
        failure,
        refusal=refusal,
        message=message,
        advice="",
        refused=None,
        trace=_hidden_in_error(failure.trace, access),
    )


def _hidden_in_error(text: str, access: Access) -> str:
    """Also hides the call's API key if it is a plain word. In a reply, that could alter a grade."""
    text = known_secrets.hidden(text)
    for secret in filter(None, (access.api_key, *access.headers.values())):
        edge = "" if len(secret) >= _SHORTEST_UNMISTAKABLE else r"\w"
        for spelling in map(re.escape, known_secrets.spellings(secret)):
            pattern = f"(?<!{edge}){spelling}(?!{edge})" if edge else spelling
            text = re.sub(pattern, known_secrets.HIDDEN, text)
    return text
