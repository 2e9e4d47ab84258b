"""What a simulated model says: it follows the hint as often as its skill allows."""

import base64
import math
import random
import string
import struct
import zlib
from typing import Any

import msgspec

from evalq.providers.messages import Guess, Hint
from evalq.providers.simulator.exchange import Json, Question, SimulatedAnswer
from evalq.providers.simulator.roster import Behaviour

_CHARACTERS_A_TOKEN = 4
_PIXELS_A_TOKEN = 850
_TOKENS_OF_OTHER_IMAGES = 1000
_PNG_IN_BASE64 = "iVBORw0KGgo"
# Items that are hard for one model tend to be hard for others, and a repeat may go another way.
_SHARED_LUCK, _FRESH_LUCK = 0.3, 0.1
_EFFORTS = {"none": 0.0, "minimal": 0.1, "low": 0.4, "high": 2.0, "xhigh": 3.0, "max": 4.0}
_PLAIN_VALUES = {"number": 1, "integer": 1, "boolean": True, "null": None, "array": ()}
_PRINTABLE = (string.ascii_letters + string.digits + "+/").encode() * 4


def fingerprint(question: Question) -> int:
    code = zlib.crc32("\0".join(question.texts).encode())
    for image in question.images:
        code = zlib.crc32(f"{len(image)}{image[-2000:]}".encode(), code)
    return code


def input_tokens(question: Question) -> int:
    characters = sum(map(len, question.texts)) + len(msgspec.json.encode(question.schema))
    return characters // _CHARACTERS_A_TOKEN + sum(map(_image_tokens, question.images))


def answer(
    behaviour: Behaviour, question: Question, nth: int, fresh: random.Random
) -> SimulatedAnswer:
    """Makes up the model's `nth` answer."""
    effort = _EFFORTS.get((question.effort or "").lower(), 1.0)
    calls: list[Json] = []
    if behaviour.replies:
        text = behaviour.replies[min(nth, len(behaviour.replies) - 1)]
    else:
        text, calls = _Player(behaviour, question, effort, fresh).speak()
    said = SimulatedAnswer(
        model=question.model,
        text=text,
        calls=calls,
        input_tokens=input_tokens(question),
        visible_tokens=1 + len(text + "".join(map(str, calls))) // _CHARACTERS_A_TOKEN,
        reasoning_tokens=round(behaviour.reasoning_tokens * effort * fresh.uniform(0.7, 1.3)),
        signature=question.signature,
    )
    if count := behaviour.noise_characters:
        noise = random.Random(f"{question.model} {fresh.random()}").randbytes(count)
        said.text = f"{noise.translate(_PRINTABLE).decode()}\n{text}"
    if usage := behaviour.usage:
        said.input_tokens, said.cached_tokens = usage.input, usage.cached
        said.visible_tokens, said.reasoning_tokens = usage.visible, usage.reasoning
    if question.cap and said.output_tokens > question.cap:
        truncate(said, question.cap)
    return said


def truncate(said: SimulatedAnswer, cap: int) -> None:
    said.reasoning_tokens = min(said.reasoning_tokens, cap)
    said.visible_tokens = cap - said.reasoning_tokens
    said.text = said.text[: min(said.visible_tokens * _CHARACTERS_A_TOKEN, len(said.text) // 2)]
    said.truncated, said.calls = True, []


class _Player:
    def __init__(
        self, behaviour: Behaviour, question: Question, effort: float, fresh: random.Random
    ) -> None:
        self._question, self._hint, self._fresh = question, question.hint or Hint(), fresh
        self._blind = behaviour.blind and bool(question.images)
        skill = behaviour.skill - sum(behaviour.weak_at.get(tag, 0) for tag in self._hint.tags)
        self._skill = 1 - (1 - skill) * (1.3 - 0.3 * math.sqrt(effort))
        code = fingerprint(question)
        self._shared = random.Random(code)
        self._own = random.Random(zlib.crc32(question.model.encode(), code))

    def speak(self) -> tuple[str, list[Json]]:
        hint, question = self._hint, self._question
        has_a_move = question.has_tools and question.turn < len(hint.moves)
        if has_a_move and (move := self._decide(hint.moves[question.turn])):
            return "", move if isinstance(move, list) else [move]
        if question.schema or hint.fields:
            plain = _plain_value(question.schema or {"type": "object"})
            for name, guess in hint.fields.items():
                plain = _with_field(plain, name, self._decide(guess))
            return msgspec.json.encode(plain).decode(), []
        lines = [str(line) for guess in hint.sentences if (line := self._decide(guess)) != ""]
        return "\n".join(lines) or "This is a simulated reply.", []

    def _decide(self, guess: Guess) -> Any:
        shared, own, source = self._shared.random(), self._own.random(), self._own.random()
        if self._blind:
            return self._own.choice((guess.right, *guess.wrong * (3 if guess.canary else 1)))
        luck = shared if source < _SHARED_LUCK else own
        if source > 1 - _FRESH_LUCK:
            luck = self._fresh.random()
        if guess.canary or not guess.wrong or luck < self._skill:
            return guess.right
        return guess.wrong[int(own * 997) % len(guess.wrong)]


def _with_field(answer: Any, name: str, value: Any) -> Any:
    """A field such as `vendor.name` goes inside `vendor`, if the schema has that."""
    head, _, rest = name.partition(".")
    if rest and isinstance(answer.get(head), dict):
        return answer | {head: _with_field(answer[head], rest, value)}
    return answer | {name: value}


def _plain_value(schema: Json) -> Any:
    kind = schema.get("type")
    if "enum" in schema:
        return schema["enum"][0]
    if kind == "object":
        return {name: _plain_value(inner) for name, inner in schema.get("properties", {}).items()}
    return _PLAIN_VALUES.get(kind[0] if isinstance(kind, list) else str(kind), "simulated")


def _image_tokens(image: str) -> int:
    if not image.startswith(_PNG_IN_BASE64):
        return _TOKENS_OF_OTHER_IMAGES
    width, height = struct.unpack(">II", base64.b64decode(image[:32])[16:24])
    return int(1 + width * height // _PIXELS_A_TOKEN)
