"""The ways in which a call, or the user's input, can be wrong."""

import shlex
from pathlib import Path
from typing import Literal

from evalq.providers.known_secrets import hidden
from evalq.providers.messages import ReplyStep, Usage, Value
from evalq.providers.whole_request import Refusal

FailureKind = Literal["rate_limited", "transient", "blocked", "invalid"]

Cause = Literal[
    # rate_limited
    "rate_limit",
    # transient
    "server_error",
    "timeout",
    "unreachable",
    "cut_connection",
    "garbled",
    # blocked
    "no_credit",
    "daily_quota",
    "bad_key",
    "unknown_model",
    "no_vision",
    "forbidden",
    "bad_certificate",
    "stopped",  # A call that an app or an episode waited for cannot be made for now.
    # invalid
    "too_long",
    "bad_image",
    "filtered",
    "app_error",
    "bad_request",  # Its kind is "blocked" if every call to the model would get the same error.
]


# The parts of a request that evalq can send in another way, if a server refuses them.
Refused = Literal["schema", "cache_marks", "tools_in_chat"]


class InputError(Exception):
    """Bad usage or input. The message names the place, the cause and the next step."""

    def __init__(self, *args: object) -> None:
        # The message may quote a cell or an error from the user's code, so secrets are hidden.
        super().__init__(*(hidden(each) if isinstance(each, str) else each for each in args))


class Failure(Value, frozen=True):
    """A call that gave no reply. `kind` decides what a worker does next, and `cause` says why."""

    kind: FailureKind
    cause: Cause
    message: str  # After `presentable`, one short line with no secret in it.
    retry_after_s: float | None = None
    until: float | None = None  # When a block is known to end, in seconds since the epoch.
    maybe_billed: bool = False  # The provider may have billed the call, and did not say how much.
    usage: Usage | None = None  # The tokens that the provider billed, although the call failed.
    streams_next: bool = False  # The connection was cut while idle, so the retry will be streamed.
    advice: str = ""  # What the user can do. `presentable` appends it to the message.
    trace: str = ""  # The traceback of a user's app, which is stored with the failed reading.
    billed_nanousd: int | None = None  # The cost that its response states.
    refused: Refused | None = None  # For `Fallbacks`. `presentable` removes it.
    refusal: Refusal | None = None  # The provider's own response to a whole request.
    steps: tuple[ReplyStep, ...] = ()  # What an episode, or an app's own calls, had done by then.


def trust_advice(folder: Path) -> str:
    if folder.resolve() == Path.cwd():
        return "If you trust this folder, run `evalq trust`."
    return f"If you trust {folder}, run `evalq trust {shlex.quote(str(folder))}`."
