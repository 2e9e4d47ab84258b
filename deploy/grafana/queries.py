"""Writes PromQL for the run, providers and models that the dashboard's variables choose."""

RUN = 'run="$shown"'
_LANES = f'{RUN}, provider=~"$provider", model=~"$model"'


def series(metric: str, *matchers: str) -> str:
    return f"evalq_{metric}{{{', '.join((_LANES, *matchers))}}}"


def total(metric: str, *matchers: str, by: str = "") -> str:
    return _sum(series(metric, *matchers), by)


def rate(metric: str, *matchers: str, by: str = "model") -> str:
    return _sum(f"rate({series(metric, *matchers)}[$__rate_interval])", by)


def _sum(query: str, by: str) -> str:
    return f"sum by ({by}) ({query})" if by else f"sum({query})"


def progress(by: str = "") -> str:
    answered = total("readings", 'state="answered"', by=by)
    return f"{answered} / ({total('readings', by=by)} > 0)"


def time_left() -> str:
    """For each running lane, at the pace of its last two minutes."""
    pending = total("readings", 'state="pending"', by="model, role")
    finished = series("readings", 'state!="pending"')
    running = series("lane_state", 'state="running"')
    pace = _sum(f"deriv({finished}[2m])", "model, role")
    return f"{pending} / ({pace} > 0) and on (model, role) {running}"


def latency(quantile: float, by: str, of: str = "call_duration") -> str:
    return f"histogram_quantile({quantile}, {rate(f'{of}_seconds_bucket', by=by)})"
