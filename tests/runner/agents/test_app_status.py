"""What `evalq status` shows for an app that makes its own calls through the relay."""

from tests.runner.agents.test_own_calls import APP, SUITE
from tests.support.agents import run


def test_the_status_says_in_which_row_an_apps_spend_is(user, lab):
    lab.models["m"] = lambda _: "second"
    user.write("app.py", APP)
    run(SUITE, "lab/m")
    assert "(app)" not in user("status").stdout

    run(SUITE, "app.py:answer")

    shown = user("status").stdout
    assert "lab/m (app)" in shown and "spends on models is in the rows marked (app)" in shown
