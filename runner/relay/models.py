"""Which model a request's `model` names, and the list of models that clients ask for."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from evalq.providers.errors import InputError
from evalq.providers.model import Model, Params, Protocol
from evalq.providers.name_settings import split_name
from evalq.providers.prices import rates
from evalq.providers.protocols.wire import Json
from evalq.providers.selection import Selector
from evalq.runner.relay.errors import RequestError, SetupError
from evalq.runner.runs.planning.models import FROM_RUN, ModelChooser
from evalq.runner.runs.planning.pricing import refuse_unpriced
from evalq.workers.job import Run

_VENDORS = {"anthropic": "anthropic", "gemini": "google"}  # By protocol. Otherwise it is OpenAI.
_LONGEST_NAME = 300
_LONG_AGO = "1970-01-01T00:00:00Z"


class Models:
    """Only the user's settings say where a model is. A request can name one, and nothing more."""

    def __init__(self, chooser: ModelChooser, warn: Callable[[str], None]) -> None:
        self._chooser, self._warn = chooser, warn
        self._found: dict[tuple[str, Protocol], Model] = {}

    def named(self, name: object, protocol: Protocol) -> Model:
        if not isinstance(name, str) or not 0 < len(name) <= _LONGEST_NAME:
            raise RequestError("`model` must be a model's name. `evalq models` lists them.")
        if (name, protocol) not in self._found:
            try:
                self._found[name, protocol] = self._checked(self._choose(name, protocol))
            except InputError as error:
                raise RequestError(str(error)) from None
        return self._found[name, protocol]

    def of_run(self, run: Run) -> Model:
        """The model that `run:NAME` names."""
        if len(run.models) != 1:
            raise RequestError(f"{FROM_RUN}{run.name} has {len(run.models)} models. Name one.")
        try:
            return self._checked(self._chooser.from_run(run.models[0], run.name))
        except InputError as error:
            raise RequestError(str(error)) from None

    def fitted(self, model: Model) -> Model:
        """The model without the parameters that it refuses. The user is told of each."""
        notes: list[str] = []
        selector = Selector(self._chooser.catalog, Params(), False, False, False)
        model = selector.without_refused_params(model, notes)
        for note in notes:
            self._warn(note)
        return model

    def listing(self, name: str, protocol: Protocol) -> Json:
        """Describes one model, or with no name all that can be called."""
        if name:
            try:
                self.named(name, protocol)
            except RequestError as error:
                raise RequestError(str(error), 404) from None
            return _described(name, protocol)
        known = list(self._found.values())
        with suppress(InputError):
            known += self._chooser.select(["all"], False, Params()).models
        config = self._chooser.catalog.config
        for own in filter(config.own.__contains__, config.models):  # `all` may pass over these.
            with suppress(RequestError):
                known.append(self.named(own, protocol))
        names = sorted({model.name for model in known if not model.app})
        described = [_described(each, protocol) for each in names]
        if protocol == "gemini":
            return {"models": described}
        ends = {"first_id": names[0] if names else None, "last_id": names[-1] if names else None}
        return {"object": "list", "data": described, "has_more": False, **ends}

    def _choose(self, name: str, protocol: Protocol) -> Model:
        # This comes first, because choosing an app would load its code.
        if self._chooser.catalog.apps.has(name):
            raise _is_an_app(name)
        plain = split_name(name)[0]
        if plain == "all" or any(sign in plain for sign in "*?[,"):
            raise InputError(f"{name} may stand for several models. Name one.")
        try:
            return _selected(self._chooser, name, protocol)
        except InputError:
            # If the name is right, then only its API key or its cloud's login is missing.
            model = _selected(replace(self._chooser, require_keys=False), name, protocol)
        try:
            return _selected(self._chooser, model.name, protocol)
        except InputError as error:
            raise SetupError(str(error), "bad_key") from None

    def _checked(self, model: Model) -> Model:
        if model.app:
            raise _is_an_app(model.name)
        if self._chooser.has_budget:
            try:
                refuse_unpriced([model])
            except InputError as error:
                raise SetupError(str(error), "budget") from None
        return model


def _selected(chooser: ModelChooser, name: str, protocol: Protocol) -> Model:
    try:
        return chooser.select([name], False, Params()).models[0]
    except InputError as error:
        # A vendor's SDK is given the vendor's own id, and evalq's catalog has only some.
        with suppress(InputError):
            at_vendor = f"{_VENDORS.get(protocol, 'openai')}/{name}"
            model = chooser.select([at_vendor], False, Params()).models[0]
            if "/" not in name and rates(model):
                return model
        raise error


def _is_an_app(name: str) -> InputError:
    return InputError(f"{name} is an app, and the relay calls only models. Name a model.")


def _described(name: str, protocol: Protocol) -> Json:
    if protocol == "gemini":
        methods = ["generateContent", "countTokens"]
        return {
            "name": f"models/{name}",
            "displayName": name,
            "supportedGenerationMethods": methods,
        }
    openais = {"object": "model", "created": 0, "owned_by": name.partition("/")[0]}
    return {"id": name, **openais, "type": "model", "display_name": name, "created_at": _LONG_AGO}
