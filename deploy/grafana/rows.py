"""What the dashboard shows: each row, with its panels."""

from grafana_foundation_sdk.builders import stat, table, timeseries

from deploy.grafana.panels import figure, graph, lane_table
from deploy.grafana.queries import RUN, latency, progress, rate, series, time_left, total

_USD, _SHARE = "currencyUSD", "percentunit"

Panels = list[stat.Panel | table.Panel | timeseries.Panel]


def rows() -> dict[str, Panels]:
    return {
        "$shown (sim/ models and their costs are simulated)": _headline(),
        "Limits": _limits(),
        "Failures": _failures(),
        "Latency": _latencies(),
        "Cost": _cost(),
        "Agents, apps and the relay": _agents(),
        "Workers": _workers(),
        "Store": _store(),
    }


def _headline() -> Panels:
    committed = f"sum(evalq_spent_usd_total{{{RUN}}} + evalq_unconfirmed_usd{{{RUN}}})"
    paused, lane = series("lane_state", 'state="paused"'), "model, role"
    return [
        figure("Progress", "Readings answered.", _SHARE, progress()).decimals(1),
        figure("Time left", "For the slowest running model.", "s", f"max({time_left()})"),
        figure("Spent", "By the ledger, judges included.", _USD, total("spent_usd_total")),
        figure(
            "Budget used",
            "Spent or unconfirmed, by the whole run.",
            _SHARE,
            f"{committed} / sum(evalq_budget_usd{{{RUN}}} > 0)",
            {None: "text", 0.75: "orange", 0.9: "red"},
        ),
        figure(
            "Paused models",
            "`evalq status` gives each cause and the next step.",
            "none",
            f"count({paused}) or vector(0)",
            {None: "green", 1: "orange"},
        ),
        figure(
            "Failed readings",
            "`evalq resume` asks for them again.",
            "none",
            total("readings", 'state="failed"'),
            {None: "green", 1: "red"},
        ),
        lane_table(
            "What holds each model back",
            "The reason is the cause of a pause, or what a running model waits for.",
            series("lane_state"),
            {
                "Progress": (_SHARE, progress(lane)),
                "Pending": ("none", total("readings", 'state="pending"', by=lane)),
                "Time left": ("s", time_left()),
                "Calls a minute": ("short", f"round(60 * {rate('calls_total', by=lane)})"),
                "Limit": ("short", f"round(60 * {total('limit_requests_per_second', by=lane)})"),
                "Spent": (_USD, total("spent_usd_total", by=lane)),
            },
        ),
    ]


def _limits() -> Panels:
    def against_limit(title: str, used: str, limit: str) -> timeseries.Panel:
        queries = {
            "{{model}}": f"60 * {rate(used)}",
            "{{model}} limit": f"60 * max by (model) ({series(limit)})",
        }
        return graph(title, "Dashed: the limit, stated or learned.", "short", queries)

    refused = rate("calls_total", 'outcome="refused"')
    return [
        against_limit("Calls a minute", "calls_total", "limit_requests_per_second"),
        against_limit("Tokens a minute", "tokens_total", "limit_tokens_per_second"),
        graph(
            "Refusals a minute",
            "A refused call costs no attempt. A few are how a limit is learned.",
            "short",
            {"{{model}}": f"60 * {refused}"},
        ),
    ]


def _failures() -> Panels:
    return [
        graph("Readings", "By state.", "short", {"{{state}}": total("readings", by="state")}),
        graph(
            "Calls a minute by outcome",
            "Retries are among them.",
            "short",
            {
                "{{outcome}}": f"60 * {rate('calls_total', by='outcome')}",
                "retries": f"60 * {rate('retries_total', by='')}",
            },
        ),
        graph(
            "Calls with no reply",
            "Since the run began, by cause.",
            "short",
            {"{{cause}}": total("failures_total", by="cause")},
        ),
    ]


def _latencies() -> Panels:
    panels = [
        graph(
            "Latency",
            "Of all replies.",
            "s",
            {f"p{percent}": latency(percent / 100, "le") for percent in (50, 95, 99)},
        ),
        graph("Latency by model", "p95.", "s", {"{{model}}": latency(0.95, "le, model")}),
        graph(
            "First token by model",
            "p95, of the calls that are streamed.",
            "s",
            {"{{model}}": f"{latency(0.95, 'le, model', 'first_token')} >= 0"},
        ),
        graph(
            "Oldest call in flight",
            "A line that keeps rising is a call that hangs until its timeout.",
            "s",
            {"{{model}}": f"max by (model) ({series('oldest_call_age_seconds')})"},
        ),
    ]
    return [panel.span(6) for panel in panels]


def _cost() -> Panels:
    return [
        graph(
            "Spend against budget",
            "Reserved is the worst case of the calls in flight.",
            _USD,
            {
                "spent": total("spent_usd_total"),
                "unconfirmed": total("unconfirmed_usd"),
                "reserved": f"sum(evalq_reserved_usd{{{RUN}}})",
                "budget": f"sum(evalq_budget_usd{{{RUN}}})",
            },
        ).span(12),
        graph(
            "Spend by model",
            "By the ledger.",
            _USD,
            {"{{model}}": total("spent_usd_total", by="model")},
        ).span(12),
        figure("Cached", "Readings that took no call.", "none", total("cached_readings")).span(6),
        figure("Saved", "What cached replies had cost.", _USD, total("saved_usd_total")).span(6),
        figure(
            "Calls of unknown cost",
            "They are not in the spend. Give the model a price in evalq.toml.",
            "none",
            total("unpriced_calls_total"),
            {None: "text", 1: "orange"},
        ).span(6),
        figure(
            "Unconfirmed calls",
            "They ended with no bill, and count against the budget at an estimate.",
            "none",
            total("unconfirmed_calls"),
            {None: "text", 1: "orange"},
        ).span(6),
    ]


def _agents() -> Panels:
    graphs = [
        graph(
            "Calls a minute by role",
            "`agent` is the model in an episode, `user` a simulated user, and `app` an app's own "
            "call. The calls of `evalq exec` have the role `model`.",
            "short",
            {"{{role}}": f"60 * {rate('calls_total', by='role')}"},
        ),
        graph(
            "Spend by role",
            "By the ledger.",
            _USD,
            {"{{role}}": total("spent_usd_total", by="role")},
        ),
        graph(
            "Episodes in flight",
            "Each is one attempt by an agent at one item.",
            "none",
            {"{{model}}": total("episodes_in_flight", by="model")},
        ),
        graph(
            "Episode duration",
            "p95, with the sandbox's setup and checks.",
            "s",
            {"{{model}}": latency(0.95, "le, model", "episode_duration")},
        ),
        graph(
            "Episodes ended",
            "Since the run began. `app_error` means that a tool or a sandbox broke.",
            "short",
            {"{{outcome}}": total("episodes_total", by="outcome")},
        ),
        graph(
            "Shell sandboxes",
            "For all runs. A starting sandbox waits for a free place, or runs its setup.",
            "none",
            {"{{state}}": "sum by (state) (evalq_sandboxes)"},
        ),
    ]
    refusals = graph(
        "Requests that the relay refused",
        "For all runs, by HTTP status, since each relay began. 401 is a wrong token, and 403 a "
        "stopped run. The response gives the cause.",
        "short",
        {"{{status}}": "sum by (status) (evalq_relay_refusals_total)"},
    )
    return [*graphs[:2], refusals, *(each.span(6) for each in graphs[2:])]


def _workers() -> Panels:
    return [
        graph("Live workers", "For all runs.", "none", {"workers": "max(evalq_workers)"}),
        graph(
            "Saturation",
            "More workers help only when this is near 100%.",
            _SHARE,
            {"{{worker}}": "evalq_worker_saturation_ratio"},
        ).max(1),
        graph(
            "Calls in flight and jobs queued",
            "Of this run.",
            "short",
            {"in flight": total("calls_in_flight"), "queued": total("queued_jobs")},
        ),
    ]


def _store() -> Panels:
    graphs = [
        graph(
            "Redis memory",
            "For all runs. At its limit, no call starts.",
            "decbytes",
            {
                "used": "max(evalq_redis_memory_bytes)",
                "waiting to move": "max(evalq_unmoved_bytes)",
                "limit": "max(evalq_redis_max_memory_bytes) > 0",
            },
        ),
        graph(
            "Replies at rest",
            "Compressed, in the place that EVALQ_REPLIES_URL names.",
            "decbytes",
            {"in files": "max(evalq_reply_files_bytes)"},
        ),
        graph(
            "Longest wait to leave Redis",
            "A line that keeps rising means that the replies' place is away, or no worker is up.",
            "s",
            {"oldest": "max(evalq_unmoved_age_seconds)"},
        ),
        graph(
            "Failed moves",
            "Files that could not be written, a minute. Their replies wait in Redis.",
            "short",
            {"failed": "60 * max(rate(evalq_failed_moves_total[$__rate_interval]))"},
        ),
    ]
    return [each.span(6) for each in graphs]
