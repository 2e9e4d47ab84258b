"""A simulator for the process that starts it: prints its URL, and ends when its stdin does."""

from functools import partial

import uvloop

from evalq.providers.simulator.serving import serve

uvloop.run(serve("127.0.0.1", 0, partial(print, flush=True), until_stdin_ends=True))
