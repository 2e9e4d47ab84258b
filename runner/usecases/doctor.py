"""Checks Redis, API keys, models and prices, and sizes up a suite."""

import asyncio
import re
from collections.abc import Sequence
from difflib import get_close_matches

from msgspec import Struct
from msgspec.structs import replace
from redis.exceptions import RedisError

from evalq.providers import price_list
from evalq.providers.client import Client
from evalq.providers.errors import InputError
from evalq.providers.kinds import kind_of
from evalq.providers.model import Access, Model, Params
from evalq.providers.model_lists import listed_ids
from evalq.providers.selection import Selector
from evalq.runner.doctor.pace import least_time
from evalq.runner.doctor.probe import Checkup, Probe
from evalq.runner.local.connect import StoreLostError, open_store
from evalq.runner.local.simulator import AccessFinder
from evalq.runner.runs.planning.models import split_list
from evalq.runner.settings import Settings
from evalq.runner.suites.suite import Suite, open_suite
from evalq.runner.usecases.listener import Listener
from evalq.runner.usecases.options import RunOptions
from evalq.runner.usecases.start import start_run
from evalq.runner.words import listed

_LIST_TIMEOUT_S = 10
_AT_ONCE_A_PROVIDER = 16
_NO_INFO = (
    "This Redis user may not run INFO, so evalq cannot check that Redis keeps its data through a "
    "restart and evicts nothing. Add `+info` to its ACL, or check that yourself."
)
_DATED = re.compile(r"-(\d{8}|\d{4}-\d\d-\d\d|\d{3,4}|latest)$")


class RedisHealth(Struct):
    ok: bool
    address: str | None = None
    reason: str | None = None
    warnings: list[str] = []


class RepliesHealth(Struct):
    ok: bool = True
    url: str | None = None  # None if replies stay in Redis.
    reason: str | None = None


class Forecast(Struct):
    name: str
    readings: int
    cached: int
    estimated_usd: float | None
    estimated_range_usd: tuple[float, float] | None
    least_s: float
    held_by: str | None  # The slowest model, and its limit.
    warnings: list[str]


class Diagnosis(Struct):
    ok: bool
    redis: RedisHealth
    prices_of: str
    prices_age_days: int
    replies: RepliesHealth | None = None  # Not checked without Redis.
    models: dict[str, Checkup] = {}
    not_in_catalog: dict[str, list[str]] = {}  # By provider.
    suite: Forecast | None = None
    spent_usd: float = 0.0
    notes: list[str] = []


async def diagnose(
    settings: Settings,
    models: Sequence[str] = (),
    suite: str | None = None,
    *,
    simulate: bool = False,
) -> Diagnosis:
    """With no models named, it checks the user's own and a cheap one for each API key."""
    opened = open_suite(suite, items=None, home=settings.home) if suite else None
    visit = _Visit(settings, opened, simulate)
    try:
        async with visit.client:
            await visit.check_models(split_list(models) or (["all"] if simulate else []))
        found = visit.diagnosis
        found.redis = await _redis_health(settings)
        if found.redis.address:
            found.replies = await _replies_health(settings)
        has_store = found.redis.ok and found.replies is not None and found.replies.ok
        if opened and has_store:
            await visit.forecast(opened)
    finally:
        visit.finder.close()
    checkups = found.models.values()
    found.ok = has_store and bool(checkups) and all(each.ok for each in checkups)
    found.spent_usd = sum(each.spent_usd for each in checkups)
    return found


async def _redis_health(settings: Settings) -> RedisHealth:
    try:
        async with open_store(settings.without_replies_url(), reads_replies=False) as store:
            address = settings.redis_in_words(store.address)
            if await store.is_full():  # A replica, or a Redis that cannot save, raises.
                step = "run `evalq cache prune`, or raise its maxmemory"
                return RedisHealth(False, address, f"Redis is full. To mend it, {step}.")
            warnings = await store.warnings() if await store.info("server") else [_NO_INFO]
            return RedisHealth(True, address, None, warnings)
    except (InputError, StoreLostError) as error:
        return RedisHealth(False, reason=str(error))
    except RedisError as error:
        step = "use Redis 7 or later, with a user that may run scripts"
        return RedisHealth(False, reason=f"Redis refuses evalq: {error}. To mend it, {step}.")


async def _replies_health(settings: Settings) -> RepliesHealth:
    try:
        async with open_store(settings) as store:
            return RepliesHealth(True, await store.files.try_out())
    except (InputError, StoreLostError) as error:
        return RepliesHealth(False, reason=str(error))


class _Visit:
    def __init__(self, settings: Settings, suite: Suite | None, simulate: bool) -> None:
        self._settings, self._catalog, self._simulate = settings, settings.catalog, simulate
        self._defaults = suite.params if suite else Params()
        self._selector = Selector(self._catalog, self._defaults, False, simulate, False)
        self._lists: dict[str, asyncio.Task[list[str] | None]] = {}
        self._slots: dict[str, asyncio.Semaphore] = {}
        self.client, self.finder = Client(), AccessFinder(settings)
        prices = price_list.edition()
        self.diagnosis = Diagnosis(False, RedisHealth(False), str(prices.day), prices.age_days)
        self.diagnosis.notes += settings.untrusted.warnings if settings.untrusted else []

    async def check_models(self, patterns: Sequence[str]) -> None:
        chosen: dict[str, Model] = {}
        for pattern in patterns or await self._usual_names():
            try:
                selection = self._selector.select([pattern])
            except InputError as error:
                if patterns and pattern.partition("/")[0] not in self._catalog.config.providers:
                    raise
                self.diagnosis.models[pattern] = Checkup(reason=str(error))
            else:
                chosen |= {model.name: model for model in selection.models}
        checkups = await asyncio.gather(*map(self._check, chosen.values()))
        self.diagnosis.models |= zip(chosen, checkups, strict=True)
        for provider, asked in self._lists.items():
            if lacking := self._not_in_catalog(provider, await asked or []):
                self.diagnosis.not_in_catalog[provider] = lacking

    async def _usual_names(self) -> list[str]:
        """The models to check by default. A cloud login adds none: it may be for other work."""
        config, catalog = self._catalog.config, self._catalog
        names = [name for name in config.models if name in config.own]
        covered = {name.partition("/")[0] for name in names}
        for provider in config.providers if catalog.refusals else ():
            is_set_up = provider in config.own or provider in covered or catalog.has_key(provider)
            if is_set_up and (why := catalog.refusal(f"{provider}/any", named=False)):
                self.diagnosis.notes.append(
                    f"{provider} was not checked: {why}. Name its model with --models, or see "
                    "`evalq trust`."
                )
                names = [name for name in names if not name.startswith(f"{provider}/")]
                covered.add(provider)
        for provider, entry in config.providers.items():
            if provider in covered or not (provider in config.own or catalog.has_key(provider)):
                continue
            if model_id := entry.trial or await self._first_listed(provider):
                names.append(f"{provider}/{model_id}")
            else:
                reason = f"It lists no model to try. Name one: evalq doctor --models {provider}/ID."
                self.diagnosis.notes.append(f"{provider} was not checked. {reason}")
        if not names:
            self.diagnosis.notes.append(
                "No model was checked. Set an API key, such as OPENAI_API_KEY, in the "
                "environment or in .env; or name a model with --models. `evalq models` lists "
                "them."
            )
        return names

    async def _first_listed(self, provider: str) -> str | None:
        try:
            model = self._catalog.resolve(f"{provider}/any", Params())
            access = self.finder.access(model)
        except InputError as error:
            self.diagnosis.notes.append(str(error))
            return None
        # Azure lists what could be deployed, and only a deployment can be called.
        ids = await self._ids(model, access) if access and provider != "azure" else None
        return ids[0] if ids else None

    async def _check(self, model: Model) -> Checkup:
        if variable := self._catalog.missing_key(model):
            if self._settings.shared_redis_url:
                reason = (
                    f"It was not checked, because {variable} is not set here. Workers of the "
                    "shared Redis may have that API key. To check it, run `evalq doctor` on a "
                    f"worker's machine, or set {variable} in the environment or in .env."
                )
                return Checkup(reason=reason, cause="bad_key", checked=False)
            reason = f"It has no API key. To mend it, set {variable} in the environment or in .env."
            return Checkup(reason=reason, cause="bad_key")
        try:
            access = self.finder.access(model)
        except InputError as error:
            return Checkup(reason=str(error), cause="bad_key")
        assert access
        has_provider = kind_of(model).has_provider
        at_once = access.provider_limits.concurrency or _AT_ONCE_A_PROVIDER
        async with self._slots.setdefault(model.provider, asyncio.Semaphore(at_once)):
            found = await Probe(self.client, model, access).check(abilities=has_provider)
        if model.simulated or not has_provider:
            return found
        if found.ok or found.cause == "unknown_model":
            _compare_with_list(model, found, await self._ids(model, access))
        if found.ok and found.input_usd is None:
            found.notes.append(
                "Its price is unknown, so no budget limits it. Set `price` on it in evalq.toml, "
                f"or try {price_list.REFRESH}."
            )
        return found

    def _ids(self, model: Model, access: Access) -> asyncio.Task[list[str] | None]:
        if model.provider not in self._lists:
            asking = listed_ids(self.client, model, replace(access, timeout_s=_LIST_TIMEOUT_S))
            self._lists[model.provider] = asyncio.create_task(asking)
        return self._lists[model.provider]

    def _not_in_catalog(self, provider: str, ids: Sequence[str]) -> list[str]:
        known = {name.removeprefix(f"{provider}/") for name in self.diagnosis.models}
        for name, entry in self._catalog.config.models.items():
            if name.startswith(f"{provider}/"):
                known.add(entry.id or name.partition("/")[2])
            elif provider == "openrouter" and entry.openrouter:
                known.add(entry.openrouter)
        return sorted(each for each in set(ids) if known.isdisjoint((each, _DATED.sub("", each))))

    async def forecast(self, suite: Suite) -> None:
        found = self.diagnosis
        fit = [
            name
            for name, checkup in found.models.items()
            if checkup.ok and not (suite.has_images and checkup.vision is False)
        ]
        if unfit := [name for name in found.models if name not in fit]:
            found.notes.append(f"The figures for {suite.spec.name} leave out {listed(unfit)}.")
        if not fit:
            return
        options = RunOptions(models=tuple(fit), dry_run=True, simulate=self._simulate)
        try:
            async with open_store(self._settings) as store:
                _, plan = await start_run(self._settings, store, suite, options, Listener())
        except InputError as error:  # What the calls showed is still worth having.
            found.notes.append(f"{suite.spec.name} would not start. {error}")
            return
        slowest: tuple[float, str | None] = (0.0, None)
        for lane in plan.lanes:
            if lane.calls and (access := self.finder.access(lane.model)):
                checkup = found.models.get(lane.model.name, Checkup())
                seconds, limit = least_time(lane, access, checkup)
                if seconds >= slowest[0]:
                    slowest = (round(seconds, 1), f"{lane.model.name}: {limit}")
        warnings = [each for each in plan.warnings if each not in found.redis.warnings]
        counts = (plan.readings, plan.cached)
        found.suite = Forecast(
            suite.spec.name, *counts, plan.estimated_usd, plan.range_usd, *slowest, warnings
        )


def _compare_with_list(model: Model, found: Checkup, ids: Sequence[str] | None) -> None:
    if not ids or model.id in ids:
        return
    if not found.ok:
        near = get_close_matches(model.id, ids, n=3, cutoff=0.5) or ids
        found.reason = f"{found.reason} {model.provider} has {listed(near)}."
    elif (other := found.answered_by or "") in ids and not other.startswith(model.id):
        found.notes.append(
            f"The server has no {model.id}, and {other} answered in its place. "
            f"Name {model.provider}/{other}, or load the model that you meant."
        )
