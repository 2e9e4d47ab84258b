"""The agent loop. It is the same for every protocol, and knows nothing of the queue."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from msgspec.structs import replace

from evalq.providers.messages import (
    Episode,
    Hint,
    Message,
    Prompt,
    Reply,
    ReplyStep,
    Text,
    ToolCall,
    ToolResult,
    ToolRun,
)
from evalq.providers.protocols.wire import text_of
from evalq.runner.agents.toolbox import HarnessError, Toolbox
from evalq.runner.agents.user import read_message, user_hint, user_prompt
from evalq.workers.conversation import as_message
from evalq.workers.replies import without_reasoning
from evalq.workers.scenario import LAST_TURN, SUBMIT, submission_fault


class Answered(NamedTuple):
    reply: Reply
    step: ReplyStep  # The call's cache keys, cost and time. The loop adds what was said and done.


Ask = Callable[[Prompt, Hint | None], Awaitable[Answered]]


class AgentLoop:
    """Plays one episode. It adds to `steps` as it goes, so they survive an exception."""

    def __init__(
        self,
        episode: Episode,
        toolbox: Toolbox,
        ask_model: Ask,
        ask_user: Ask,
        steps: list[ReplyStep],
    ) -> None:
        self._steps = steps
        self._episode, self._toolbox = episode, toolbox
        self._ask_model, self._ask_user = ask_model, ask_user
        self._scripted = list(episode.turns)
        self._messages: list[Message] = []
        self._said: list[tuple[str, str]] = []  # What the user has seen: each role and text.
        self._calls: list[ToolCall] = []

    async def play(self, prompt: Prompt, hint: Hint | None) -> Reply:
        """Returns the model's last reply, with all the tool calls of the episode."""
        submit = [each for each in prompt.tools if each.name == SUBMIT and self._submits]
        prompt = replace(prompt, tools=(*self._toolbox.tools, *submit))
        self._messages += prompt.messages
        self._said += [(each.role, text_of(each)) for each in prompt.messages]
        if prompt.messages:
            self._steps.append(ReplyStep("user", text_of(prompt.messages[-1])))
        elif not await self._user_speaks():
            raise HarnessError("the simulated user ended the conversation before it began")
        turns_left, answer = self._episode.max_turns, None
        while answer is None:
            turns_left -= 1
            asked = replace(prompt, messages=tuple(self._messages))
            answer = await self._take_turn(*await self._ask_model(asked, hint), turns_left)
        return replace(answer, tool_calls=tuple(self._calls), native=None)

    @property
    def _submits(self) -> bool:
        return self._episode.answer_keys is not None

    async def _take_turn(self, written: Reply, step: ReplyStep, turns_left: int) -> Reply | None:
        """Acts on a reply. Returns the episode's answer, or None if the model has another turn."""
        reply = without_reasoning(written)
        self._steps += reply.steps  # An app's own calls.
        step = replace(step, text=reply.text, reasoning=reply.reasoning)
        if reply.stop != "done":  # A reply that was cut off may hold half a call, so none is run.
            self._steps.append(step)
            return reply
        if reply.tool_calls and (self._toolbox.tools or self._submits):
            self._messages.append(as_message(reply))
            return await self._use_tools(reply, step, turns_left)
        # With no tool on offer, any calls are those that an app says it has made by itself.
        self._calls += reply.tool_calls
        self._steps.append(replace(step, tools=tuple(map(ToolRun, reply.tool_calls))))
        self._messages.append(as_message(Reply(reply.text)))
        self._said.append(("assistant", reply.text.strip()))
        return None if turns_left and await self._user_speaks() else reply

    async def _use_tools(self, reply: Reply, step: ReplyStep, turns_left: int) -> Reply | None:
        """Calls that were made together run in the order in which they were written."""
        runs: list[ToolRun] = []
        answer = None
        self._steps.append(step)
        for call in reply.tool_calls:
            # If the tool breaks the episode, the transcript ends with the call that did it.
            self._steps[-1] = replace(step, tools=(*runs, ToolRun(call, "", is_error=True)))
            if call.name != SUBMIT or not self._submits:
                self._calls.append(call)
                runs.append(await self._toolbox.run(call))
            elif fault := submission_fault(call.arguments, self._episode.answer_keys or ()):
                runs.append(ToolRun(call, fault, is_error=True))
            else:
                answer = replace(reply, text=call.arguments)
                runs.append(ToolRun(call))
            self._steps[-1] = replace(step, tools=tuple(runs))
        if answer or not turns_left:
            return answer or replace(reply, stop="truncated", out_of_turns=True)
        results = [
            ToolResult(it.call.id, it.call.name, it.result or "", it.is_error) for it in runs
        ]
        if turns_left == 1:
            # The notice joins the last result, as some servers refuse user text right after one.
            results[-1] = replace(results[-1], text=f"{results[-1].text}\n\n[{LAST_TURN}]")
            self._steps[-1] = replace(self._steps[-1], notice=LAST_TURN)
        self._messages.append(Message("user", tuple(results)))
        return None

    async def _user_speaks(self) -> bool:
        """Adds the user's next message, if there is one. A suite's `turns` come first."""
        if self._scripted:
            step, is_done = ReplyStep("user", self._scripted.pop(0)), False
        elif brief := self._episode.user:
            reply, step = await self._ask_user(
                user_prompt(brief, self._said), user_hint(brief, self._said)
            )
            if (reply := without_reasoning(reply)).stop != "done":
                raise HarnessError(f"the simulated user's reply was {reply.stop}")
            text, is_done = read_message(reply.text, self._said)
            step = replace(step, role="user", text=text)
        else:
            return False
        self._steps.append(step)
        if not is_done:
            self._messages.append(Message("user", (Text(step.text),)))
            self._said.append(("user", step.text))
        return not is_done
