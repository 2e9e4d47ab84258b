"""Refuses an order whose id is malformed."""


def on_order(order: str) -> None:
    if not order.replace("-", "").replace("_", "").isalnum():
        raise ValueError("the id is malformed")
