"""Says why a lane is paused or is losing its calls, and what to do about it."""

from datetime import datetime

from evalq.runner.runs.state.shortfall import budget_option, finishing_budget_usd, shortfall_words
from evalq.runner.words import duration
from evalq.workers.job import Run
from evalq.workers.store.state import Cuts, Ending, Pause, RunState

_PAUSES = {
    "no_credit": ("no credit left", "Add credit or raise the spending limit, then run `{resume}`."),
    "daily_quota": ("daily quota reached", "When it has reset, run `{resume}`."),
    "bad_key": ("the API key was refused", "Correct the API key, then run `{resume}`."),
    "unknown_model": ("unknown model", "Check its id and your access to it, then run `{resume}`."),
    "no_vision": (
        "the model takes no images",
        "Use a model that does, or leave this one out with --except.",
    ),
    "forbidden": ("the provider refuses these calls", "Fix that, then run `{resume}`."),
    "bad_certificate": ("the server's certificate is not trusted", "Then run `{resume}`."),
    "rate_limit": ("rate limited for too long", "Check the account's limits, then run `{resume}`."),
    "outage": ("the provider keeps failing", "When it is back, run `{resume}`."),
    "bad_request": ("every call is rejected", "Correct the suite or the settings and run again."),
    "stopped": ("a model call that it waits for could not be made", "To continue, run `{resume}`."),
    "batch_unsure": (
        "it is not known whether a batch was bought, so its calls are not sent again",
        "To check again, run `{resume}`. If that cannot tell, cancel the run first, which "
        "abandons the batch.",
    ),
    "batch_gone": (
        "the provider does not know a batch that was bought",
        "Set the API key of the account that bought it, then run `{resume}`. To buy its calls "
        "again instead, cancel the run first.",
    ),
    "batch_results_deleted": (
        "the provider has deleted a batch's results, as it does after about a month",
        "To buy its calls again, cancel the run and then run `{resume}`.",
    ),
    "unreadable": ("a worker cannot read its batch", "Then run `{resume}`."),
    "batch_fault": (
        "a fault in evalq",
        "The worker's log has the details. To continue, run `{resume}`.",
    ),
}
RUN_AGAIN = "run the command again: the calls that were answered are cached"
_OWN_LIMITS = ("timeout_s", "silence_s")  # A failure's message names the one that ended its call.


def steady_cuts(run: Run, state: RunState, index: int) -> str | None:
    lane = state.lanes[index]
    if lane.cuts is None or not lane.cuts.are_steady:
        return None
    which = "its long calls are" if lane.calls.get("reply") else "every call is"
    return _cuts_words(lane.cuts, run.lane_models[index].provider, which)


def _cuts_words(cuts: Cuts, provider: str, which: str) -> str:
    """Explains calls that are cut after the same number of seconds every time."""
    if setting := next((name for name in _OWN_LIMITS if name in cuts.message), None):
        remedy = f"Raise {setting} in evalq.toml"
    else:
        remedy = (
            "A proxy or gateway may have that time limit: raise it or, if it limits only silence, "
            "set `stream = true`"
        )
    return (
        f"{which} cut after about {duration(cuts.after_ms / 1000)} "
        f"({provider}: {cuts.message.rstrip('.')}). Each may be billed in full, so evalq does not "
        f"keep buying them. {remedy}; or start a new run with a lower max_output_tokens or effort."
    )


def after_cuts(run: Run) -> str:
    if run.relayed:
        return f"Once that is changed, {RUN_AGAIN}."
    return f"Once that is changed, `evalq resume {run.name}` tries one call before the rest."


def pause_reason(run: Run, state: RunState, index: int, pause: Pause) -> str:
    provider, cuts = run.lane_models[index].provider, state.lanes[index].cuts
    if pause.cause == "cut" and cuts:
        return f"{_cuts_words(cuts, provider, 'every call is')} {after_cuts(run)}"
    if pause.cause == "budget":
        if losses := steady_cuts(run, state, index):
            return f"{shortfall_words(state)}. Before you raise it: {losses}"
        if run.relayed:
            return f"{shortfall_words(state)}. To go on with a new budget, {RUN_AGAIN}."
        option = budget_option(finishing_budget_usd(run, state) or 0)
        return f"{shortfall_words(state)}. `evalq resume {run.name} {option}` should finish it."
    what, advice = _PAUSES[pause.cause]
    said = f" ({provider}: {pause.message.rstrip('.')})" if pause.message else ""
    if pause.until_ms:
        moment = datetime.fromtimestamp(pause.until_ms / 1000).astimezone()
        what = f"{what}, until {moment:%Y-%m-%d %H:%M %Z}"
        goes_on = "A background run continues by itself then. Otherwise, run `{resume} --wait`."
        advice = advice if run.relayed else goes_on
    if run.relayed:
        return f"{what}{said}. {advice.replace('run `{resume}`', RUN_AGAIN)}"
    return f"{what}{said}. {advice.format(resume=f'evalq resume {run.name}')}"


def ending_of(run: Run, state: RunState, cause: str, lane_id: str | None) -> Ending:
    """How a relay's run ends, if a call on this lane could not be answered for this cause."""
    index = run.lane_ids.index(lane_id) if lane_id else None
    if index is not None and (pause := state.lanes[index].pause):
        return Ending(cause, pause_reason(run, state, index, pause), lane_id)
    if cause == "no_worker":
        advice = f"Set it here, or start `evalq worker` where it is set. Then {RUN_AGAIN}."
        return Ending(cause, f"no worker has this model's API key. {advice}", lane_id)
    return Ending(cause, f"it was stopped. To go on, {RUN_AGAIN}.", lane_id)
