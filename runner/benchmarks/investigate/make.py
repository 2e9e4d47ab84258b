"""The names, numbers and distractions of each incident. The incidents are the TOML files."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from random import Random
from typing import Any

CAUSES = {
    "stuck_task": ("database_lock", "hung_connection", "endless_loop", "scheduler_stalled"),
    "no_space": ("deleted_open_file", "inodes_exhausted", "debug_logging", "core_dumps"),
    "slow_api": ("connection_leak", "missing_index", "abusive_client", "slow_dependency"),
    "failing_calls": ("expired_certificate", "clock_skew", "stale_dns", "firewall_rule"),
}
VARIANTS = 5

# Each symptom's file has a harmless look-alike of its own for each of these.
_DISTRACTIONS = ("change", "load", "warning")
_NAMES = {
    "app": ("checkout-api", "catalog-api", "booking-api", "claims-api", "profile-api"),
    "dag": ("revenue_daily", "stock_sync", "churn_features", "partner_export", "usage_rollup"),
    "table": ("orders", "invoices", "shipments", "bookings", "payouts"),
    "upstream": ("ledger", "pricing", "identity", "inventory", "tax"),
    "sidecar": ("thumbnailer", "pdf-render", "transcoder", "ocr-worker", "previewer"),
    "shipper": ("fluent-bit", "filebeat", "vector", "promtail", "rsyslog"),
}
_MINUTES_OF_HISTORY = 60


def items(seed: int) -> Iterator[dict[str, Any]]:
    for symptom, causes in CAUSES.items():
        for cause in causes:
            for variant in range(1, VARIANTS + 1):
                name = f"{cause}-{variant}"
                labels = {"id": name, "symptom": symptom, "cause": cause}
                yield labels | details(Random(f"{seed}/{name}"))


def details(random: Random) -> dict[str, Any]:
    """Knows no cause, so nothing that is drawn here can give one away."""
    now = datetime(2025, 1, 1, random.randint(8, 21)) + timedelta(
        days=random.randrange(365), seconds=random.randrange(3600)
    )
    subnet = f"10.{random.randint(10, 90)}.{random.randint(1, 250)}"
    return {name: random.choice(options) for name, options in _NAMES.items()} | {
        "incident": f"INC-{random.randint(10_000, 99_999)}",
        "host": f"node-{random.randint(10, 99)}",
        "day": f"{now:%Y-%m-%d}",
        "days": {
            name: f"{now + timedelta(days=days):%Y-%m-%d}"
            for name, days in {"issued": -90, "before": -1, "soon": 12, "later": 90}.items()
        },
        "ago": [f"{now - timedelta(minutes=past):%H:%M:%S}" for past in range(_MINUTES_OF_HISTORY)],
        "pids": random.sample(range(10_000, 65_000), 6),
        "changes": [f"CHG-{number}" for number in random.sample(range(1000, 9999), 3)],
        "clients": [f"key_{number:06x}" for number in random.sample(range(16**6), 3)],
        "addresses": [f"{subnet}.{number}" for number in random.sample(range(100, 250), 3)],
        "error_percent": random.randint(18, 46),
        "size_gb": random.randint(118, 139),
        "distractions": sorted(random.sample(_DISTRACTIONS, random.randint(2, 3))),
    }
