"""A reply that evalq's own output cap cut off is asked for once more, with a higher cap.

Both replies stay in the reading's list of calls, since both were paid for. If the server refuses
the higher cap, an empty reply is cached that says so, and no later run sends that request again.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from evalq.providers.errors import Failure
from evalq.providers.messages import Reply, Usage
from evalq.providers.model import DEFAULT_OUTPUT_CAP, TIMEOUT_S, Model
from evalq.workers.job import StoredReply

HIGHER_CAP = 65_536
HIGHER_TIMEOUT_S = TIMEOUT_S * HIGHER_CAP / DEFAULT_OUTPUT_CAP
REFUSAL = StoredReply(Reply("", "truncated", Usage(0, 0), second_ask="refused"), cost_nanousd=0)


def is_cut_off(reply: Reply) -> bool:
    """Whether the output cap cut this reply off, and it has not yet been asked for again.

    An episode has made its own second asks.
    """
    return reply.stop == "truncated" and not (reply.second_ask or reply.steps)


def with_higher_cap(model: Model) -> Model:
    return replace(model, params=replace(model.params, max_output_tokens=HIGHER_CAP))


def refuses_the_cap(failure: Failure) -> bool:
    """Whether the server rejected a second ask for its cap, since it accepted the same prompt.

    Temporary failures, and problems with the account, are retried or pause the lane as usual. So
    is a whole batch that was rejected, since another of its calls may be at fault.
    """
    return failure.kind != "transient" and failure.cause in ("bad_request", "too_long", "filtered")


def standing_replies(replies: Sequence[Reply]) -> Sequence[Reply]:
    """The replies that count: each second reply takes the place of the one that was cut off."""
    if not any(reply.second_ask for reply in replies):
        return replies
    return [call.reply for call in standing_calls([StoredReply(reply) for reply in replies])]


def standing_calls(calls: Sequence[StoredReply]) -> list[StoredReply]:
    """Like `standing_replies`, but a second reply carries the cost and tokens of both calls."""
    standing: list[StoredReply] = []
    for call in calls:
        if call.reply.second_ask and standing:  # In a relay's run, each call stands alone.
            standing[-1] = _as_one_call(standing[-1], call)
        else:
            standing.append(call)
    return standing


def _as_one_call(first: StoredReply, second: StoredReply) -> StoredReply:
    if second.reply.second_ask == "refused":
        return first
    one, other = first.reply.usage, second.reply.usage
    usage = one and other and one.plus(other)
    cost = None
    if first.cost_nanousd is not None and second.cost_nanousd is not None:
        cost = first.cost_nanousd + second.cost_nanousd
    # The latency stays the second call's: it is how long the model takes to give this answer.
    return StoredReply(replace(second.reply, usage=usage, second_ask=None), cost, second.latency_ms)
