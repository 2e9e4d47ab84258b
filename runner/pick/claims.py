"""A pick's answer in words: what it is sure of, and what it is not."""

import math

from evalq.runner.pick.evidence import Evidence
from evalq.runner.pick.picker import Picker
from evalq.runner.runs.state.status import RunStatus
from evalq.runner.words import counted, listed

_SURE = "at most a 5% chance of being wrong"


def claims(picker: Picker, decided: bool) -> list[str]:
    """Return sentences that give the pick's answer first, and then its limits."""
    goal, leader = picker.goal, picker.round.leader
    bar = goal.at_least
    title = "best model" if bar is None else f"cheapest model that scores {bar:g} or more"
    if not decided:
        return [f"Not decided. So far the {title} is {leader}." if leader else "Not decided."]
    if goal.new_items:
        return _of_new_items(picker)
    items = counted(picker.evidence[0].population, "item")
    answer = f"The {title} is {leader}" if leader else f"No model scores {bar:g} or more"
    found = [f"{answer}, on these {items} and replies ({_SURE})."]
    beyond = {each.model: each.new_item_bounds for each in picker.evidence}
    if leader is None:
        if maybe := [model for model, (_, high) in beyond.items() if high >= (bar or 0)]:
            found.append(f"On new items like these, {listed(maybe)} might reach it.")
        return found
    low, _ = beyond.pop(leader)
    needed = max((high for _, high in beyond.values()), default=0) if bar is None else bar
    text = f"On new items like these, it scores at least {math.floor(low * 100) / 100:.2f}"
    if low < needed:
        claim = "is the best" if bar is None else f"reaches {bar:g}"
        text += f", which does not prove that it {claim} on them. To require that, add --new-items"
    return [*found, f"{text}."]


def _of_new_items(picker: Picker) -> list[str]:
    bar, leader = picker.goal.at_least, picker.round.leader
    unproven = [model for model, why in picker.round.dropped.items() if why == "unproven"]
    claim = "to be the best" if bar is None else f"to score {bar:g} or more"
    if leader:
        which = "model" if bar is None else "cheapest model"
        found = [f"The {which} shown {claim} on new items like these is {leader} ({_SURE})."]
    else:
        found = [f"No model is shown {claim} on new items like these."]
    if unproven:
        found.append(
            f"The items ran out before {listed(unproven)} could be decided. Add more items."
        )
    return found


def verdict_words(picker: Picker, model: Evidence, status: RunStatus) -> str:
    verdict, lane = picker.verdict(model), status.models[model.model]
    best = picker.goal.at_least is None
    if verdict == "under":
        return f"dropped: under {picker.goal.at_least:g}"
    if verdict == "unproven":
        return "dropped: too few items to tell"
    if verdict == "worse":
        return "dropped: another scores more"
    if verdict == "dearer":
        why = "no better" if best else "costs more" if model.priced else "cost unknown"
        return f"dropped: {why}"
    if model.paused and lane.cause:
        return f"{verdict}, paused: {lane.cause.replace('_', ' ')}"
    return f"{verdict}, {model.ungraded} ungraded or unclear" if model.ungraded else verdict


def outer_bounds(model: Evidence) -> tuple[float, float]:
    """Return the model's bounds rounded outwards, so that the printed figures still hold."""
    return math.floor(model.lower * 1000) / 1000, math.ceil(model.upper * 1000) / 1000
