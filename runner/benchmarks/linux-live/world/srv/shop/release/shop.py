"""The shop. POST /orders/ID reserves the goods, and then records the order."""

import os
import runpy
import signal
import socket
import sqlite3
import sys
import time
import tomllib
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

SETTINGS = tomllib.loads(Path("/etc/shop/shop.conf").read_text())
PLUGINS = [
    runpy.run_path(f"{Path(__file__).parent}/plugins/{name}.py")["on_order"]
    for name in SETTINGS["plugins"]
]


def place(order: str) -> None:
    for on_order in PLUGINS:
        on_order(order)
    with socket.create_connection((SETTINGS["stock_host"], SETTINGS["stock_port"]), 5) as stock:
        stock.sendall(f"{SETTINGS['stock_token']} {order}\n".encode())
        if (answer := stock.recv(200)) != b"reserved\n":
            raise RuntimeError(f"stock answered {answer!r}")
    with Path("/var/log/shop/audit.log").open("a") as audit:
        audit.write(f"{time.strftime('%FT%T')} order {order}\n")
    with closing(sqlite3.connect("/var/lib/shop/orders.db", timeout=3)) as database, database:
        database.execute("INSERT INTO orders VALUES (?, 'placed')", [order])
        Path("/var/spool/receipts", order).write_text(f"Receipt for {order}\n")


class OrderHandler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        folder, _, order = self.path.rpartition("/")
        if folder != "/orders":
            self.answer(404, "not found")
            return
        try:
            place(order)
        except Exception as error:
            self.log_error("order %s failed: %s", order, error)
            self.answer(500, "internal error")
        else:
            self.answer(201, f"placed {order}")

    def answer(self, status: int, text: str) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(f"{text}\n".encode())


signal.signal(signal.SIGTERM, lambda *_: sys.exit())
with (lock := Path(SETTINGS["lock"])).open("x") as file:  # Two shops must never run at once.
    file.write(f"{os.getpid()}\n")
try:
    server = HTTPServer(("127.0.0.1", SETTINGS["port"]), OrderHandler)
    Path("/run/shop.pid").write_text(f"{os.getpid()}\n")
    server.serve_forever()
finally:
    lock.unlink(missing_ok=True)
