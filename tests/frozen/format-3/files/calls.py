"""Calls models through the relay: as a program, and as an app."""

import json
import os
from urllib.request import Request, urlopen

HELLO = [{"role": "user", "content": "Hello."}]


def post(base_url, api_key, path, **body):
    headers = {"Authorization": f"Bearer {api_key}", "Content-Type": "application/json"}
    with urlopen(Request(base_url + path, json.dumps(body).encode(), headers)) as response:
        return json.load(response)


def answer(prompt, relay):
    asked = {"model": "sim/alder-nano", "messages": [{"role": "user", "content": prompt}]}
    reply = post(relay.base_url, relay.api_key, "/chat/completions", **asked)
    return reply["choices"][0]["message"]["content"]


if __name__ == "__main__":
    at = os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"]
    for _ in range(2):
        post(*at, "/chat/completions", model="sim/alder-nano", messages=HELLO)
    post(*at, "/responses", model="sim/birch-nano", input="Hello.")
    post(*at, "/messages", model="sim/cedar-nano", messages=HELLO, max_tokens=50)
