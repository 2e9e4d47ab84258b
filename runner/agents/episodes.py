"""Runs one `[agent]`'s episodes: makes each one's tools, plays it, and collects what is graded."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from importlib import import_module
from typing import Any

from msgspec.structs import replace

from evalq.providers.apps.responses import NoReplyError
from evalq.providers.errors import Failure, InputError
from evalq.providers.kinds import kind_of
from evalq.providers.known_secrets import hidden, hidden_in
from evalq.providers.messages import Hint, Prompt, Reply, ReplyStep, steps_cost
from evalq.providers.model import Access, Limits, Model
from evalq.runner.agents.loop import AgentLoop, Answered
from evalq.runner.agents.python_tools import ToolClass
from evalq.runner.agents.setup import Setup
from evalq.runner.agents.shell_tool import SHELL, run_command
from evalq.runner.agents.steps import step_of
from evalq.runner.agents.toolbox import HarnessError, Toolbox
from evalq.runner.grading.graders.shell import CHECKS
from evalq.runner.sandbox.bubblewrap import SandboxError
from evalq.runner.sandbox.shell import Shell, most_at_once, open_shell
from evalq.runner.sandbox.shell_settings import Recipe
from evalq.runner.settings import Settings
from evalq.runner.user_code import variables_for
from evalq.workers.asking import Asker
from evalq.workers.job import Role, Task
from evalq.workers.scenario import SUBMIT
from evalq.workers.store.state import Activity

_AT_ONCE, _AT_ONCE_WITH_A_COMMAND = 64, 16  # An MCP command is a whole program for each episode.
_MODELS_AT_FULL_SPEED = 4
_STARTS_ALLOWED = 5  # An episode starts again when its worker has died.
_LONGEST_S = 86_400


class Episodes:
    def __init__(self, setup: Setup, settings: Settings, activity: Activity) -> None:
        self._setup, self._home, self._activity = setup, settings.home, activity
        variables = variables_for(setup.folder)
        self._env = {**settings.env, **variables}
        reference = setup.tool_class
        self._tool_class = ToolClass(reference, setup.folder, variables) if reference else None

    def access(self, model: Model) -> Access:
        """The terms on which a worker takes this model's episodes."""
        settings, recipe = self._setup.settings, self._setup.recipe
        usual = _AT_ONCE_WITH_A_COMMAND if any(it.command for it in settings.mcp) else _AT_ONCE
        at_once = settings.concurrency or (min(usual, most_at_once(recipe)) if recipe else usual)
        # Each episode may hold processes, so all the models together have a limit too.
        in_all = at_once if settings.concurrency or recipe else _MODELS_AT_FULL_SPEED * at_once
        return Access(
            url="",
            api_key=None,
            api_key_env=None,
            pool=model.name,
            limits=Limits(concurrency=at_once),
            provider_limits=Limits(concurrency=in_all),
            timeout_s=_LONGEST_S,
            max_attempts=_STARTS_ALLOWED,
        )

    async def play(
        self, model: Model, prompt: Prompt, hint: Hint | None, asker: Asker
    ) -> Reply | Failure:
        """Raises RunStoppedError if a call that it waits for cannot be made."""
        steps: list[ReplyStep] = []
        try:
            async with AsyncExitStack() as opened:
                return await self._play(model, prompt, hint, asker, opened, steps)
        except (SandboxError, InputError) as error:
            why = f"the shell's sandbox failed: {error}"
        except HarnessError as error:
            why = str(error)
        message, _, trace = hidden(why).partition("\n")
        failure = Failure("invalid", "app_error", message, trace=trace, billed_nanousd=0)
        return hidden_in(replace(failure, steps=tuple(steps)))

    def close(self) -> None:
        if self._tool_class:
            self._tool_class.close()

    @asynccontextmanager
    async def _counted_shell(self, recipe: Recipe, item: Mapping[str, Any]) -> AsyncIterator[Shell]:
        """Opens a shell, and counts its sandbox in the metrics."""
        activity = self._activity
        async with AsyncExitStack() as opened:
            activity.sandboxes_starting += 1
            try:
                shell = await opened.enter_async_context(open_shell(recipe, item, self._home))
            finally:
                activity.sandboxes_starting -= 1
            activity.sandboxes_open += 1
            try:
                yield shell
            finally:
                activity.sandboxes_open -= 1

    async def _play(
        self,
        model: Model,
        prompt: Prompt,
        hint: Hint | None,
        asker: Asker,
        opened: AsyncExitStack,
        steps: list[ReplyStep],
    ) -> Reply:
        assert model.agent and prompt.episode and prompt.item is not None
        setup, item, toolbox = self._setup, prompt.item, Toolbox()
        timeout_s, shell, instance = setup.settings.timeout_s, None, None
        if setup.recipe:  # This may wait for a free place, so nothing else is started before it.
            shell = await opened.enter_async_context(self._counted_shell(setup.recipe, item))
            toolbox.add(
                [it for it in prompt.tools if it.name == SHELL], partial(run_command, shell)
            )
        if self._tool_class:
            instance = await opened.enter_async_context(self._tool_class.instance(item, timeout_s))
            added = [SHELL] * bool(shell) + [SUBMIT] * (prompt.episode.answer_keys is not None)
            toolbox.add([it for it in prompt.tools if it.name not in added], instance.run)
        for server in setup.settings.mcp:
            # The client takes a second to import, during which other calls must go on.
            mcp: Any = await asyncio.to_thread(import_module, "evalq.runner.agents.mcp_tools")
            connecting = mcp.connect(server, setup.folder, self._env, timeout_s)
            connection = await opened.enter_async_context(connecting)
            toolbox.add(connection.tools, connection.run)

        tested, kind = replace(model, agent=None), kind_of(model)
        # An app may have lost its memory of an episode that was cut short, so each start is new.
        session = secrets.token_hex(16) if kind.takes("session") else None
        first = replace(
            prompt, item=item if kind.takes("item") else None, session=session, episode=None
        )
        ask_model = partial(_ask, asker, tested, "agent")
        ask_user = partial(_ask, asker, model.agent.user or tested, "user")
        loop = AgentLoop(prompt.episode, toolbox, ask_model, ask_user, steps)
        reply = await loop.play(first, hint)

        extra = await instance.state() if instance else {}
        if shell and (checked := await shell.check()):
            results = checked.items()
            extra[CHECKS] = {at: {"passed": it.passed, "output": it.output} for at, it in results}
        return replace(reply, extra=reply.extra | hidden_in(extra), steps=tuple(steps))


async def _ask(
    asker: Asker, model: Model, role: Role, prompt: Prompt, hint: Hint | None
) -> Answered:
    asker.settled.clear()
    got = await asker.ask(model, Task(prompt, hint=hint if model.simulated else None), role=role)
    whose = "the simulated user: " if role == "user" else ""
    if not got.stored:
        raise HarnessError(f"{whose}{got.error}")
    try:
        reply = kind_of(model).reply_in(got.stored.reply)
    except NoReplyError as error:
        raise HarnessError(str(error)) from None
    step = step_of(asker.settled)
    if reply.steps:  # The app's own calls are steps too, and must not be counted twice.
        inner, whole = steps_cost(reply.steps), step.cost_nanousd
        own = None if inner is None or whole is None else whole - inner
        step = replace(step, usage=None, cost_nanousd=own)
    return Answered(replace(reply, second_ask=None), step)
