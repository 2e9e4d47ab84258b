"""Responses that hosted providers really sent, and what the vendors' SDKs make of them."""

import json
from typing import NamedTuple

from tests.support.tools import shared


class Read(NamedTuple):
    text: str
    calls: list  # Each a name and its arguments.
    tokens: tuple  # Input and output.
    stop: str


def recordings(protocol):
    return [
        json.loads(line) for line in shared(f"recorded/{protocol}.jsonl").read_bytes().splitlines()
    ]


def as_read(reply):
    calls = [(call.name, json.loads(call.arguments)) for call in reply.tool_calls]
    tokens = (reply.usage.input_tokens, reply.usage.output_tokens)
    return Read(reply.text, calls, tokens, reply.stop)


def by_chat_sdk(body):
    from openai.types.chat import ChatCompletion

    said = ChatCompletion.construct(**body)
    [choice], usage = said.choices, said.usage
    calls = [
        (call.function.name, json.loads(call.function.arguments or "{}"))
        for call in choice.message.tool_calls or ()
    ]
    stop = {"length": "truncated", "content_filter": "refused"}.get(choice.finish_reason, "done")
    tokens = (usage.prompt_tokens, usage.total_tokens - usage.prompt_tokens)
    return Read(choice.message.content or "", calls, tokens, stop)


def by_responses_sdk(body):
    from openai.types.responses import Response

    said = Response.construct(**body)
    calls = [
        (item.name, json.loads(item.arguments))
        for item in said.output
        if item.type == "function_call"
    ]
    stop = "truncated" if said.status == "incomplete" else "done"
    return Read(said.output_text, calls, (said.usage.input_tokens, said.usage.output_tokens), stop)


def by_anthropic_sdk(body):
    from anthropic.types import Message

    said = Message.construct(**body)
    text = "".join(block.text for block in said.content if block.type == "text")
    calls = [(block.name, block.input) for block in said.content if block.type == "tool_use"]
    usage = said.usage
    cached = (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0)
    stop = {"max_tokens": "truncated", "refusal": "refused"}.get(said.stop_reason, "done")
    return Read(text, calls, (usage.input_tokens + cached, usage.output_tokens), stop)


def by_gemini_sdk(*chunks):
    from google.genai.types import GenerateContentResponse

    said = [GenerateContentResponse._from_response(response=each, kwargs={}) for each in chunks]
    calls = [(call.name, call.args) for each in said for call in each.function_calls or ()]
    usage, reason = said[-1].usage_metadata, said[-1].candidates[0].finish_reason.name
    sent = usage.prompt_token_count + (usage.tool_use_prompt_token_count or 0)
    stop = {"MAX_TOKENS": "truncated", "SAFETY": "refused"}.get(reason, "done")
    text = "".join(each.text or "" for each in said)
    return Read(text, calls, (sent, usage.total_token_count - sent), stop)


BY_SDK = {
    "openai-chat": by_chat_sdk,
    "openai-responses": by_responses_sdk,
    "anthropic": by_anthropic_sdk,
    "gemini": by_gemini_sdk,
}


async def stream_by_sdk(protocol, url):
    """What the SDK makes of the stream that `url` sends."""
    from tests.support import sdks

    sdk, said = sdks.SDKS[protocol].connect(url), [{"role": "user", "content": "Up?"}]
    if protocol == "gemini":
        stream = await sdk.models.generate_content_stream(model="m", contents="Up?")
        return by_gemini_sdk(*[chunk.model_dump(exclude_none=True) async for chunk in stream])
    if protocol == "anthropic":
        async with sdk.beta.messages.stream(model="m", max_tokens=9, messages=said) as stream:
            return by_anthropic_sdk((await stream.get_final_message()).to_dict(warnings=False))
    if protocol == "openai-responses":
        stream = await sdk.responses.create(model="m", input=said, stream=True)
        return by_responses_sdk(
            [event async for event in stream][-1].response.to_dict(warnings=False)
        )
    return await _chat_stream_by_sdk(
        await sdk.chat.completions.create(
            model="m", messages=said, stream=True, stream_options={"include_usage": True}
        )
    )


async def _chat_stream_by_sdk(stream):
    """The SDK parses the events. Its own accumulator takes only OpenAI's dialect."""
    text, calls, usage = "", {}, None
    async for chunk in stream:
        usage = chunk.usage or usage
        for choice in chunk.choices:
            text += choice.delta.content if isinstance(choice.delta.content, str) else ""
            for call in choice.delta.tool_calls or ():
                calls.setdefault(call.index, [call.function.name, ""])[1] += call.function.arguments
    made = [(name, json.loads(arguments)) for name, arguments in calls.values()]
    return Read(text, made, (usage.prompt_tokens, usage.completion_tokens), "done")
