"""Tools that are the methods of a Python class."""

import pytest

from evalq import InputError
from tests.support.agents import SHOP, SUITE, call, in_turns, orders, results, run, with_agent


def test_each_reading_gets_its_own_instance_and_item_and_is_graded_on_its_last_state(user):
    rows = run(items=orders(3), repeats=2).rows()

    assert sorted(user.made()) == ["o0", "o0", "o1", "o1", "o2", "o2"]
    assert [(row["extra"]["state"], row["score"]) for row in rows] == [
        ({"refunded": [f"A{number}"]}, 1.0) for number in (0, 0, 1, 1, 2, 2)
    ]


def test_a_global_variable_does_not_carry_over_to_another_reading(user):
    shared = SHOP.replace("self.item, self.refunded = item, []", "self.item = item")
    user.write("shop.py", shared.replace("class Shop:", "class Shop:\n    refunded = []"))

    assert run(with_agent(concurrency=1), items=orders(3)).scores == {"lab/m": 1.0}


def test_public_methods_are_offered_with_their_types_and_docstrings(user, lab):
    user.write(
        "shop.py",
        '''
from __future__ import annotations
import dataclasses, datetime, functools, typing

@dataclasses.dataclass
class Address:
    city: str

class Base:
    def inherited(self): ...

class Shop(Base):
    limit = 3
    def ship(self, to: Address, on: datetime.date, by: typing.Literal["air", "sea"] = "sea"):
        """Send it."""
        return f"{to.city} {on.year} {by}"
    async def later(self, count: int):
        return {"next": count + 1}
    @staticmethod
    def plain(anything): ...
    @functools.cache
    def cached(self): ...
    @property
    def size(self): ...
    def _private(self): ...
    def state(self): ...
''',
    )
    calls = [call("ship", to={"city": "Oslo"}, on="2027-01-02"), call("later", count="4")]
    lab.models["m"] = in_turns([*calls, call("plain", anything=[1])], "Done.")

    run()

    tools = {each["function"]["name"]: each["function"] for each in lab.requests[0]["tools"]}
    assert list(tools) == ["inherited", "ship", "later", "plain", "cached"]
    ship = tools["ship"]["parameters"]
    assert tools["ship"]["description"] == "Send it."
    assert (ship["required"], ship["properties"]["by"]["enum"]) == (["to", "on"], ["air", "sea"])
    assert tools["later"]["parameters"]["properties"] == {"count": {"type": "integer"}}
    assert results(lab.requests[1]) == ["Oslo 2027 sea", '{"next":5}', "(no output)"]


def test_an_exception_or_a_wrong_call_goes_back_to_the_model_as_an_error(lab):
    wrong = [
        call("find", order="B7"),
        call("find"),
        call("find", order="A0", quickly=True),
        {"name": "find", "arguments": "{oops"},
        call("state"),
        call("__init__", item={}),
    ]
    lab.models["m"] = in_turns(wrong, call("refund", order="A0"), "Done.")

    [row] = run().rows()

    words = ["KeyError: 'B7'", "order: Missing", "quickly", "one JSON", "no tool", "no tool"]
    for result, expected in zip(results(lab.requests[1]), words, strict=True):
        assert result.startswith("Error: ") and expected in result
    assert ({use["kind"] for use in row["transcript"][0]["calls"]}, row["score"]) == ({"error"}, 1)


@pytest.mark.parametrize(
    ("line", "fault", "words"),
    [
        ("        with open(", "1 / 0", "making Shop failed: ZeroDivisionError in shop.py, line"),
        ('        return {"refunded"', "1 / 0", "`state` failed: ZeroDivisionError"),
        ('        return "Refunded."', "os._exit(1)", "the tool `refund` ended its process"),
        ('        return "Refunded."', "exit()", "the tool `refund` failed: SystemExit"),
        ('        return "Refunded."', "__import__('time').sleep(99)", "`refund` took over 2 s"),
    ],
)
def test_a_fault_of_the_harness_fails_its_own_reading_and_is_never_a_0(user, line, fault, words):
    user.write(
        "shop.py", SHOP.replace(line, f"        if self.item['id'] == 'o1': {fault}\n{line}")
    )

    done = run(with_agent(timeout_s=2), items=orders(3))

    first, broken, last = done.rows()
    assert (broken["status"], broken["score"], done.scores) == ("failed", None, {"lab/m": None})
    assert words in broken["error"]
    assert (first["score"], last["score"]) == (1, 1)


@pytest.mark.slow
def test_a_failed_episode_keeps_its_transcript_up_to_the_call_that_broke_it(user, redis):
    user.write("shop.py", SHOP.replace('return "Refunded."', "os._exit(1)"))

    done = run()

    [row] = done.rows()
    calls = [use for turn in row["transcript"] for use in turn["calls"]]
    assert [(it["tool"], it["kind"]) for it in calls] == [("find", "action"), ("refund", "error")]
    assert (row["status"], "delivered" in calls[0]["result"]) == ("failed", True)
    user("cache", "export", done.name, "--file", "run.evalq")
    redis.flushall()
    user("cache", "import", "run.evalq")
    assert user.rows(done.name)[0]["transcript"] == row["transcript"]


def test_a_tool_may_yield_return_bytes_or_take_its_arguments_by_position(user, lab):
    more = """
    def lines(self, count: int, step: int = 1, /):
        yield from range(0, 6 // count, step)

    def read(self):
        return b"caf\\xe9"
"""
    user.write("shop.py", SHOP + more)
    calls = [call("lines", count=3), call("lines", count=0), call("read")]
    lab.models["m"] = in_turns(calls, "Done.")

    run()

    listed, raised, read = results(lab.requests[1])
    assert (listed, raised[:24], read) == ("[0,1]", "Error: ZeroDivisionError", "caf\ufffd")


def test_an_app_that_could_not_see_the_tools_results_is_refused(user):
    with pytest.raises(InputError, match="never see what the tools of"):
        run(models=lambda prompt, tools: "Done.")


def test_a_value_that_the_model_left_out_of_the_state_is_wrong_and_not_ungraded(user, lab):
    user.write("shop.py", SHOP.replace('{"refunded": self.refunded}', "{}"))

    assert [(row["outcome"], row["score"]) for row in run().rows()] == [("ok", 0.0)]


def test_a_tools_result_is_cut_when_huge_and_never_holds_an_api_key(user, lab, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", secret := "sk-made-up-0123456789abcdefghij")
    leak = 'os.environ["OPENAI_API_KEY"] + "x" * 10**6'
    user.write("shop.py", SHOP.replace('"Refunded."', leak))

    rows = run().rows()

    told = results(lab.requests[-1])[-1]
    assert len(told) < 101_000 and told.endswith("more characters cut]")
    assert secret not in str([rows, lab.requests])


@pytest.mark.parametrize(
    ("suite", "code", "words"),
    [
        (with_agent(tools="shop.py"), SHOP, "name a file and a class"),
        (with_agent(tools="shops.py:Shop"), SHOP, "Cannot read"),
        (with_agent(tools="shop.py:Store"), SHOP, "has no class `Store`"),
        (with_agent(tools="/etc/shop.py:Shop") | {"agent": {}}, SHOP, "needs `tools`, `mcp`"),
        (with_agent(max_turn=3), SHOP, "max_turns"),
        (with_agent(max_turns=0), SHOP, "max_turns"),
        (SUITE | {"tools": [{"name": "a"}]}, SHOP, "Keep one kind"),
        (SUITE, "def Shop(): ...", "is not a class"),
        (SUITE, "import nowhere", "fails to load"),
        (SUITE, "class Shop: ...", "has no public method"),
        (SUITE, "class Shop:\n def __init__(self, db): ...", "needs `db`"),
        (
            SUITE,
            "class Db: ...\nclass Shop:\n def use(self, db: Db): ...",
            "`use` cannot be a tool",
        ),
    ],
)
def test_a_mistake_in_the_settings_or_the_class_is_refused_before_any_call(
    user, lab, suite, code, words
):
    user.write("shop.py", code)

    with pytest.raises(InputError, match=words):
        run(suite)
    assert lab.requests == []


def test_a_suite_cannot_name_tools_outside_its_folder(user, tmp_path_factory):
    (outside := tmp_path_factory.mktemp("outside") / "shop.py").write_text(SHOP)
    user.write("s/items.csv", "order\nA0\n")
    text = f'items = "items.csv"\nprompt = "Hi"\n[agent]\ntools = "{outside}:Shop"\n'
    user.write("s/suite.toml", text)

    assert "is outside the working folder" in user.error("run", "s", "--models=lab/m")
