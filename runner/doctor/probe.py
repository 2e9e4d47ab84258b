"""Checks a model's API key, settings and abilities with at most two tiny calls."""

import asyncio
import base64
import io
import time

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from PIL import Image as Picture

from evalq.providers.client import Client
from evalq.providers.errors import Cause, Failure
from evalq.providers.keys import digest
from evalq.providers.messages import Guess, Hint, Image, Message, Prompt, Reply, Text
from evalq.providers.model import Access, Gauges, Model
from evalq.providers.prices import cost_nanousd, rates
from evalq.workers.replies import without_reasoning

_TIMEOUT_S = 45
_LONGEST_WAIT_S = 5
_IMAGE_CAP = 2048  # Enough tokens for reasoning, while stopping a small model that rambles.
_COLOUR, _SIDE = "yellow", 224

_PLAIN = Prompt((Message("user", (Text("What is 2 + 3? Reply with the number alone."),)),))
# This prompt does not mention JSON, so a JSON reply shows that the schema is enforced.
_TYPED = Prompt(
    (Message("user", (Text("What is 2 + 3?"),)),),
    schema={
        "type": "object",
        "properties": {"answer": {"type": "integer"}},
        "required": ["answer"],
        "additionalProperties": False,
    },
)
# These hints tell simulated models the right answers.
_HINT_OF_THE_SUM = Hint({"answer": Guess(5, canary=True)})
_HINT_OF_THE_IMAGE = Hint(sentences=(Guess(_COLOUR, canary=True),))

# Failures that a retry without the schema cannot cure. Any other may be caused by the schema: for
# example, a router answers 404 if none of its providers supports one.
_STOPS_EVERY_CALL = ("bad_key", "no_credit", "daily_quota", "unreachable", "timeout")
_STEPS: dict[Cause, str] = {
    "bad_key": "set a valid API key in the environment or in .env",
    "no_credit": "add credit, or raise the spending limit, in your account with the provider",
    "daily_quota": "wait for the quota's next day, or ask the provider for a higher tier",
    "unknown_model": "correct the model's id, and check that base_url is complete, with its /v1",
    "forbidden": "ask for access to this model in your account with the provider",
    "rate_limit": "try again in a minute, or ask the provider for a higher limit",
    "unreachable": "start the server, or check base_url, the network and HTTPS_PROXY",
    "timeout": "check that the server is not busy, or name a lower effort after the model's @",
    "garbled": "check `protocol` and `base_url` in evalq.toml",
    "server_error": "try again later; if it lasts, read the server's log or its status page",
    "cut_connection": "check base_url (http or https) and any proxy, and try again",
    "app_error": "correct the app, unless it only fails on a question unlike your items",
    "no_vision": "set vision = false on the model, so that suites with images leave it out",
}
_USUAL_STEP = "check the model's settings and params in evalq.toml"
_SCHEMA_STEP = 'set quirks = { schema_form = "json_mode" } on the model, or "prompt"'


class Checkup(Struct):
    """A model's results. `ok` means that a call was answered. An untested ability is None."""

    ok: bool = False
    reason: str | None = None
    cause: Cause | None = None
    vision: bool | None = None
    schema: bool | None = None
    limits: dict[str, float] = {}  # The per-minute limits that the provider announced.
    input_usd: float | None = None
    output_usd: float | None = None
    latency_s: float | None = None
    answered_by: str | None = None
    calls: int = 0
    spent_usd: float = 0.0
    notes: list[str] = []
    checked: bool = True  # False if only a shared Redis's workers may have its API key.


class _Answer(Struct):
    answer: int


class Probe:
    """Tests one model. The first call uses a run's parameters, so it is refused if a run's would
    be."""

    def __init__(self, client: Client, model: Model, access: Access) -> None:
        self._client, self._model = client, model
        self._access = replace(access, timeout_s=min(access.timeout_s, _TIMEOUT_S))
        self._found = Checkup()
        if price := rates(model):
            self._found.input_usd, self._found.output_usd = price.input, price.output

    async def check(self, *, abilities: bool) -> Checkup:
        first = await self._call(_TYPED if abilities else _PLAIN)
        if isinstance(first, Reply):
            if abilities:
                self._note_schema(first)
                await self._try_an_image()
        elif first.cause in _STOPS_EVERY_CALL:
            self._fail(first)
        else:
            await self._ask_plainly(first, after_a_schema=abilities)
        return self._found

    async def _ask_plainly(self, first: Failure, *, after_a_schema: bool) -> None:
        await asyncio.sleep(min(first.retry_after_s or 0, _LONGEST_WAIT_S))
        second = await self._call(_PLAIN)
        if isinstance(second, Failure):
            self._fail(second)
        elif after_a_schema and first.kind in ("blocked", "invalid"):
            self._found.schema = False
            self._found.notes.append(f"A schema is refused: {_mended(first, _SCHEMA_STEP)}")
        else:
            self._found.notes.append(
                f"Its first call failed, and a run would retry: {_mended(first)}"
            )

    def _note_schema(self, reply: Reply) -> None:
        if reply.schema_in_prompt:
            self._found.schema = False
            self._found.notes.append("A schema is refused, so a run will put it in the prompt.")
            return
        if self._is_cut_short(reply):
            return
        try:
            msgspec.json.decode(without_reasoning(reply).text, type=_Answer)
            self._found.schema = True
        except ValueError:
            self._found.schema = False
            if self._model.quirks.schema_form == "native":
                self._found.notes.append(f"It ignored a schema. To mend it, {_SCHEMA_STEP}.")

    async def _try_an_image(self) -> None:
        if not self._model.vision:
            self._found.vision = False
            return
        png = io.BytesIO()
        Picture.new("RGB", (_SIDE, _SIDE), _COLOUR).save(png, "PNG")
        data = png.getvalue()
        image = Image(digest(data), "image/png", _SIDE, _SIDE, len(data))
        question = Text("What colour is this image? Reply with one word.")
        params = self._model.params
        cap = min(params.max_output_tokens or _IMAGE_CAP, _IMAGE_CAP)
        self._model = replace(self._model, params=replace(params, max_output_tokens=cap))
        outcome = await self._call(
            Prompt((Message("user", (image, question)),)), {image.digest: base64.b64encode(data)}
        )
        if isinstance(outcome, Reply):
            self._note_sight(outcome)
        elif outcome.kind == "invalid" or outcome.cause in ("no_vision", "bad_request"):
            self._found.vision = False
            self._found.notes.append(
                f"An image is refused: {_mended(outcome, _STEPS['no_vision'])}"
            )
        else:
            self._found.notes.append(f"Images could not be tried: {_mended(outcome)}")

    def _note_sight(self, reply: Reply) -> None:
        if _COLOUR in reply.text.lower():
            self._found.vision = True
        elif reply.stop == "done":
            self._found.vision = False
            self._found.notes.append(
                f"It took a {_COLOUR} image and did not name the colour, so the server may drop "
                f"images. If it does, {_STEPS['no_vision']}."
            )

    def _is_cut_short(self, reply: Reply) -> bool:
        if reply.stop == "truncated":
            self._found.notes.append("It ran out of tokens on 2 + 3. Raise `max_output_tokens`.")
        return reply.stop != "done"

    async def _call(
        self, prompt: Prompt, images: dict[str, bytes] | None = None
    ) -> Reply | Failure:
        found, started = self._found, time.monotonic()
        hint = _HINT_OF_THE_IMAGE if images else _HINT_OF_THE_SUM
        outcome, gauges = await self._client.send(
            self._model, self._access, prompt, images or {}, hint
        )
        found.calls += 1
        found.limits |= _announced(gauges)
        cost = cost_nanousd(self._model, outcome.usage, outcome.billed_nanousd)
        found.spent_usd += (cost or 0) / 1e9
        if isinstance(outcome, Reply) and not found.ok:
            found.ok, found.answered_by = True, outcome.answered_by
            found.latency_s = round(time.monotonic() - started, 3)
        return outcome

    def _fail(self, failure: Failure) -> None:
        self._found.cause, self._found.reason = failure.cause, _mended(failure)


def _announced(gauges: Gauges | None) -> dict[str, float]:
    named = msgspec.structs.asdict(gauges) if gauges else {}
    return {name: gauge.limit for name, gauge in named.items() if gauge}


def _mended(failure: Failure, step: str | None = None) -> str:
    """Return the failure's message, followed by the step that fixes it."""
    message = failure.message.rstrip(".")
    if "To mend it, " in message:
        return f"{message}."
    return f"{message}. To mend it, {step or _STEPS.get(failure.cause, _USUAL_STEP)}."
