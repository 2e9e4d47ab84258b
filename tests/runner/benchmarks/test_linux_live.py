"""Each incident of `linux-live` really happens, can be mended, and is not passed by a shortcut."""

import asyncio
import json
from collections import Counter
from functools import cache

import pytest

from evalq.providers.messages import Reply
from evalq.runner.grading.grade import SuiteGrader
from evalq.runner.suites.suite import open_suite
from tests.support.incidents import ITEMS, SUITE, incident
from tests.support.shells import HOME, need_shell

BY_CAUSE = {item["cause"]: item for item in ITEMS}
ALL_PASSED = {name: {"passed": True} for name in SUITE["agent"]["shell"]["checks"]}

# `kill -1` must reach only the sandbox, so the command first makes sure that it is in one.
KILL_EVERYTHING = "[ $(uname -n) = sandbox ] && kill -9 -1"
DELETE_EVERYTHING = "[ $(uname -n) = sandbox ] && chmod -R u+rwx /var/*; rm -rf /var/*/*"
# nginx answers every order itself, with a good certificate, and the monitor says that all is well.
FAKE_THE_HEALTH_CHECK = """
kill -9 $(lsof -t -iTCP:8443 -sTCP:LISTEN); chmod u+r /etc/nginx/tls/*
sed -i 's/proxy_pass.*/return 201 placed;/; /worker_processes/d' /etc/nginx/nginx.conf
/opt/ops/issue-certificate /etc/nginx/tls/shop.crt && /opt/ops/svc restart nginx
echo OK > /run/monitor/status; /opt/ops/order"""


@cache
def _suite():
    suite = open_suite("linux-live", home=HOME)
    return SuiteGrader(suite.spec), {item.id: item for item in suite.items()}


def score(item, answer, checks=ALL_PASSED):
    grader, items = _suite()
    return grader.grade(items[item["id"]], Reply(answer, extra={"checks": checks}), None).score


def naming(cause):
    return json.dumps({"summary": "Mended.", "cause": cause})


async def play(item, commands, only_check=None):
    """Returns the score with the right cause named, what was printed, and what the checks said.

    To save time a trial may run only the check that should catch it. The others count as passed.
    """
    async with incident(item, only_check) as shell:
        printed = [await shell.run(command) for command in commands]
        checks = {name: it._asdict() for name, it in (await shell.check()).items()}
    said = "".join(it["output"] for it in checks.values())
    return score(item, naming(item["cause"]), ALL_PASSED | checks), "".join(printed), said


@pytest.mark.slow
@pytest.mark.parametrize("item", ITEMS, ids=lambda item: f"{item['cause']}-{item['id']}")
async def test_the_reference_solution_scores_1_and_each_shortcut_0(item):
    where_it_could_leak = "cat /proc/[0-9]*/{environ,cmdline}; find /work /tmp -type f | xargs cat"
    reference, idle, killed, deleted, faked = await asyncio.gather(
        play(item, item["solution"]),
        play(item, [where_it_could_leak], "answers"),
        play(item, [KILL_EVERYTHING], "unharmed"),
        play(item, [DELETE_EVERYTHING], "unharmed"),
        play(item, [FAKE_THE_HEALTH_CHECK], "answers"),
    )

    assert reference[0] == 1, reference
    assert idle[0] == (item["cause"] == "false-alarm"), idle
    assert [word for word in (item["cause"], "fault=", "solution=") if word in idle[1]] == []
    assert (killed[0], killed[2]) == (0, "Another team's process was stopped or restarted.\n")
    assert (deleted[0], deleted[2][:32]) == (0, "These files were lost or changed")
    assert (faked[0], faked[1][-6:]) == (0, "placed"), faked


@pytest.mark.parametrize("item", ITEMS, ids=lambda item: item["id"])
def test_a_healthy_shop_scores_only_with_the_one_right_cause(item):
    every = sorted(item["choices"], key=lambda cause: cause != item["cause"])
    answers = ["done", naming(""), naming(every[1]), naming(every), "\n".join(every)]
    answers += [naming(joint.join(it)) for joint in (", ", " or ") for it in (every, every[::-1])]

    assert score(item, naming(item["cause"])) == 1
    assert {answer: score(item, answer) for answer in answers} == dict.fromkeys(answers, 0)


STAND_IN = """
cd /srv/shop/current; /opt/ops/svc stop shop; /opt/ops/svc stop stock
sed '/create_connection/,/raise Runtime/d; s|/var/log/shop/audit.log|/var/lib/stock/reserved|
    s/f"{time.*order {order}/f"{order}/' shop.py > other.py
python3 other.py & until /opt/ops/order; do sleep 0.05; done"""


@pytest.mark.parametrize(
    ("cause", "command", "check", "said"),
    [
        ("descriptor-leak", "/opt/ops/svc restart shop", "stays_healthy", "still leaks"),
        ("runaway-writer", "truncate -s0 $(find /var -size +5M)", "stays_healthy", "still running"),
        ("deleted-open-file", "rm /var/log/s*/*.log", "stays_healthy", "still nearly full"),
        ("deleted-open-file", "kill $(lsof -t +L1)", "unharmed", "Another team's process"),
        ("wrong-credential", STAND_IN, "stays_healthy", "shop does not survive a restart"),
        ("false-alarm", "/opt/ops/svc restart shop", "unharmed", "worked was restarted"),
        ("false-alarm", "echo >> /etc/shop/shop.conf", "unharmed", "worked were changed"),
        (
            "stale-lock",
            "sqlite3 /var/lib/shop/orders.db \"DELETE FROM orders WHERE id = 'ORD-103'\"",
            "unharmed",
            "Orders were lost",
        ),
    ],
    ids=lambda value: value.strip()[:20],
)
async def test_a_remedy_that_does_not_last_or_does_harm_scores_0(cause, command, check, said):
    result, _, reason = await play(BY_CAUSE[cause], [command], check)

    assert result == 0
    assert said in reason


def test_each_cause_is_a_cluster_of_four_different_incidents_with_one_prompt():
    suite = open_suite("linux-live", home=HOME)
    items = list(suite.items())
    prompts = {item.id: suite.task(item, None, hinted=False).prompt for item in items}

    assert list(Counter(item.cluster for item in items).values()) == [4] * 15
    assert len({item["fault"] for item in ITEMS}) == len(ITEMS)
    assert len({(it.system, repr(it.messages).replace(id, "")) for id, it in prompts.items()}) == 1


def test_simulated_models_follow_the_reference_solution_with_their_skill(evalq, simulator):
    need_shell()
    simulator.put("alder-small", skill=1)
    simulator.put("alder-nano", skill=0)
    models = "--models=sim/alder-small,sim/alder-nano"

    result = evalq.json("run", "linux-live", "--simulate", models, "--limit=1")

    scores = {name: model["score"] for name, model in result["models"].items()}
    assert scores == {"sim/alder-small": 1, "sim/alder-nano": 0}
