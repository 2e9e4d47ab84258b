"""The terminal, Markdown, JUnit and the page's parts, on runs made in memory."""

import random
from base64 import b64decode
from io import BytesIO
from itertools import combinations
from xml.etree import ElementTree

import pytest
from PIL import Image as Pillow

from evalq.providers.messages import Image
from evalq.runner.analysis.cost import Offer
from evalq.runner.analysis.findings import analyse
from evalq.runner.analysis.gates import Gate
from evalq.runner.cli.leaderboard_view import show_leaderboard
from evalq.runner.cli.output import out
from evalq.runner.grading.spec import Criterion, Item, SuiteSpec
from evalq.runner.report.charts import Scatter
from evalq.runner.report.environment import templates_of
from evalq.runner.report.images import data_urls
from evalq.runner.report.junit import report_junit
from evalq.runner.report.markdown import report_markdown
from tests.support.gradebooks import QUIZ, gradebook, number_of, quiz, quiz_items, stored_run

MODELS = [f"anthropic/claude-opus-{number}" for number in range(30)]


@pytest.fixture
def on_100_columns(monkeypatch):
    monkeypatch.setattr(out, "_width", 100)

    def lines(book):
        with out.capture() as captured:
            show_leaderboard(stored_run(book.spec, MODELS), book.standings)
        return captured.get().splitlines()

    return lines


def test_five_fields_and_two_canaries_take_one_line_a_model(on_100_columns):
    names = ["event_type", "start_time", "implicated_deploy", "recovering", "peak_value"]
    fields = {name: {} for name in names}
    fields |= {name: {"canary": True} for name in ("y_axis_label", "dashed_marker_count")}
    spec, key = SuiteSpec("wide", fields=fields, wants_json=True), dict.fromkeys(fields, "x")
    items = [Item(str(number), expected=key) for number in range(5)]
    blank, costs = dict.fromkeys(fields, ""), dict.fromkeys(MODELS, 100)
    book = gradebook(spec, items, MODELS, lambda m, *_: blank if m == MODELS[0] else key, 1, costs)
    lines = on_100_columns(book)
    (why,) = (line for line in lines if "seems unable to see the images" in line)
    assert why.startswith(MODELS[0])
    lines.remove(why)
    rows = [line.split() for line in lines if "claude" in line]
    assert max(map(len, lines)) <= 100
    assert rows[0] == ["1", MODELS[1], "1.000", "0.47–1.00", *["1.00"] * 7, "$5.00", "0.10", "s"]
    assert rows[30:] == [["*", f"{MODELS[0]}:", "blind:", "sees", "nothing"]]


def test_many_tasks_are_split_over_tables_and_none_is_lost(on_100_columns):
    criteria = (Criterion("says it", "cause", contains="yes"),)
    items = [Item(f"task-{number}", criteria=criteria) for number in range(40)]
    book = gradebook(SuiteSpec("tasks", pass_at=1), items, MODELS, lambda *_: "yes")
    text = "\n".join(on_100_columns(book))
    assert (text.count("✓"), text.count("40/40")) == (1200, 30)
    assert "40:task-39" in text


def test_an_item_with_nothing_to_grade_costs_no_rank_but_is_noted_and_fails_a_gate():
    book = gradebook(QUIZ, [*quiz_items(2), Item("open")], ["a"], lambda *_: "yes")
    root = ElementTree.fromstring(report_junit(stored_run(QUIZ, ["a"]), book, [Gate(None, 1)]))
    assert (book.standings[0].rank, book.standings[0].notes) == (
        1,
        ["1 of 3 have no expected answer"],
    )
    assert [root.get(count) for count in ("tests", "failures", "errors")] == ["3", "1", "0"]


def test_junit_tells_wrong_from_ungraded_and_stays_well_formed():
    name, replies = "a<\x01>&", ["yes", "no", None]
    book = gradebook(QUIZ, quiz_items(3), [name], lambda _, item, __: replies[number_of(item)])
    root = ElementTree.fromstring(report_junit(stored_run(QUIZ, [name]), book, [Gate(None, 0)]))
    assert {case.get("name"): [each.tag for each in case] for case in root.iter("testcase")} == {
        "score is at least 0": ["failure"],
        "q0": [],
        "q1": ["failure"],
        "q2": ["error"],
    }


def test_a_name_in_markdown_is_text_and_keeps_to_its_cell():
    name = "a|b\n<i>[x](y)_"
    text = report_markdown(stored_run(QUIZ, [name]), analyse(quiz({name: 9}, 10)), ["too low"])
    assert r"| 1 | a\|b \<i\>\[x\](y)\_ | 0.900 |" in text
    assert "**Gate failed:** too low" in text


def test_a_page_shows_a_command_as_code_and_a_quoted_reply_as_it_was():
    with_code = templates_of("evalq.runner.report").get_template("site.html").module.with_code
    text = "<b> said: “```<i>`x`” Run `evalq show <run>`, or ` alone."
    assert with_code(text) == (
        "&lt;b&gt; said: “```&lt;i&gt;`x`” Run <code>evalq show &lt;run&gt;</code>, or ` alone."
    )


def test_large_images_shrink_to_the_budget_and_small_ones_stay_as_they_were():
    def noise(side):
        packed, pixels = BytesIO(), random.Random(side).randbytes(side * side * 3)
        Pillow.frombytes("RGB", (side, side), pixels).save(packed, "PNG")
        return Image(str(side), "image/png", side, side, packed.tell()), packed.getvalue()

    images = dict(map(noise, (20, 400, 500)))
    kept = {side: b64decode(url.split(",")[1]) for side, url in data_urls(images, 60_000).items()}
    assert sum(map(len, kept.values())) <= 60_000
    assert kept["20"] in images.values()
    assert Pillow.open(BytesIO(kept["500"])).width > 100


def test_names_on_a_crowded_chart_never_overlap_and_a_free_model_has_a_place():
    dice = random.Random(0)
    offers = [Offer(name, dice.uniform(0.8, 1), dice.uniform(1, 3)) for name in MODELS]
    offers.append(Offer("local/free", 0.5, 0))
    chart = Scatter(offers, 1080, 480)
    dots = chart.dots(offers)
    labels = [dot.label for dot in dots if dot.label]
    assert len(labels) > 15
    assert not any(one.overlaps(other) for one, other in combinations(labels, 2))
    assert dots[-1].x == chart.plot.left
