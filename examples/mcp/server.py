from typing import Literal

from mcp.server import MCPServer

STOCK = {"mug": 14, "plate": 0, "bowl": 37}

server = MCPServer("stock")


@server.tool()
def count_stock(product: Literal["mug", "plate", "bowl"]) -> int:
    """How many of a product are in the warehouse."""
    return STOCK[product]


server.run()
