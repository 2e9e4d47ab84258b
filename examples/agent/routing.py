"""Chooses the tools for a request, by rules where yours asks a model."""

import re
from typing import Any


def plan(request: str) -> list[dict[str, Any]]:
    tool = "cancel_order" if "cancel" in request.lower() else "track_order"
    orders = re.findall(r"#(\d+)", request)
    return [{"name": tool, "arguments": {"order": int(order)}} for order in orders]
