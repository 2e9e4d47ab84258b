import os
import signal
from concurrent.futures import ThreadPoolExecutor

from evalq.runner.local.serve import page_address
from tests.support.http import fetch


def test_one_server_is_started_for_all_who_ask_and_replaced_when_killed(private_evalq, monkeypatch):
    home = private_evalq.home
    home.mkdir()
    monkeypatch.chdir(private_evalq.folder)
    monkeypatch.setenv("EVALQ_HOME", str(home))
    monkeypatch.delenv("EVALQ_REDIS_URL", raising=False)
    with ThreadPoolExecutor() as pool:
        (address,) = set(pool.map(page_address, [home] * 3))
    assert fetch(address).status == 200

    (entry,) = home.glob("processes/serve.*")
    os.kill(pid := int(entry.suffix[1:]), signal.SIGKILL)
    os.waitpid(pid, 0)
    assert fetch(page_address(home)).status == 200
