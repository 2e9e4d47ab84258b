"""A batch that an SDK made is read by the adapters, and theirs by the SDK."""

import json

import pytest

from evalq.providers.batches.api import BatchApi
from evalq.providers.model import Params
from tests.support.batches import BatchControls
from tests.support.providers import QUESTION, access, model
from tests.support.simulator import PROTOCOLS

pytestmark = pytest.mark.parametrize("protocol", PROTOCOLS)

IDS, SAID, CAP = ("one", "two"), "It is up.", 100


class OpenAI:
    def __init__(self, sdk, protocol):
        self.sdk, self.chat = sdk, protocol == "openai-chat"

    async def create(self):
        path = "/v1/chat/completions" if self.chat else "/v1/responses"
        body = {"model": "m", "messages" if self.chat else "input": [_user("Up?")]}
        lines = [{"custom_id": each, "method": "POST", "url": path, "body": body} for each in IDS]
        data = "\n".join(map(json.dumps, lines)).encode()
        file = await self.sdk.files.create(file=("in.jsonl", data), purpose="batch")
        made = await self.sdk.batches.create(
            input_file_id=file.id, endpoint=path, completion_window="24h"
        )
        return made.id

    async def listed(self):
        return [batch.id async for batch in self.sdk.batches.list()]

    async def cancel(self, batch_id):
        await self.sdk.batches.cancel(batch_id)

    async def results(self, batch_id):
        batch = await self.sdk.batches.retrieve(batch_id)
        assert type(batch).model_validate(batch.to_dict()).status == "completed"
        text = (await self.sdk.files.content(batch.output_file_id)).text
        lines = map(json.loads, text.splitlines())
        return {line["custom_id"]: self._text(line["response"]["body"]) for line in lines}

    def _text(self, body):
        if self.chat:
            return body["choices"][0]["message"]["content"]
        return body["output"][-1]["content"][0]["text"]


class Anthropic:
    def __init__(self, sdk, _):
        self.batches = sdk.messages.batches

    async def create(self):
        params = {"model": "m", "max_tokens": CAP, "messages": [_user("Up?")]}
        requests = [{"custom_id": each, "params": params} for each in IDS]
        return (await self.batches.create(requests=requests)).id

    async def listed(self):
        return [batch.id async for batch in self.batches.list()]

    async def cancel(self, batch_id):
        await self.batches.cancel(batch_id)

    async def results(self, batch_id):
        batch = await self.batches.retrieve(batch_id)
        assert type(batch).model_validate(batch.to_dict()).processing_status == "ended"
        lines = await self.batches.results(batch_id)
        return {line.custom_id: line.result.message.content[-1].text async for line in lines}


class Gemini:
    def __init__(self, sdk, _):
        self.sdk = sdk

    async def create(self):
        contents = [{"role": "user", "parts": [{"text": "Up?"}]}]
        requests = [{"contents": contents, "metadata": {"key": each}} for each in IDS]
        job = await self.sdk.batches.create(model="m", src=requests, config={"display_name": "a"})
        return job.name.removeprefix("batches/")

    async def listed(self):
        return [job.name.removeprefix("batches/") async for job in await self.sdk.batches.list()]

    async def cancel(self, batch_id):
        await self.sdk.batches.cancel(name=f"batches/{batch_id}")

    async def results(self, batch_id):
        job = await self.sdk.batches.get(name=f"batches/{batch_id}")
        assert job.state == "JOB_STATE_SUCCEEDED"
        return {each.metadata["key"]: each.response.text for each in job.dest.inlined_responses}


def _user(text):
    return {"role": "user", "content": text}


@pytest.fixture
def controls(simulator):
    simulator.put("m", replies=[SAID])
    controls = BatchControls(simulator)
    controls.set(hold=True)
    return controls


@pytest.fixture
def theirs(protocol, simulator):
    from tests.support.sdks import SDKS  # The SDKs take seconds to import.

    vendor = {"anthropic": Anthropic, "gemini": Gemini}.get(protocol, OpenAI)
    return vendor(SDKS[protocol].connect(simulator.url), protocol)


@pytest.fixture
def ours(protocol, simulator, client):
    return BatchApi(client, model(protocol, Params(CAP)), access(f"{simulator.url}/v1"))


async def create(ours):
    entries = [ours.entry(each, QUESTION, {}, None) for each in IDS]
    return await ours.create("label", entries, await ours.upload("label", entries))


async def test_each_side_lists_and_reads_the_others_batch(controls, theirs, ours):
    made = [await theirs.create(), await create(ours)]
    assert not (await ours.poll(made[0])).ended
    controls.finish()

    assert await theirs.listed() == [each.id async for page in ours.pages() for each in page]
    assert sorted(await theirs.listed()) == sorted(made)
    for batch_id in made:
        replies = await ours.results(await ours.poll(batch_id))
        texts = {entry_id: reply.text for entry_id, reply in replies.items()}
        assert texts == await theirs.results(batch_id) == dict.fromkeys(IDS, SAID)


async def test_each_side_cancels_the_others_batch(controls, theirs, ours):
    await ours.cancel(await theirs.create())
    await theirs.cancel(await create(ours))

    assert controls.endings() == ["cancelled", "cancelled"]
