"""A model as a run stores it (`Model`), and what a process needs to call it (`Access`)."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from evalq.providers.messages import Value

# Each protocol is the module of the same name in `protocols/`, with `_` for `-`.
Protocol = Literal["openai-chat", "openai-responses", "anthropic", "gemini", "bedrock-converse"]
Cloud = Literal["aws", "google", "azure"]
AppKind = Literal["url", "python", "command"]
ImageRuleName = Literal[
    "openai", "openai-small", "openai-medium", "anthropic", "anthropic-large", "gemini", "xai"
]

# A stored `Model` must name a protocol, and cache keys include it. Apps and given replies have none
# of their own, so they are stored with this one. `kind_of` in kinds.py says what they really are.
NO_PROTOCOL: Protocol = "openai-chat"
SIMULATOR = "sim"  # The provider of simulated models.
ROUTER = "openrouter"
DEFAULT_OUTPUT_CAP = 16_384
TIMEOUT_S = 600.0

_SETTINGS_IN_A_NAME = re.compile(r"(@\w+=[^@]*)+$")

_Usd = Annotated[float, Meta(ge=0, le=1e9)]


class Params(Value, frozen=True):
    """Settings that can change a reply. Each protocol translates these names into its own."""

    max_output_tokens: Annotated[int, Meta(ge=1, le=10_000_000)] | None = None
    temperature: Annotated[float, Meta(ge=0, le=100)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    seed: int | None = None
    stop: tuple[str, ...] | None = None
    effort: str | None = None
    extra_body: dict[str, Any] | None = None


class Price(Value, frozen=True):
    """USD per million tokens. Cache reads and writes cost as input unless they are given."""

    input: _Usd
    output: _Usd
    cached_input: _Usd | None = None
    cache_write: _Usd | None = None


class Quirks(Value, frozen=True):
    """How a provider or a model differs from what is usual for its protocol."""

    # What a call counts against the tokens-per-minute limit. "cap" is the larger of its output cap
    # and its input, and "input" is its input alone. With None, the limiter finds out by itself.
    tpm_counts: Literal["cap", "input"] | None = None
    cap_bounds_cost: bool = True  # False where reasoning is billed beyond the output cap.
    elastic: bool = False  # A hosted service, which refuses calls rather than queueing them.
    quota_timezone: str = "UTC"  # Daily quotas reset at midnight in this time zone.
    requests_header_is_daily: bool = False  # x-ratelimit-limit-requests is per day, not per minute.
    key_header: str | None = None  # The header for the API key, if it is not the protocol's usual.
    # The name of the output cap in a request. Only the openai-chat protocol has a choice.
    cap_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    # How an effort is sent: in the protocol's own field, as a token budget, or nested in an object.
    effort_form: Literal["native", "budget", "nested"] = "native"
    # How an answer's schema is sent: for the server to enforce, or as text in the prompt, with or
    # without the server's JSON mode.
    schema_form: Literal["native", "json_mode", "prompt"] = "native"
    efforts: tuple[str, ...] | None = None  # The reasoning efforts it accepts. None if unknown.
    reasons_by_default: bool = False
    # When it accepts temperature and top_p. "ignored" means that they have no effect.
    sampling: Literal["always", "without_reasoning", "never", "ignored"] = "always"
    # The only values that it accepts for these parameters. Any other is left out of the request.
    only_values: dict[Literal["temperature", "top_p"], tuple[float, ...]] = {}
    takes_stop: bool = True
    takes_seed: bool = True
    takes_pdfs: bool = True
    most_pdf_pages: Annotated[int, Meta(ge=1)] | None = None  # In a request, if not the usual.
    takes_top_p_with_temperature: bool = True
    marks_cache: bool = True  # Whether evalq marks shared prefixes for the provider's prompt cache.
    bills_cache_writes: bool = False  # It caches prompts by default, and charges extra for that.
    cuts_long_prompts: bool = False  # It silently drops what does not fit its context, as Ollama.
    routes: bool = False  # It forwards calls to other providers, as OpenRouter does.
    # The limits of a new account. The plan warns about them, but the limiter does not apply them.
    usual_tpm: Annotated[float, Meta(gt=0)] | None = None
    usual_usd_in_10_minutes: Annotated[float, Meta(gt=0)] | None = None
    image_rule: ImageRuleName | None = None
    price_list: str | None = None  # The provider's id in genai-prices.
    unlisted_price: Price | None = None  # The price to use while genai-prices lacks the model.
    # The reasoning tokens of a typical call, for the plan's estimate of the cost.
    usual_reasoning_tokens: Annotated[int, Meta(ge=0)] | None = None
    most_output_tokens: Annotated[int, Meta(ge=1)] | None = None  # Lowers evalq's default cap.
    vertex: bool = False  # It is served by Vertex AI, whose URL paths differ from the vendor's.
    batch: bool | None = None  # Whether the provider has a batch API. None if unknown.
    batch_discount: Annotated[float, Meta(ge=0, lt=1)] = 0.5


class App(Value, frozen=True):
    """What a run stores about a user's app. The app's URL, command and code are left out."""

    kind: AppKind
    takes: tuple[str, ...]  # The inputs that it asks for.
    # Part of the app's cache keys. Without a `version` it differs in each run, so none is reused.
    scope: str
    # JMESPath expressions that pick these values out of the app's response.
    reply: str | None = None
    tool_calls: str | None = None
    keep: dict[str, str] = {}
    system_in_prompt: bool = False  # It takes no `messages`, so the system text opens its `prompt`.


class Agent(Value, frozen=True):
    """What a run stores about a suite's `[agent]`. Its code, commands and URLs are left out."""

    address: str  # Names the note on the machine that started the run.
    scope: str  # Part of its episodes' cache keys: a hash of the settings, files and user.
    user: "Model | None" = None  # The model that plays the simulated user.


class Model(Value, frozen=True):
    """Everything that a run stores about a model. It holds no secret."""

    name: str  # As the user knows it: "openai/gpt-5.5@low".
    provider: str
    protocol: Protocol
    base_url: str  # A constant for simulated models, so that cache keys do not depend on a port.
    id: str
    params: Params = Params()
    quirks: Quirks = Quirks()
    price: Price | None = None  # A price that the user set. With None, the price list applies.
    vision: bool = True
    vendor: str = ""  # The company that made the model, which may not be the provider.
    keyed_quirks: tuple[str, ...] = ()  # The names of the quirks that are part of its cache keys.
    version: str | None = None  # The user changes it when new weights are served under this name.
    app: App | None = None
    # True for a built-in provider at another address, where the vendor's prices may not apply.
    self_hosted: bool = False
    salt: str = ""  # Part of the cache keys. It is random if no other run may reuse the replies.
    replies_from: str | None = None  # With `--models run:NAME`, the run whose replies are reused.
    default_cap: bool = False  # True if neither the suite nor the user set the output cap.
    agent: Agent | None = None  # If set, each reading is an episode in which this model is called.

    @property
    def simulated(self) -> bool:
        return self.provider == SIMULATOR

    @property
    def reasons(self) -> bool:
        effort = self.params.effort
        return effort != "none" if effort else self.quirks.reasons_by_default

    @property
    def plain_name(self) -> str:
        """The name without the effort and the other settings that follow an `@`."""
        return _SETTINGS_IN_A_NAME.sub("", self.name).removesuffix(f"@{self.params.effort}")

    @property
    def batch_share(self) -> float:
        """How much of the standard price a call in a batch costs."""
        return 1 - self.quirks.batch_discount


class Limits(Value, frozen=True):
    """Rate limits that the user has set. The limiter learns the others from the provider."""

    rpm: float | None = None
    tpm: float | None = None
    rpd: int | None = None
    concurrency: int | None = None


class Login(Value, frozen=True):
    """The cloud whose credentials sign a call, in place of an API key."""

    cloud: Cloud
    region: str = ""


class Network(Value, frozen=True):
    """Proxies and certificate authorities to use in addition to those of the environment."""

    proxies: tuple[tuple[str, str], ...] = ()  # Pairs of a URL scheme and its proxy.
    ca_file: str | None = None
    ca_folder: str | None = None


class Access(Struct, frozen=True):
    """How this process calls a model. It holds the API key, so it is never stored or sent."""

    url: str
    api_key: str | None
    api_key_env: str | None  # The variable to name when the API key is missing or refused.
    pool: str  # A provider's models in the same pool share rate limits. Defaults to the id.
    limits: Limits  # Shared by the models of the pool.
    provider_limits: Limits  # Shared by all the provider's models.
    timeout_s: float
    max_attempts: int
    headers: dict[str, str] = {}
    login: Login | None = None
    network: Network = Network()
    stream: bool | None = None  # With None, `StreamChoice` decides.
    silence_s: float | None = None  # How long a stream may send nothing.
    price: Price | None = None  # The user's present price, for a run that began without one.
    app: object = None  # An `OwnApp`. That type cannot be imported here without a cycle.

    def __repr__(self) -> str:
        return f"Access(pool={self.pool!r})"


class Gauge(Value, frozen=True):
    """One rate limit, as a response described it."""

    limit: float  # Vendors state it per minute.
    remaining: float | None = None
    reset_s: float | None = None  # The time until the whole limit is available again.


class Gauges(Value, frozen=True):
    requests: Gauge | None = None
    tokens: Gauge | None = None
    input_tokens: Gauge | None = None
    output_tokens: Gauge | None = None
