"""Which models a run gets, from what the user typed, and where their prompts are sent."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from msgspec.structs import replace

from evalq.providers.catalog import Catalog
from evalq.providers.errors import InputError
from evalq.providers.kinds import kind_of
from evalq.providers.model import DEFAULT_OUTPUT_CAP, Model, Params
from evalq.providers.reuse import why_asked_anew
from evalq.providers.selection import Selection, Selector
from evalq.providers.untrusted import is_on_this_machine, is_vendors_address
from evalq.runner.grading.spec import SuiteSpec
from evalq.runner.runs.planning.grid import with_grid
from evalq.runner.runs.planning.pricing import as_budgeted, refuse_unpriced
from evalq.runner.runs.snapshot import load_run
from evalq.runner.suites.suite import Suite
from evalq.workers.store import runs
from evalq.workers.store.connection import Store

FROM_RUN = "run:"
_JUDGE_OUTPUT_CAP = 8192


def split_list(values: Sequence[str]) -> list[str]:
    return [part.strip() for value in values for part in value.split(",") if part.strip()]


@dataclass(frozen=True)
class ModelChooser:
    catalog: Catalog
    simulate: bool = False
    require_keys: bool = True  # False if workers elsewhere make the calls, with their API keys.
    fresh: bool = False
    has_budget: bool = False  # Whether the user has set one.

    def check(self, suite: Suite, wanted: Sequence[str], grid: Sequence[str]) -> None:
        """Refuses unknown models and missing API keys, without a store and without loading apps."""
        if names := [it for it in self._patterns(wanted, grid) if not self._is_app_or_run(it)]:
            self.select(names, suite.always_has_images, suite.params)

    def _patterns(self, wanted: Sequence[str], grid: Sequence[str]) -> list[str]:
        if not (patterns := split_list(wanted)):
            raise InputError(
                "--models is empty. Name a model, or `all`; `evalq models` lists them."
            )
        return with_grid(patterns, grid, self._is_app_or_run)

    def _is_app_or_run(self, pattern: str) -> bool:
        return pattern.startswith(FROM_RUN) or self.catalog.apps.has(pattern)

    async def models(
        self,
        store: Store,
        suite: Suite,
        wanted: Sequence[str],
        unwanted: Sequence[str],
        grid: Sequence[str] = (),
    ) -> Selection:
        patterns = self._patterns(wanted, grid)
        chosen: dict[str, Model] = {}
        selection = Selection()
        for name in (pattern for pattern in patterns if pattern.startswith(FROM_RUN)):
            run = await runs.find_run(store, name.removeprefix(FROM_RUN))
            models = [self.from_run(model, run.name) for model in run.models]
            _refuse_namesakes(chosen, models)
            chosen |= {model.name: model for model in models}
        if names := [pattern for pattern in patterns if not pattern.startswith(FROM_RUN)]:
            selection = self.select(names, suite.always_has_images, suite.params)
            _refuse_namesakes(chosen, (each for each in selection.models if each.name in names))
            selection.optional -= chosen.keys()
            selection.matched -= chosen.keys()
            chosen |= {model.name: model for model in selection.models if model.name not in chosen}
        left_out = selection.left_out
        for pattern in split_list(unwanted):
            dropped = await _matching(store, pattern, [*chosen, *left_out])
            chosen = {name: model for name, model in chosen.items() if name not in dropped}
            left_out |= dict.fromkeys(dropped, "named by --except")
        if not chosen:
            raise InputError("--except leaves no model. Drop it, or add models to --models.")
        models = [_for_suite(model, suite.spec) for model in chosen.values()]
        return Selection(models, left_out, selection.notes, selection.optional, selection.matched)

    async def earlier_judge(
        self, store: Store, wanted: Sequence[str], spec: SuiteSpec
    ) -> tuple[Model | None, bool]:
        """The judge of the run that `run:NAME` names, and whether it settled unclear readings.

        Its verdicts are cached, so it is used again unless the suite now names another judge.
        """
        for name in split_list(wanted):
            if name.startswith(FROM_RUN):
                stored = await load_run(store, name.removeprefix(FROM_RUN))
                judge, is_same = stored.run.judge, stored.snapshot.spec.judge == spec.judge
                if judge and is_same and (judge.simulated or not self.simulate):
                    judge = self.from_run(judge, stored.name)
                    if self.has_budget and stored.snapshot.settles:  # No plan counts those calls.
                        refuse_unpriced([judge])
                    return judge, stored.snapshot.settles
        return None, False

    def judge(
        self,
        named: str | None,
        suites: str | None,
        *,
        needs_vision: bool,
        tested: Sequence[Model] = (),
        role: str = "judge",
    ) -> Model:
        """The model that judges or, with the `role` "user", that plays the simulated user."""
        name = named or (None if self.simulate else suites)
        name = name or self.catalog.default_judge(self.simulate, tested)
        if not name:
            raise InputError(
                f"This suite needs a {role}, and no provider with a default judge has an API key. "
                f"Name one with --{role} MODEL."
            )
        judges = self.select([name], needs_vision, Params(), _JUDGE_OUTPUT_CAP).models
        if len(judges) > 1:
            raise InputError(f"The {role} {name} matches {len(judges)} models. Name one.")
        if not (kind := kind_of(judges[0])).has_provider:
            task = "judge" if role == "judge" else f"play the {role}"
            raise InputError(f"{name} is {kind.noun}, and only a model can {task}. Name one.")
        if self.has_budget:
            refuse_unpriced(judges)
        return judges[0]

    def select(
        self,
        names: Sequence[str],
        needs_vision: bool,
        defaults: Params,
        cap: int = DEFAULT_OUTPUT_CAP,
    ) -> Selection:
        selection = Selector(
            self.catalog,
            defaults,
            needs_vision,
            self.simulate,
            self.require_keys,
            cap,
            self.has_budget,
        ).select(names)
        selection.models = [as_budgeted(salted(each), self.has_budget) for each in selection.models]
        return selection

    def from_run(self, model: Model, run: str) -> Model:
        """A model of an earlier run, with that run's replies unless this one is `--fresh`."""
        if self.simulate and not model.simulated:
            raise InputError(f"--simulate calls no real model, but that run has {model.name}.")
        if not kind_of(model).is_called:
            raise InputError(
                f"{model.name} is only a name for replies that were obtained elsewhere, so it "
                "cannot be called. Name a model."
            )
        model = as_budgeted(model, self.has_budget)
        if self.fresh:
            return salted(replace(self._as_today(model), replies_from=None))
        if kind_of(model).stores_responses:
            # Today's settings may find the reply in another part of each stored response. If the
            # app is no longer in the settings, the stored responses can still be graded.
            with suppress(InputError):
                today = self._as_today(model)
                model = today if today.version == model.version else model
        return salted(replace(model, replies_from=run))

    def _as_today(self, model: Model) -> Model:
        self.catalog.check_trust(model.plain_name)
        if not kind_of(model).has_provider:
            selector = Selector(self.catalog, Params(), False, self.simulate, self.require_keys)
            return selector.app(self.catalog.apps.again(model))
        if model.provider not in self.catalog.config.providers:
            return model
        today = self.catalog.resolve(model.plain_name, Params())
        return replace(model, version=today.version or model.version)


def refuse_unservable(models: Iterable[Model], catalog: Catalog) -> None:
    """Refuses a `run:NAME` model with calls to make, if today's settings would call another."""
    for model in models:
        catalog.check_trust(model.plain_name)
        if model.replies_from and not model.simulated and catalog.access(model) is None:
            raise InputError(
                f"The run {model.replies_from} lacks some of the replies that this run needs from "
                f"{model.name}, and today's settings have another version or do not have "
                f"{kind_of(model).needed_settings}. Use the prompt and items of that run, or name "
                "today's model instead."
            )


def other_addresses(models: Iterable[Model], catalog: Catalog) -> dict[str, list[str]]:
    """The addresses that get prompts and are not a vendor's, each with its providers and apps."""
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for model in models:
        url = _address(model, catalog)
        if url and not is_vendors_address(url):
            found[url][model.provider if kind_of(model).has_provider else model.name] = None
    return {url: list(names) for url, names in found.items()}


def _address(model: Model, catalog: Catalog) -> str | None:
    if model.simulated:
        url = catalog.simulator_url
        return None if not url or is_on_this_machine(url) else url
    if (kind := kind_of(model)).has_provider:
        return model.base_url
    own = catalog.apps.named.get(model.name) if kind.is_called else None
    # The query is left out, because a user may have written a password there.
    return urlsplit(own.entry.url)._replace(query="").geturl() if own and own.entry.url else None


def _refuse_namesakes(chosen: Mapping[str, Model], more: Iterable[Model]) -> None:
    """A run has one row for each name, so two versions of a model cannot both be in it."""
    for model in more:
        other = chosen.get(model.name)
        if not other or other.replies_from in (None, model.replies_from):
            continue
        if model.salt or model.version != other.version:
            raise InputError(
                f"--models names {model.name} twice, and it may have changed since the run "
                f"{other.replies_from}. Name it once. To set two runs side by side, use "
                "`evalq compare`."
            )


def _for_suite(model: Model, spec: SuiteSpec) -> Model:
    rules = spec.rules.values()
    only_calls = bool(rules) and all(rule.on or rule.looks_at[0] != "text" for rule in rules)
    return kind_of(model).for_suite(grades_only_tool_calls=only_calls, wants_json=spec.wants_json)


def salted(model: Model) -> Model:
    """A model that each run asks anew gets cache keys that no other run has."""
    return replace(model, salt=secrets.token_hex(8) if why_asked_anew(model) else "")


async def _matching(store: Store, pattern: str, names: Sequence[str]) -> list[str]:
    if pattern.startswith(FROM_RUN):
        run = await runs.find_run(store, pattern.removeprefix(FROM_RUN))
        return [model.name for model in run.models if model.name in names]
    globs = (pattern, f"*/{pattern}", f"{pattern}@*", f"*/{pattern}@*")
    if found := [name for name in names if any(fnmatchcase(name, glob) for glob in globs)]:
        return found
    raise InputError(f"--except {pattern} matches none of the models: {', '.join(names)}.")
