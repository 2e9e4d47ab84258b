"""What answers under a model's name: a provider's model, a user's app, or given answers.

A run stores all three as a `Model`. Other code asks `kind_of(model)` how they differ, and does not
inspect the stored fields.
"""

from msgspec.structs import replace

from evalq.providers.apps.responses import PLAIN_TEXT, as_read
from evalq.providers.messages import Reply
from evalq.providers.model import NO_PROTOCOL, App, Model
from evalq.providers.prices import is_hosted, rates


class ModelKind:
    """A model that a provider serves. The other kinds override what is different for them."""

    noun = "a model"
    is_called = True  # Workers call it. If not, all its replies were stored with the run.
    has_provider = True  # It speaks a provider's protocol, so it can judge, and be in a price list.
    reports_its_cost = False  # Only its own response can say what a call cost.
    stores_responses = False  # The cache holds its raw response, and `reply_in` finds the reply.
    is_function = False  # A Python function, whose calls are not paced until one is refused.

    def __init__(self, model: Model) -> None:
        self.model = model

    @property
    def needed_settings(self) -> str:
        """What today's settings must have in order to call it, in words for a message."""
        return f"the provider {self.model.provider} at {self.model.base_url}"

    @property
    def plays_episodes(self) -> bool:
        """Whether its jobs are whole episodes. Their calls go to the same model in another lane."""
        return self.model.agent is not None

    @property
    def waits_for_calls(self) -> bool:
        """Whether its jobs make model calls of their own, through the run's queue."""
        return self.plays_episodes or self.takes("relay")

    def takes(self, name: str) -> bool:
        """Whether it is given this input: `messages`, `tools`, or one that only apps ask for."""
        return name not in ("item", "session", "relay")

    def may_give(self, name: object) -> bool:
        """Whether its replies may have this name in `extra`."""
        return self.plays_episodes and name in ("state", "checks")

    def reply_in(self, stored: Reply) -> Reply:
        """The reply to grade, from what the cache holds. Raises NoReplyError if there is none."""
        return stored

    def for_suite(self, *, grades_only_tool_calls: bool, wants_json: bool) -> Model:
        """The model as a run of such a suite stores it."""
        return self.model

    def for_system_text(self) -> Model:
        """The model as a run stores it if its prompts have system text."""
        return self.model


class UsersApp(ModelKind):
    """The user's own app: a URL, a Python function or a command."""

    noun = "an app"
    has_provider = False
    reports_its_cost = True
    stores_responses = True

    def __init__(self, model: Model, app: App) -> None:
        self.model, self._app, self.is_function = model, app, app.kind == "python"

    @property
    def needed_settings(self) -> str:
        return "that app (code is never taken from a run)"

    def takes(self, name: str) -> bool:
        return name in self._app.takes

    def may_give(self, name: object) -> bool:
        """A function or a command may return any name. A URL gives only those in `keep`."""
        return self._app.kind != "url" or name in self._app.keep or super().may_give(name)

    def reply_in(self, stored: Reply) -> Reply:
        return as_read(self._app, stored)

    def for_suite(self, *, grades_only_tool_calls: bool, wants_json: bool) -> Model:
        """With no `reply` setting, JSON would be graded as text. So plain text is required."""
        app = self._app
        if app.reply or self.is_function or (app.tool_calls and grades_only_tool_calls):
            return self.model
        if app.kind == "command" and wants_json:
            return self.model
        return replace(self.model, app=replace(app, reply=PLAIN_TEXT))

    def for_system_text(self) -> Model:
        """An app that takes only `prompt` gets the system text there.

        Its scope changes with that, since replies to the question alone must not be reused.
        """
        app = self._app
        if app.system_in_prompt or self.takes("messages") or not self.takes("prompt"):
            return self.model
        joined = replace(app, system_in_prompt=True, scope=f"{app.scope}+system")
        return replace(self.model, app=joined)


class GivenReplies(ModelKind):
    """A name for replies that were obtained elsewhere, as in `evalq grade` and in a duel."""

    is_called = False
    has_provider = False

    @staticmethod
    def named(name: str, provider: str = "", model_id: str | None = None) -> Model:
        return Model(name, provider, NO_PROTOCOL, base_url="", id=model_id or name)


def kind_of(model: Model) -> ModelKind:
    if model.app:
        return UsersApp(model, model.app)
    return ModelKind(model) if model.base_url else GivenReplies(model)


def budget_can_hold(model: Model) -> bool:
    """Whether a budget can limit what it spends. The price list is slow to load, so it is last."""
    return bool(kind_of(model).reports_its_cost or model.price or is_hosted(model) or rates(model))
