ORDERS = {
    "A100": {"product": "kettle", "usd": 35, "status": "delivered"},
    "A101": {"product": "lamp", "usd": 60, "status": "on its way"},
    "A102": {"product": "teapot", "usd": 22, "status": "delivered"},
}


class Shop:
    def __init__(self):
        self.refunded = []

    def find_order(self, order_id: str) -> dict:
        """Look up an order's product, price and status."""
        if order_id not in ORDERS:
            raise ValueError(f"there is no order {order_id}")
        return ORDERS[order_id]

    def refund(self, order_id: str) -> str:
        """Pay an order back to the customer. This cannot be undone."""
        price = self.find_order(order_id)["usd"]
        self.refunded.append(order_id)
        return f"Refunded ${price}."

    def state(self):
        return {"refunded": self.refunded}
