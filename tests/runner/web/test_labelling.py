"""Who may label, and labelling by keyboard."""

import json

import msgspec
import pytest
from playwright.sync_api import expect

from tests.support.http import fetch
from tests.support.oddities import grade_wrong_replies

pytestmark = pytest.mark.slow


def standing(api):
    return json.loads(fetch(api).text)["leaderboard"][0]


def test_a_sample_is_labelled_blind_and_one_grade_is_overruled(tab, served, browser):
    name = f"keys-{browser.browser_type.name}"
    api = grade_wrong_replies(served, name)
    tab.goto(f"{served.url}/runs/{name}/label")
    tab.get_by_label("Token").fill(served.token)
    tab.keyboard.press("Enter")
    expect(tab.locator("#scores")).to_be_visible()
    tab.get_by_label("Readings per model").evaluate("each => each.value = 4")
    assert served.token not in tab.evaluate("location.href + document.cookie")
    tab.get_by_role("button", name="Draw").click()
    for done, key in enumerate("yyyn"):
        expect(tab.locator("#place")).to_have_text(f"{done + 1} of 4 · {done} labelled")
        expect(tab.locator("#reading")).to_contain_text(f"No: {name}")
        expect(tab.locator("#reading")).not_to_contain_text("secret-model")
        tab.keyboard.press(key)
    # The grader gives 0 to all, and so tells nothing: the corrected score is the labels' mean.
    expect(tab.locator("#scores b")).to_have_text("0.750")
    tab.keyboard.press("k")
    expect(tab.locator("#place")).to_contain_text("3 of 4")
    tab.reload()
    expect(tab.locator("#place")).to_have_text("3 of 4 · 4 labelled · this one 1")

    drawn = {each["number"] for each in json.loads(fetch(f"{api}/sample").text)["readings"]}
    tab.goto(f"{served.url}/runs/{name}/readings#readings?open={min({*range(10)} - drawn)}")
    expect(tab.locator(".labeller")).to_contain_text("score is 0.000")
    tab.keyboard.press("y")
    expect(tab.locator(".labeller")).to_contain_text(
        "score is 0.100, with 1 grade overruled; corrected by the sample, 0.750"
    )
    assert sorted(row["label"] for row in served.evalq.rows(name) if row["label"]) == [1] * 4


def grade_three_models(served, name):
    """All three give one reply to the even items, and each its own to the odd ones."""
    rows = (
        f"secret-{model},q{n},No: {name} {model * (n % 2)}\n" for model in "abc" for n in range(12)
    )
    answers = served.evalq.write(f"{name}.csv", "model,item,reply\n" + "".join(rows))
    served.evalq("grade", served.evalq.questions(12, f"{name}-items.csv"), answers, "--name", name)
    return f"{served.url}/api/runs/{name}"


def test_each_reply_is_labelled_once_blind_and_as_fast_as_keys_are_pressed(chromium_tab, served):
    tab, api = chromium_tab, grade_three_models(served, "quick")
    place, notice = tab.locator("#place"), tab.locator("#notice")
    served.evalq("label", "quick", "--sample=12")
    numbers = [each["number"] for each in json.loads(fetch(f"{api}/sample").text)["readings"]]
    assert len(numbers) == 6 + 6 * 3
    # A reading's number tells its model, and the models do not come in a fixed rotation.
    draw = json.loads(served.redis.client.hget("evalq:run:quick", "draw"))
    models = [number % 3 for number in draw["readings"]]
    assert models[3:] != models[:-3]

    # The page recovers by itself if the sample fails to load.
    tab.route("**/sample", lambda route: route.fulfill(status=503, json={"error": "Run `this`"}))
    tab.goto(f"{served.url}/runs/quick/label?token={served.token}")
    expect(notice.locator("code")).to_have_text("this")
    tab.unroute("**/sample")
    expect(place).to_have_text("1 of 24 · 0 labelled")

    # No key waits for a save, and Escape leaves the field for part marks.
    held = []
    tab.route("**/label", lambda route: held.append(route), times=1)
    for key in ("y", "n", "p", "0", ".", "5", "Enter", "p", "1", "Escape", "n", "Y"):
        tab.keyboard.press(key)
    expect(place).to_have_text("6 of 24 · 5 labelled")
    assert "secret" not in tab.locator("main").inner_html()
    held[0].continue_()

    # The scores are shown only on request, and the next label hides them again.
    tab.get_by_role("button", name="Show the scores so far").click()
    expect(tab.locator("#scores")).to_contain_text("secret-a")
    tab.route("**/label", lambda route: route.abort(), times=1)
    tab.keyboard.press("y")
    expect(notice).to_contain_text("The label of reading 6 may not be saved")
    assert "secret" not in tab.locator("main").inner_html()

    # The reading whose label was lost is offered again, after the others.
    tab.keyboard.type("n" * 18)
    expect(place).to_have_text("6 of 24 · 23 labelled")
    tab.keyboard.press("y")
    expect(tab.locator("#scores")).to_contain_text("corrected")
    expect(notice).to_have_text("The whole sample is labelled.")
    labels = [each["label"] for each in json.loads(fetch(f"{api}/sample").text)["readings"]]
    assert labels == [1, 0, 0.5, 0, 1, 1] + [0] * 18
    board = json.loads(fetch(api).text)["leaderboard"]
    assert [row["labels"]["labelled"] for row in board] == [12] * 3


def test_a_draw_of_the_last_release_also_offers_each_reply_once(served):
    api, client = grade_three_models(served, "released"), served.redis.client
    snapshot = msgspec.msgpack.decode(client.hget("evalq:run:released", "snapshot"))
    del snapshot["scoped_labels"]
    draw = {"seed": "0", "size": 2, "readings": list(range(6))}
    parts = {"snapshot": msgspec.msgpack.encode(snapshot), "draw": json.dumps(draw)}
    client.hset("evalq:run:released", mapping=parts)
    offered = json.loads(fetch(f"{api}/sample").text)["readings"]
    assert [each["number"] for each in offered] == [0, 3, 4, 5]


def test_nothing_changes_without_the_token_or_from_another_origin(served):
    api = grade_wrong_replies(served, "guarded")
    bearer = {"Authorization": f"Bearer {served.token}"}
    label, draw = (f"{api}/readings/0/label", "PUT"), (f"{api}/sample", "POST", b'{"size": 2}')

    def stored():
        client = served.redis.client
        return {
            name: client.dump(name) for name in client.keys("*guarded*") + client.keys("*label*")
        }

    standing(api)
    before = stored()
    for headers, status in (
        ({}, 401),
        ({"Authorization": "Bearer wrong"}, 401),
        (bearer | {"Origin": "http://127.0.0.1:1"}, 403),
        (bearer | {"Origin": "null"}, 403),
        (bearer | {"Sec-Fetch-Site": "same-site"}, 403),
        (bearer | {"Host": "other.test"}, 403),
    ):
        assert fetch(*label, b'{"label": 1}', **headers).status == status
        assert fetch(*draw, **headers).status == status
    for body in (b'{"label": 2}', b'{"label": "1"}', b"{}", b"\xff"):
        assert fetch(*label, body, **bearer).status == 400
    assert fetch(*label, b'{"label": 1, "drawn": true}', **bearer).status == 409
    assert stored() == before

    for value, score in ((b"0.5", 0.05), (b"null", 0)):
        assert fetch(*label, b'{"label": %s}' % value, Origin=served.url, **bearer).status == 200
        assert standing(api)["score"] == score


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("runs/one/readings?min=2", 400),
        ("runs/one/readings?colour=red", 400),
        ("runs/one/readings/120", 404),
        ("runs/one/images/x", 404),
        ("runs/none", 404),
        ("compare?after=one", 409),
    ],
)
def test_a_bad_request_gets_an_error_in_json(served, path, status):
    answer = fetch(f"{served.url}/api/{path}")
    assert (answer.status, list(json.loads(answer.text))) == (status, ["error"])


def test_a_server_can_ask_for_the_token_to_read(served):
    token = "a-token-of-the-users-own"
    server = served.evalq.start("serve", "--port=0", "--require-token", EVALQ_SERVE_TOKEN=token)
    url = server.stdout.readline().strip()
    for path in ("/", "/api/runs", "/runs/one/status", "/metrics"):
        assert fetch(url + path).status == 401
        assert fetch(url + path, Authorization=f"Bearer {token}").status == 200
    assert fetch(f"{url}/healthz").status == 200
    server.terminate()
    assert token not in served.evalq.finish(server).stderr
