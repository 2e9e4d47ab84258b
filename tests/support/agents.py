"""A provider whose scripted models can call tools, and a shop for them to work in."""

import json

import evalq
from tests.support.scripted import ScriptedProvider

CALL_USD = 200e-6  # What each scripted call costs, at the prices of `lab`.
SHOP = '''
import os, pathlib

class Shop:
    def __init__(self, item):
        self.item, self.refunded = item, []
        with open("made.log", "a") as log:
            log.write(f"{item['id']}\\n")

    def find(self, order: str) -> dict:
        """Look an order up."""
        if order != self.item["order"]:
            raise KeyError(order)
        return {"order": order, "status": "delivered"}

    def refund(self, order: str):
        """Pay it back."""
        self.refunded.append(order)
        return "Refunded."

    def state(self):
        return {"refunded": self.refunded}
'''
SUITE = {
    "prompt": "Refund {{ order }}",
    "agent": {"tools": "shop.py:Shop"},
    "checks": {"refunded": {"grade": "json", "on": "extra.state.refunded"}},
}


def orders(count=1):
    return [{"id": f"o{n}", "order": f"A{n}", "refunded": [f"A{n}"]} for n in range(count)]


def with_agent(suite=SUITE, **settings):
    return suite | {"agent": suite["agent"] | settings}


def run(suite=SUITE, models="lab/m", items=None, **options):
    return evalq.run(suite, models, items=items or orders(), progress=False, **options)


def call(name, **arguments):
    return {"name": name, "arguments": json.dumps(arguments)}


def turn_of(request):
    return sum(message["role"] == "assistant" for message in request["messages"])


def in_turns(*replies):
    """A model that gives these replies in order, and then repeats the last."""
    return lambda request: replies[min(turn_of(request), len(replies) - 1)]


def refunding(request):
    asked = next(it["content"] for it in request["messages"] if it["role"] == "user")
    order = asked.split()[-1]
    return in_turns(call("find", order=order), call("refund", order=order), "Done.")(request)


def results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


class ToolProvider(ScriptedProvider):
    """`models[ID]` takes a request, and returns text, one or more calls, or an HTTP status."""

    def respond(self, request):
        reply, reason = self.models[request["model"]](request), "stop"
        if isinstance(reply, int):
            return reply, {"error": {"message": "The script refuses this."}}
        usage = {"prompt_tokens": 100, "completion_tokens": 25}
        if isinstance(reply, tuple):  # The reply is cut off at the cap.
            reply, reason, usage["completion_tokens"] = reply[0], "length", request["max_tokens"]
        message = {"role": "assistant", "content": reply if isinstance(reply, str) else None}
        if not isinstance(reply, str):
            calls = enumerate(reply if isinstance(reply, list) else [reply])
            message["tool_calls"] = [
                {"id": f"c{turn_of(request)}_{n}", "type": "function", "function": each}
                for n, each in calls
            ]
        choice = {"message": message, "finish_reason": reason}
        return 200, {"model": request["model"], "choices": [choice], "usage": usage}
