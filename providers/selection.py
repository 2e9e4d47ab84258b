"""Expands `all`, globs and `name@setting` into models, and says what was left out and why."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

from msgspec.structs import replace

from evalq.providers.catalog import Catalog
from evalq.providers.errors import InputError
from evalq.providers.kinds import budget_can_hold, kind_of
from evalq.providers.model import DEFAULT_OUTPUT_CAP, ROUTER, SIMULATOR, Model, Params
from evalq.providers.name_settings import split_name, with_settings
from evalq.providers.protocols.record import protocol_named

_LEAST_CAP_WITH_A_BUDGET = 1025
_UNTIL_TRUSTED = ", and the folder is not trusted (see `evalq trust`)"
_TRY_THE_DEMO = (
    "If you have no API key, try simulated models: `make demo`, or add --simulate (SIMULATE=1)."
)


class MissingApiKeyError(InputError):
    """A model was named whose API key is not set on this machine."""


@dataclass
class Selection:
    models: list[Model] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # Each name, with the reason.
    notes: list[str] = field(default_factory=list)
    optional: set[str] = field(default_factory=set)  # The models that only `all` selected.
    matched: set[str] = field(default_factory=set)  # Those that only `all` or a glob selected.


@dataclass(frozen=True)
class Selector:
    catalog: Catalog
    defaults: Params
    needs_vision: bool
    simulate: bool
    require_keys: bool  # Whether a named model needs its API key here. `all` and globs always do.
    default_cap: int = DEFAULT_OUTPUT_CAP
    has_budget: bool = False  # If so, `all` and globs leave out models with no price.

    def select(self, patterns: Sequence[str]) -> Selection:
        chosen: dict[str, Model] = {}
        left_out: dict[str, str] = {}
        asked_for: set[str] = set()
        named: set[str] = set()
        for pattern in patterns:
            if self.catalog.apps.has(pattern):
                self.catalog.check_trust(pattern)  # This comes first: loading an app runs its code.
                chosen[pattern] = self.app(self.catalog.apps.model(pattern))
                asked_for.add(pattern)
                named.add(pattern)
                continue
            name, effort, settings = split_name(pattern)
            if is_glob := name == "all" or any(sign in name for sign in "*?["):
                found = self._expand(name, effort, left_out)
            else:
                model = self._named(name, effort)
                found = {model.name: model}
            if settings:
                found = self._with_settings(found, settings, left_out)
            chosen |= found
            if name != "all":
                asked_for.update(found)
            if not is_glob:
                named.update(found)
        if not chosen:
            raise InputError(self._why_none(left_out))
        notes: list[str] = []
        models = [self.without_refused_params(model, notes) for model in chosen.values()]
        left_out = {name: why for name, why in left_out.items() if name not in chosen}
        return Selection(models, left_out, notes, chosen.keys() - asked_for, chosen.keys() - named)

    def app(self, model: Model) -> Model:
        if self.simulate:
            raise InputError(
                f"--simulate makes no real calls, so it cannot use {model.name}. Drop --simulate."
            )
        if self.needs_vision and not any(map(kind_of(model).takes, ("messages", "item"))):
            raise InputError(
                f"{model.name} would not see the files. Give it a `messages` parameter."
            )
        if self.require_keys and (variable := self.catalog.missing_key(model)):
            raise InputError(f"{model.name} needs {variable}. Set it in the environment or .env.")
        return model

    def _with_settings(
        self, models: dict[str, Model], settings: dict[str, Any], left_out: dict[str, str]
    ) -> dict[str, Model]:
        """Leaves out a model that would ignore a setting, since its row's name would mislead."""
        fitting = {}
        for model in (with_settings(each, settings) for each in models.values()):
            sent = self.without_refused_params(model, []).params
            unsent = [name for name in settings if getattr(sent, name) is None]
            if model.quirks.sampling == "ignored":
                unsent += [name for name in settings if name in ("temperature", "top_p")]
            misfit = f"it takes no {' or '.join(unsent)}" if unsent else self._misfit(model)
            if not misfit:
                fitting[model.name] = model
            elif len(models) == 1:
                raise InputError(f"{model.name} cannot be used: {misfit}. Leave that setting off.")
            else:
                left_out[model.name] = misfit
        return fitting

    def _resolve(self, name: str, defaults: Params, effort: str | None) -> Model:
        return self.catalog.resolve(name, defaults, effort, self.default_cap)

    def _known(self) -> list[str]:
        real = [name for name in self.catalog.config.models if not _is_simulated(name)]
        return self.catalog.simulated_names if self.simulate else real

    def _expand(self, glob: str, effort: str | None, left_out: dict[str, str]) -> dict[str, Model]:
        known = self.catalog.simulated_names if _is_simulated(glob) else self._known()
        globs = ("*",) if glob == "all" else (glob, f"*/{glob}")
        names = [name for name in known if any(fnmatchcase(name, each) for each in globs)]
        if not names:
            raise InputError(f"No model matches {glob}. `evalq models` lists the names.")
        chosen = {}
        for name in names:
            entry = self.catalog.config.entry(name)
            model = self._by_any_key(name, effort)
            if entry.retired:
                left_out[name] = f"retired ({entry.retired})"
            elif entry.same_as:
                left_out[name] = f"an alias of {entry.same_as}"
            elif variable := self.catalog.missing_key(model):
                left_out[name] = f"no API key in {variable}"
            elif why := self.catalog.refusal(
                model.plain_name, named=glob.startswith(f"{model.provider}/")
            ):
                left_out[name] = f"{why}{_UNTIL_TRUSTED}"
            elif misfit := self._misfit(model):
                left_out[name] = misfit
            elif self.has_budget and not budget_can_hold(model):
                left_out[name] = "no price, so --budget cannot limit it; set `price` in evalq.toml"
            else:
                chosen[model.name] = model
        return chosen

    def _named(self, name: str, effort: str | None) -> Model:
        if "/" in name:
            model = self._resolve(name, self.defaults, effort)
        else:
            model = self._by_any_key(self._full_name(name), effort)
        self.catalog.check_trust(model.plain_name)
        if not model.id:
            raise InputError(f"{name} names no model. Write it as PROVIDER/ID.")
        if self.simulate and not model.simulated:
            raise InputError(
                f"--simulate calls no real model, so it cannot use {name}. Drop --simulate, or "
                "name one of `evalq models --simulate`."
            )
        if misfit := self._misfit(model):
            raise InputError(f"{model.name} cannot be used: {misfit}. Choose another.")
        if self.require_keys and (variable := self.catalog.missing_key(model)):
            routed = self._by_any_key(model.plain_name, effort)
            instead = f"Or name {routed.name}." if routed.name != model.name else _TRY_THE_DEMO
            raise MissingApiKeyError(
                f"{model.name} needs an API key. Set {variable} in the environment or in .env. "
                f"{instead}"
            )
        if self.require_keys and (step := self.catalog.missing_library(model)):
            raise InputError(f"{model.name} needs its cloud's credentials. For those, {step}.")
        return model

    def _full_name(self, short: str) -> str:
        known = self._known()
        found = [name for name in known if name.partition("/")[2] == short]
        if len(found) > 1:
            raise InputError(f"{short} could mean {' or '.join(found)}. Write the full name.")
        if found:
            if refusals := self.catalog.refusals:
                self.catalog.check_trust(found[0], refusals.of_short_name(short, found[0]))
            return found[0]
        nearest = get_close_matches(short, [*known, *self.catalog.apps.named], n=3, cutoff=0.5)
        advice = f"Did you mean {' or '.join(nearest)}?" if nearest else "See `evalq models`."
        raise InputError(f"There is no model {short}. Write it as PROVIDER/ID. {advice}")

    def _by_any_key(self, name: str, effort: str | None) -> Model:
        """The model at its vendor or, if the user has only OpenRouter's API key, at OpenRouter."""
        model, entry = self._resolve(name, self.defaults, effort), self.catalog.config.entry(name)
        lacks_key = self.catalog.missing_key(model)
        if not (lacks_key and entry.openrouter) or self.catalog.missing_key_of(ROUTER):
            return model
        # The user's parameters carry over, except `extra_body`, which is in the vendor's format.
        params = replace(model.params, extra_body=self.defaults.extra_body)
        if model.default_cap:
            params = replace(params, max_output_tokens=None)
        routed = self._resolve(f"{ROUTER}/{entry.openrouter}", params, effort)
        return replace(routed, vision=model.vision)

    def _misfit(self, model: Model) -> str | None:
        effort, quirks = model.params.effort, model.quirks
        if self.needs_vision and not model.vision:
            return "no vision, and the suite has images or PDFs"
        if effort and quirks.efforts is not None and effort not in quirks.efforts:
            return f"no effort {effort} (it has {', '.join(quirks.efforts) or 'no such dial'})"
        small_cap = (model.params.max_output_tokens or 0) < _LEAST_CAP_WITH_A_BUDGET
        if effort not in (None, "none") and quirks.effort_form == "budget" and small_cap:
            return f"thinking needs max_output_tokens of {_LEAST_CAP_WITH_A_BUDGET} or more"
        return None

    def without_refused_params(self, model: Model, notes: list[str]) -> Model:
        params, quirks = model.params, model.quirks
        reasons = model.reasons
        refuses = quirks.sampling == "never" or (quirks.sampling == "without_reasoning" and reasons)
        model_takes = {
            "temperature": not refuses,
            "top_p": not refuses,
            "seed": quirks.takes_seed,
            "stop": quirks.takes_stop,
        }
        sent = protocol_named(model.protocol).params
        refused = [name for name, taken in model_takes.items() if not taken or name not in sent]
        dropped = [name for name in refused if getattr(params, name) is not None]
        if dropped:
            notes.append(f"{model.name} takes no {' or '.join(dropped)}, so none is sent.")
        for name, allowed in quirks.only_values.items():
            if (value := getattr(params, name)) not in (None, *allowed):
                dropped.append(name)
                notes.append(f"{model.name} refuses {name} = {value:g}, so none is sent.")
        both = params.temperature is not None and params.top_p is not None
        if both and not (refuses or quirks.takes_top_p_with_temperature):
            dropped.append("top_p")
            notes.append(f"{model.name} takes no top_p beside a temperature, so none is sent.")
        if quirks.sampling == "ignored" and (params.temperature, params.top_p) != (None, None):
            notes.append(f"{model.name} ignores temperature and top_p.")
        entry = self.catalog.config.entry(model.plain_name)
        if entry.retired:
            notes.append(f"{model.name} is retired ({entry.retired}).")
        elif entry.same_as:
            notes.append(f"{model.name} is answered by {entry.same_as}.")
        return replace(model, params=replace(params, **dict.fromkeys(dropped)))

    def _why_none(self, left_out: dict[str, str]) -> str:
        lacking = (self.catalog.missing_key_of(name.partition("/")[0]) for name in left_out)
        variables = dict.fromkeys(filter(None, lacking))
        others = [f"{name}: {why}" for name, why in left_out.items() if "key in" not in why]
        refused = {why: name for name, why in left_out.items() if why.endswith(_UNTIL_TRUSTED)}
        if refused:
            reasons = "; ".join(f"{name}: {why}" for why, name in refused.items())
            return f"No model is left. {reasons}. Name a model, or trust the folder."
        if not variables:
            return f"No model is left. {'; '.join(others)}. Name others with --models."
        return (
            "No model that suits the suite has an API key. Set one or more of "
            f"{', '.join(variables)} in the environment or in .env. {_TRY_THE_DEMO}"
        )


def _is_simulated(name: str) -> bool:
    return name.startswith(f"{SIMULATOR}/")
