"""A program that knows nothing of evalq. It prints what each vendor's SDK heard, as JSON."""

import json

import anthropic
import openai
from google import genai
from google.genai import types

ASK = [{"role": "user", "content": "Is it up?"}]
SCHEMA = {"type": "object", "properties": {"up": {"type": "boolean"}}}
# This has the simulator call the tool.
HINT = {"evalq_hint": {"moves": [{"right": {"name": "check", "arguments": {"up": True}}}]}}


def with_openai():
    sdk = openai.OpenAI(max_retries=0, _strict_response_validation=True)
    chat, tool = sdk.chat.completions, {"name": "check", "parameters": SCHEMA}
    yield [model.id for model in sdk.models.list()]
    yield sdk.models.retrieve("lab/m").id
    for model in ("lab/m", "ant/m"):
        yield chat.create(model=model, messages=ASK).choices[0].message.content
        with chat.stream(model=model, messages=ASK, stream_options={"include_usage": True}) as it:
            whole = it.get_final_completion()
            yield whole.choices[0].message.content, whole.usage.completion_tokens > 0
    tools = [{"type": "function", "function": tool}]
    chunks = chat.create(model="lab/tools", messages=ASK, tools=tools, extra_body=HINT, stream=True)
    yield [
        it.function.arguments for each in chunks for it in each.choices[0].delta.tool_calls or ()
    ]
    yield sdk.responses.create(model="resp/m", input="Is it up?").output_text
    with sdk.responses.stream(model="resp/m", input="Is it up?") as stream:
        deltas = [it.delta for it in stream if it.type == "response.output_text.delta"]
        yield "".join(deltas), stream.get_final_response().output_text
    asked = {"input": "Is it up?", "tools": [{"type": "function", **tool}], "extra_body": HINT}
    with sdk.responses.stream(model="resp/tools", **asked) as stream:
        yield [it.arguments for it in stream if it.type == "response.function_call_arguments.done"]
    yield sdk.responses.input_tokens.count(model="resp/m", input="Is it up?").input_tokens
    yield [len(it.embedding) for it in sdk.embeddings.create(model="lab/m", input=["a", "b"]).data]


def with_anthropic():
    sdk = anthropic.Anthropic(max_retries=0)
    yield [model.id for model in sdk.models.list()]
    yield sdk.messages.create(model="ant/m", messages=ASK, max_tokens=99).content[-1].text
    with sdk.messages.stream(model="ant/m", messages=ASK, max_tokens=99) as stream:
        yield "".join(stream.text_stream), stream.get_final_message().stop_reason
    asked = {"tools": [{"name": "check", "input_schema": SCHEMA}], "extra_body": HINT}
    with sdk.messages.stream(model="ant/tools", messages=ASK, max_tokens=999, **asked) as stream:
        thought, call = stream.get_final_message().content
        yield bool(thought.signature), call.input
    yield sdk.messages.count_tokens(model="ant/m", messages=ASK).input_tokens


def with_google():
    sdk = genai.Client()
    models = sdk.models
    yield [model.name for model in models.list()]
    yield models.generate_content(model="gem/m", contents="Is it up?").text
    yield "".join(
        it.text for it in models.generate_content_stream(model="gem/m", contents="Is it up?")
    )
    # This one takes long enough to get keep-alives.
    config = types.GenerateContentConfig(max_output_tokens=99)
    yield [
        it.text
        for it in models.generate_content_stream(model="gem/slow", contents="?", config=config)
    ]
    yield models.count_tokens(model="gem/m", contents="Is it up?").total_tokens
    yield [len(it.values) for it in models.embed_content(model="gem/m", contents="a").embeddings]


print(json.dumps([list(each()) for each in (with_openai, with_anthropic, with_google)]))
