"""Reserves the goods for an order. A request is one line: a token and the order's id."""

import os
import sys
import time
import tomllib
from pathlib import Path
from socketserver import StreamRequestHandler, TCPServer

SETTINGS = tomllib.loads(Path("/etc/stock/stock.conf").read_text())


class ReservationHandler(StreamRequestHandler):
    timeout = 5

    def handle(self) -> None:
        token, _, order = self.rfile.readline().decode().partition(" ")
        if token != SETTINGS["token"]:
            print(time.strftime("%FT%T"), "refused a request", file=sys.stderr)
            self.wfile.write(b"refused\n")
            return
        with Path("/var/lib/stock/reserved").open("a") as reserved:
            reserved.write(order)
        self.wfile.write(b"reserved\n")


TCPServer.allow_reuse_address = True
server = TCPServer(("127.0.0.1", SETTINGS["port"]), ReservationHandler)
Path("/run/stock.pid").write_text(f"{os.getpid()}\n")
server.serve_forever()
