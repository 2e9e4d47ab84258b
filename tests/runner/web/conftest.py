import re
from typing import NamedTuple

import pytest

from tests.support.command import Evalq
from tests.support.oddities import write_odd_run
from tests.support.redis_server import RedisServer
from tests.support.waiting import until


class Served(NamedTuple):
    evalq: Evalq
    url: str
    token: str
    redis: RedisServer

    def file(self, name):
        return (self.evalq.folder / name).as_uri()


@pytest.fixture(scope="session")
def served(tmp_path_factory, _simulator):
    """`evalq serve`, with the odd runs `one` and `two`, `one`'s report and their comparison."""
    folder = tmp_path_factory.mktemp("served")
    redis = RedisServer(folder)
    evalq = Evalq(folder, EVALQ_REDIS_URL=redis.url)
    evalq.configure(_simulator)
    try:
        evalq("grade", *write_odd_run(evalq), "--name=one")
        evalq("grade", *write_odd_run(evalq, "Think, then answer:", (2, 3, 4)), "--name=two")
        with (folder / "serve.log").open("w") as log:
            writing = [
                evalq.start("report", "one", "--html=report.html"),
                evalq.start("compare", "--html=compare.html"),
            ]
            server = evalq.start("serve", "--port=0", output=log)
        for each in writing:
            evalq.finish(each)
        said = until(lambda: re.search(r"(\S+)/\?token=(\S+)", (folder / "serve.log").read_text()))
        yield Served(evalq, *said.groups(), redis)
        server.terminate()
        server.wait()
        assert "Traceback" not in (folder / "serve.log").read_text()
    finally:
        evalq.close()
        redis.kill()
