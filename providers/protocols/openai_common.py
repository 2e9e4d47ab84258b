"""What OpenAI's two protocols have in common."""

from evalq.providers.messages import Image, Tool, Usage
from evalq.providers.protocols.cache_marks import CacheMarks
from evalq.providers.protocols.schemas import is_strict
from evalq.providers.protocols.wire import Images, Json, count, data_url, has_counts, optional_text

_NANOUSD_A_TICK = 0.1
_STANDARD_TIERS = ("", "default", "auto", "on_demand")
# Some servers count cache reads under one of these names, directly in `usage`.
_CACHE_READS = ("cached_tokens", "num_cached_tokens", "prompt_cache_hit_tokens")

CACHE_MARKS = CacheMarks(
    needed_by=lambda model: model.quirks.bills_cache_writes,
    marked=lambda block: [block | {"prompt_cache_breakpoint": {"mode": "explicit"}}],
    roles=("system", "developer", "user"),
    marks_only={"prompt_cache_options": {"mode": "explicit"}},
)


def answer_format(schema: Json) -> Json:
    return {"name": "answer", "strict": is_strict(schema), "schema": schema}


def function(tool: Tool) -> Json:
    return {
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
        "strict": is_strict(tool.parameters),
    }


def file(pdf: Image, images: Images) -> Json:
    """The file's own name is not sent: the cache key leaves it out, and it may hint at answers."""
    return {"filename": f"{pdf.digest[:8]}.pdf", "file_data": data_url(pdf, images)}


def read_usage(body: Json, inputs: str, outputs: str) -> Usage | None:
    usage = body.get("usage")
    if not usage or not has_counts(usage, inputs, outputs):
        return None
    details, tier = usage.get(f"{inputs}_details"), optional_text(body.get("service_tier"))
    sent, output = count(usage, inputs), count(usage, outputs)
    reasoning = count(usage.get(f"{outputs}_details"), "reasoning_tokens")
    # xAI leaves reasoning out of its output count. Every vendor includes it in the total.
    if sent and (total := count(usage, "total_tokens")):
        output = max(output, total - sent)
    elif reasoning > output:
        output += reasoning
    return Usage(
        input_tokens=sent,
        output_tokens=output,
        cache_read_tokens=count(details, "cached_tokens")
        or max(count(usage, name) for name in _CACHE_READS),
        cache_write_tokens=count(details, "cache_write_tokens"),
        reasoning_tokens=reasoning,
        service_tier=None if tier in _STANDARD_TIERS else tier,
    )


def billed_nanousd(body: Json) -> int | None:
    usage = body.get("usage") or {}
    if isinstance(usd := usage.get("cost"), int | float) and usd >= 0:
        if not usage.get("is_byok"):
            return round(usd * 1e9)
        # If the user gave OpenRouter their own API key for the vendor, `cost` is only its fee.
        upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost")
        return round((usd + upstream) * 1e9) if isinstance(upstream, int | float) else None
    if usage.get("cost_in_usd_ticks") is not None:
        return round(count(usage, "cost_in_usd_ticks") * _NANOUSD_A_TICK)
    return None
