"""Makes the server's responses, as HTML or as JSON."""

from datetime import datetime

import msgspec
from aiohttp import web

from evalq.runner.report.environment import templates_of
from evalq.runner.runs.state.progress import state_words
from evalq.runner.runs.tags import tags_text

PAGE_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"

_templates = templates_of("evalq.runner.web")
_templates.filters |= {
    "state_words": state_words,
    "tags_text": tags_text,
    "number": "{:,.0f}".format,
    "moment": lambda seconds: f"{datetime.fromtimestamp(seconds).astimezone():%b %d, %H:%M %Z}",
}


def render(template: str, status: int = 200, /, **values: object) -> web.Response:
    html = _templates.get_template(template).render(values, status=status)
    return as_html(html, PAGE_POLICY, status)


def as_html(text: str, policy: str, status: int = 200) -> web.Response:
    headers = {"Content-Security-Policy": policy}
    return web.Response(text=text, status=status, content_type="text/html", headers=headers)


def as_json(value: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(body=body, status=status, content_type="application/json")
