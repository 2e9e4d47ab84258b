"""The settings in a model's name, as in `gpt-5.5@low` and `lab/m@temperature=0.7@seed=1`."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from evalq.providers.errors import InputError
from evalq.providers.model import Model, Params
from evalq.providers.toml_files import checked, suggest

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
SETTINGS = ("temperature", "top_p", "max_output_tokens", "seed", "effort")


def split_name(typed: str, place: str = "") -> tuple[str, str | None, dict[str, Any]]:
    """Returns the model's name, its effort and its other settings. `place` is for errors."""
    name, written, place = typed, dict[str, str](), place or typed
    while "@" in name:
        rest, _, last = name.rpartition("@")
        if "=" in last:
            setting, _, value = (part.strip().lower() for part in last.partition("="))
            value = f"0{value}" if value.startswith(".") else value  # People write .7 for 0.7.
        elif last.isalpha() and last != "latest":
            setting, value = "effort", last.lower()
        else:  # An @ before a date, `latest` or a path is part of the model's id.
            break
        if setting not in SETTINGS:
            advice = _nearest(setting)
            raise InputError(f"{place}: there is no setting `{setting}`. {advice}")
        if setting in written:
            raise InputError(f"{place} sets {setting} twice. Name the model once for each value.")
        name, written = rest, {setting: value, **written}
    effort = written.pop("effort", None)
    if effort is not None and effort not in EFFORTS:
        raise InputError(
            f"{place}: the effort after @ is one of {', '.join(EFFORTS)}. "
            "Another setting needs a value, as in @temperature=0.7."
        )
    params = checked(written, Params, place)
    if empty := [setting for setting in written if getattr(params, setting) is None]:
        raise InputError(f"{place}: {empty[0]} takes a number. Correct it.")
    return name, effort, {setting: getattr(params, setting) for setting in written}


def with_settings(model: Model, settings: Mapping[str, Any]) -> Model:
    """Overrides the suite's and the model's parameters, and adds the settings to its name."""
    written = (f"@{name}={value}".removesuffix(".0") for name, value in settings.items())
    return replace(
        model,
        name=model.name + "".join(written),
        params=replace(model.params, **settings),
        default_cap=model.default_cap and "max_output_tokens" not in settings,
    )


def _nearest(wrong: str) -> str:
    """Suggests a setting. It checks prefixes first, since `suggest` would miss `t` or `temp`."""
    meant = next((name for name in SETTINGS if wrong and name.startswith(wrong)), wrong)
    return suggest(meant, SETTINGS)
