"""What a CI job's test report says about an agent's failures."""

from xml.etree import ElementTree

from tests.support.agents import call, in_turns, run


def test_a_failure_holds_the_reason_and_the_transcript(user, lab):
    lab.models["m"] = in_turns(call("find", order="A0"), "I will not.")
    run(name="refused")

    user("report", "refused", "--junit", "r.xml")

    [failure] = ElementTree.parse(user.folder / "r.xml").iter("failure")
    assert failure.text.startswith("refunded: ")
    assert all(part in failure.text for part in ("find(", "delivered", "I will not."))
    assert "`evalq show refused " in failure.text
