"""What users' programs and caches depend on, as today's evalq has it."""

import inspect
import json
import sys
import typing

from msgspec.structs import replace

import evalq as api
from evalq.providers.catalog import Catalog
from evalq.providers.keys import call_key, model_digest, prompt_digest
from evalq.providers.messages import Message, Prompt, Text, Tool, ToolCall, ToolResult
from evalq.providers.model import Params
from evalq.runner.cli.main import build_app
from evalq.runner.settings import Settings
from evalq.runner.web.app import build_app as build_site
from evalq.runner.web.watcher import Watcher
from evalq.workers.metrics import StoreCollector
from evalq.workers.store.connection import Store
from tests.support.providers import IMAGE, QUESTION

# One for each protocol.
MODELS = "--models=alder-nano,birch-nano,cedar-nano,larch-nano"
_COMMANDS = (
    f"run suites/receipts --simulate {MODELS} --dry-run",
    f"run suites/on-call --simulate {MODELS}",
    f"enqueue suites/receipts --simulate {MODELS}",
    f"pick suites/receipts --simulate {MODELS} --at-least=0.1",
    "grade suites/receipts answers.jsonl",
    "status receipts",
    "resume receipts",
    "cancel paused",
    "report receipts",
    "report on-call",
    "compare receipts paused",
    "show printer 1",
    "export printer",
    "runs",
    "trend capitals --by=step",
    "ask Hello? --simulate --models=alder-nano",
    "status relayed",
    "status shop",
    "export shop",
    "models",
    "suites",
    "init",
    f"run suites/chat --simulate {MODELS}",
    "export calls",
    "report duel",
    "label on-call --sample=2",
    "regrade receipts",
    "doctor --simulate --models=alder-nano",
    "cache verify",
    "cache stats",
    "cache prune --dry-run",
    "cache export receipts",
    "cache import receipts.evalq --name=imported",
    "down",
)


def commands(frozen):
    """By a run's name, the words of the command that made it. Formats 1 and 2 list none."""
    listed = frozen / "commands.json"
    return {
        name: [word.format(python=sys.executable) for word in command.split()]
        for name, command in (json.loads(listed.read_text()) if listed.exists() else {}).items()
    }


def flags():
    app = build_app()
    commands = {name: app[name] for name in app if not name.startswith("-")}
    cache = commands.pop("cache")
    commands |= {f"cache {name}": cache[name] for name in cache if not name.startswith("-")}
    return {
        name: [
            flag
            for argument in command.assemble_argument_collection(
                default_parameter=app.default_parameter
            )
            for flag in argument.names
            if argument.show and flag.startswith("--")
        ]
        for name, command in commands.items()
    }


def metrics():
    return [metric.name for metric in StoreCollector([], []).collect()]


def routes():
    store = Store("redis://127.0.0.1:1")  # Never connected.
    site = build_site(store, Settings({}), Watcher(store))
    return sorted({f"{route.method} {route.resource.canonical}" for route in site.router.routes()})


def python():
    """Each public name, with how its parameters may be passed."""
    names = {name: getattr(api, name) for name in api.__all__}
    names |= {f"EvalRun.{name}": each for name, each in vars(api.EvalRun).items() if name[0] != "_"}
    return {
        name: list(_parameters(each)) if inspect.isfunction(each) else []
        for name, each in names.items()
    }


def _parameters(function):
    for place, (name, parameter) in enumerate(inspect.signature(function).parameters.items()):
        if parameter.kind is not parameter.VAR_KEYWORD:
            yield name
        else:
            for keywords in typing.get_args(parameter.annotation):
                yield from keywords.__annotations__
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{name} at {place}"
        if parameter.default is not parameter.empty:
            yield f"{name}={parameter.default!r}"


def json_shapes(evalq, commands=_COMMANDS):
    evalq.write("answers.jsonl", evalq("export", "receipts").stdout)
    return {command: sorted(_shape(evalq, command.split())) for command in commands}


def _shape(evalq, words):
    paths = set(_paths(evalq.json(*words)))
    if words[0] == "report":  # On so few items, only a wide margin lets a cheaper model be advised.
        paths |= set(_paths(evalq.json(*words, "--margin=1")))
    return paths


def keys():
    """Of one call, and of that call with each thing changed that can change its reply."""
    catalog = Catalog.load(None, {})
    model = catalog.resolve("openai/gpt-5.4", Params())
    params = {
        "temperature": 1.0,
        "top_p": 0.5,
        "max_output_tokens": 9,
        "effort": "low",
        "seed": 1,
        "stop": ("END",),
        "extra_body": {"b": 1, "a": 2},
    }
    models = {
        "as it is": model,
        **{name: replace(model, params=Params(**{name: each})) for name, each in params.items()},
        "model": replace(model, id="other"),
        "version": replace(model, version="2"),
        "protocol": replace(model, protocol="openai-chat"),
        "endpoint": replace(model, base_url="http://127.0.0.1/v1"),
        **{
            provider: catalog.resolve(f"{provider}/m", Params())
            for provider in (
                "anthropic",
                "google",
                "xai",
                "openrouter",
                "ollama",
                "llamacpp",
                "vllm",
                "mistral",
                "deepseek",
                "groq",
            )
        },
    }
    turns = (
        Message("assistant", (ToolCall("1", "df", "{}"),), '{"own": 1}'),
        Message("user", (ToolResult("1", "df", "full", True),)),
    )
    prompts = {
        "system prompt": replace(QUESTION, system="Be brief."),
        "schema": replace(QUESTION, schema={"type": "object"}),
        "tools": replace(QUESTION, tools=(Tool("df", "Disk use.", {"type": "object"}),)),
        "image": Prompt((Message("user", (IMAGE, Text("Up?"))),)),
        "turns": Prompt((*QUESTION.messages, *turns)),
    }

    def key(model=model, prompt=QUESTION, repeat=0, salt=""):
        return call_key(model_digest(model), prompt_digest(prompt), repeat, salt)

    return {
        **{name: key(model=each) for name, each in models.items()},
        **{name: key(prompt=each) for name, each in prompts.items()},
        "repeat": key(repeat=1),
        "fresh": key(salt="salt"),
    }


def _paths(value, path=""):
    """Each key's place and type. A list's entries are merged, and a null shows only its place."""
    yield path
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _paths(inner, f"{path}.{name}")
    elif isinstance(value, list):
        for inner in value:
            yield from _paths(inner, f"{path}[]")
    elif value is not None:
        yield f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}"
