"""The standard benchmarks, and items from the Hub. The rows here are made up."""

import base64
import csv
import io
import json
import runpy
from collections import Counter

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalq.providers.errors import InputError
from evalq.runner.suites.built_in import BUILT_IN
from evalq.runner.suites.file import read_source
from evalq.runner.suites.suite import open_suite
from evalq.runner.suites.tabular.tables import GivenRows
from tests.support.hub import Hub
from tests.support.providers import PNG
from tests.support.suites import Opened
from tests.support.tools import need, shared

ROWS = {
    "gsm8k": {"question": "What is 600 doubled?", "answer": "600*2=<<600*2=1200>>1200\n#### 1,200"},
    "math-500": {
        "problem": "Halve $\\pi$.",
        "answer": "\\frac{\\pi}{2}",
        "subject": "A",
        "level": 1,
    },
    "mmlu-pro": {
        "question": "Which is even?",
        "options": ["1", "2"],
        "answer": "B",
        "category": "m",
    },
    "humaneval": {
        "task_id": "Made/0",
        "prompt": 'def twice(n):\n    """Double it."""\n',
        "canonical_solution": "    return 2 * n\n",
        "test": "def check(candidate):\n    assert candidate(2) == 4\n",
        "entry_point": "twice",
    },
    "ifeval": {
        "key": 7,
        "prompt": "Mention a hippo.",
        "instruction_id_list": ["keywords:existence"],
        "kwargs": [{"keywords": ["hippo"], "num_words": None}],
    },
    "gpqa-diamond": {
        "Pre-Revision Question": "An earlier draft.",
        "Question": "Which is a metal?\n",
        "Correct Answer": "Tin\n",
        "Incorrect Answer 1": "Neon",
        "Incorrect Answer 2": "[1, 2]",
        "Incorrect Answer 3": " Wood",
        "Record ID": "rec1",
        "High-level domain": "Chemistry",
    },
    "aime": {"problem_idx": 1, "answer": 73, "problem": "Find $70 + 3$."},
    "mmmu-pro": {
        "id": "test_Art_1",
        "question": "Do <image 1> and <image 2> differ?",
        "options": repr(["Yes", "They don't", "$\\frac{1}{2}$"]),
        **{f"image_{n}": {"bytes": PNG, "path": "a.png"} if n < 3 else None for n in range(1, 8)},
        "answer": "B",
        "topic_difficulty": "Easy",
        "subject": "Art",
    },
    "hle": {
        "id": "a1",
        "question": "What colour is it?",
        "image": f"data:image/png;base64,{base64.b64encode(PNG).decode()}",
        "image_preview": {"bytes": PNG, "path": None},
        "answer": "White",
        "answer_type": "exactMatch",
        "rationale": "It is white.",
        "rationale_image": {"bytes": PNG, "path": None},
        "category": "Other",
    },
}


@pytest.fixture
def hub(evalq):
    started = Hub()
    evalq.env |= started.settings(evalq.folder)
    yield started
    started.close()


def saved(path, rows):
    if path.endswith(".jsonl"):
        return "\n".join(map(json.dumps, rows)).encode()
    if path.endswith(".csv"):
        writer = csv.DictWriter(text := io.StringIO(), rows[0])
        writer.writeheader()
        writer.writerows(rows)
        return text.getvalue().encode()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), data := io.BytesIO())
    return data.getvalue()


def publish(hub, suite, rows):
    """Puts the rows where the suite looks for them."""
    address, _, commit = read_source(suite).file.items.partition("@")
    owner, name, path = address.removeprefix("hf://datasets/").split("/", 2)
    path = path.replace("*", "00000-of-00002")
    hub.put(f"{owner}/{name}", {path: saved(path, rows), "vision/test-0.parquet": b""}, commit)


@pytest.mark.slow
@pytest.mark.parametrize("suite", ROWS)
def test_a_suite_fetches_its_pinned_file_once_and_runs(evalq, hub, simulator, suite):
    if suite == "humaneval":
        need("bwrap")
    publish(hub, suite, [ROWS[suite]])
    simulator.put("alder-nano", skill=1)

    evalq("run", suite, "--models", "sim/alder-nano", "--simulate")
    (row,) = evalq.rows()
    ids = {"humaneval": "Made/0", "ifeval": "7", "gpqa-diamond": "rec1"}
    assert (row["item"], row["score"]) == (ids.get(suite) or ROWS[suite].get("id", "1"), 1)
    if suite == "gsm8k":
        hub.requests.clear()
        evalq("run", suite, "--models", "sim/alder-nano", "--simulate", "--dry-run")
        assert [each for each in hub.requests if "/datasets/" in each] == []


@pytest.mark.parametrize(
    ("suite", "name"), [("gpqa-diamond", "Idavidrein/gpqa"), ("hle", "cais/hle")]
)
def test_a_gated_benchmark_says_how_to_get_access(evalq, hub, suite, name):
    publish(hub, suite, [ROWS[suite]])
    hub.token = "hf_made_up"

    said = " ".join(evalq.error("run", suite, "--models=sim/alder-nano").split())

    assert f"sign in at https://huggingface.co/datasets/{name} and accept its terms" in said
    assert "HF_TOKEN" in said


def opened(suite, rows, home):
    found = open_suite(suite, items=GivenRows("items", rows), home=home)
    return found, list(found.items())


@pytest.mark.parametrize("right", ["Tin", "A and B"])
def test_gpqas_right_answer_is_equally_often_at_each_letter(tmp_path, right):
    row = ROWS["gpqa-diamond"] | {"Correct Answer": right}
    suite, items = opened("gpqa-diamond", [row | {"Record ID": n} for n in range(1, 201)], tmp_path)

    letters = Counter()
    for asked in (suite.as_asked(item, repeat) for item in items for repeat in (0, 1)):
        letters[letter := asked.expected["answer"]] += 1
        lines = suite.task(asked, None, hinted=False).prompt.messages[0].parts[0].text.split("\n")
        assert f"{letter}. {right}" in lines
        assert sorted(line[3:] for line in lines[2:6]) == sorted([right, "Neon", "[1, 2]", "Wood"])
    assert all(70 <= letters[letter] <= 130 for letter in "ABCD")


def test_mmmu_pro_shows_each_image_and_option(tmp_path):
    rows = saved("rows.parquet", [ROWS["mmmu-pro"]])
    files = {"suite.toml": 'extends = "mmmu-pro"\nitems = "rows.parquet"', "rows.parquet": rows}

    found = Opened(tmp_path, files)

    assert len(found.prompts[None][0].images) == 2
    assert "\nA. Yes\nB. They don't\nC. $\\frac{1}{2}$\n" in found.thread()[0][1]


@given(st.lists(st.text(max_size=8), max_size=4))
def test_a_list_as_python_prints_it_is_read_back(tmp_path_factory, options):
    table = {"prompt": "?", "columns": {"read": "{{ cell | python_list }}"}}

    _, [item] = opened(table, [{"cell": repr(options)}], tmp_path_factory.getbasetemp())

    assert item.columns["read"] == options


@pytest.mark.parametrize("cell", ["yes", "[len('a')]", "['a'", "{1}", "[" * 5000])
def test_a_cell_that_is_no_list_is_refused_and_never_run(tmp_path, cell):
    with pytest.raises(InputError, match=r"`options` of \[columns\] .* is not a list"):
        opened("mmmu-pro", [{"options": cell, "answer": "A"}], tmp_path)


async def test_hles_text_items_run_on_a_model_without_vision_and_store_no_previews(rig):
    rows = [ROWS["hle"], ROWS["hle"] | {"id": "a2", "image": ""}]
    rig.evalq.write("rows.parquet", saved("rows.parquet", rows))
    rig.evalq.write("mine.toml", 'extends = "hle"\nitems = "rows.parquet"')
    rig.configure(more='[models."lab/m"]\nvision = false')
    rig.simulator.put("m")

    with pytest.raises(InputError, match="Item a1 has an image, and lab/m would not see it"):
        await rig.start("mine.toml", judge="sim/judge")
    await rig.run("mine.toml", judge="sim/judge", where=("modality=text",))

    [reading] = await rig.readings(rig.latest)
    assert (reading.item.id, len(reading.judge_calls)) == ("a2", 1)
    assert "base64" not in json.dumps(reading.item.columns)


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("So $m + n = 70 + 3$.\n\n$$\\boxed{073}$$", 1),
        ("First \\boxed{12}, but that is wrong. The result is \\(\\boxed{\\textbf{73}}\\).", 1),
        ("Of the 73 cases, one fails. \\boxed{72}", 0),
        ("\\boxed{\\frac{73}{2}}", 0),
    ],
)
def test_aime_reads_the_last_box(tmp_path, reply, score):
    items = json.dumps([ROWS["aime"]])
    files = {"suite.toml": 'extends = "aime"\nitems = "rows.json"', "rows.json": items}

    assert Opened(tmp_path, files).grade(reply).score == score


def test_mmmu_pro_reads_the_letter_that_each_real_reply_states(evalq):
    lines = shared("graded/mmmu-pro.jsonl").read_text().split("\n")
    rows = [(row := json.loads(line)) | {"answer": row["key"]} for line in lines if line]
    path = evalq.write("rows.jsonl", saved("rows.jsonl", rows))

    evalq("grade", "mmmu-pro", path, "--items", path, "--model", "theirs")

    ours = {row["item"]: (row["read"]["answer"], row["score"]) for row in evalq.rows()}
    assert ours == {row["id"]: (row["stated"], row["stated"] == row["key"]) for row in rows}


@pytest.mark.slow
def test_shards_of_a_gated_data_set_come_with_the_users_token_and_no_code(evalq, hub):
    shards = {f"data/{n}.jsonl": json.dumps({"prompt": n, "target": n}).encode() for n in "ab"}
    hub.put("lab/set", shards | {"set.py": b"raise SystemExit"})
    hub.token = "hf_made_up"
    run = ("run", evalq.questions(1), "--models=lab/alder-nano", "--items")

    assert "HF_TOKEN" in evalq.error(*run, "hf://datasets/lab/set/data/a.jsonl")
    evalq.env["HF_TOKEN"] = hub.token
    assert "Check the revision" in " ".join(
        evalq.error(*run, "hf://datasets/lab/set/data/a.jsonl@v2").split()
    )
    evalq(*run, "hf://datasets/lab/set@main/data/*.jsonl")
    assert [row["expected"] for row in evalq.rows()] == [{"target": "a"}, {"target": "b"}]
    assert not [each for each in hub.requests if "set.py" in each]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suite", "column", "misses"),
    [
        # It uses `math` without importing it there, which only the reference lets pass.
        ("humaneval", "task_id", ["HumanEval/133"]),
        # It asks for four #, and has them. The reference counts a random letter in place of #.
        ("ifeval", "key", ["1122"]),
    ],
)
def test_real_replies_get_the_reference_grades(evalq, suite, column, misses):
    path = shared(f"graded/{suite}.jsonl")
    need("bwrap")
    rows = [json.loads(line) for line in path.read_text().split("\n") if line]
    reference = {str(r[column]): r["solved"] if "solved" in r else all(r["followed"]) for r in rows}

    evalq("grade", suite, path, "--items", path, "--model", "theirs")
    ours = {row["item"]: row["score"] for row in evalq.rows()}
    assert [item for item, right in reference.items() if ours[item] != right] == misses


INSTRUCTIONS = [
    ("existence", {"keywords": ["cat", "dog"]}, "Cats and DOGS", "a cat"),
    ("frequency", {"keyword": "ha", "relation": "less than", "frequency": 2}, "Ha!", "Haha"),
    ("forbidden_words", {"forbidden_words": ["cat"]}, "concatenate", "a Cat."),
    (
        "letter_frequency",
        {"letter": "z", "let_relation": "at least", "let_frequency": 2},
        "Zz",
        "z",
    ),
    (
        "response_language",
        {"language": "de"},
        "Ich wünsche dir einen schönen Tag.",
        "Have a nice day.",
    ),
    (
        "number_sentences",
        {"relation": "less than", "num_sentences": 2},
        "Dr. Wu won 3.5.",
        "Go. Do",
    ),
    ("number_paragraphs", {"num_paragraphs": 2}, "a\n***\nb\n***", "a\n***\n***\nb"),
    ("number_words", {"relation": "at least", "num_words": 3}, "it's on", "so on"),
    (
        "nth_paragraph_first_word",
        {"num_paragraphs": 2, "nth_paragraph": 2, "first_word": "so"},
        'a\n\n"So, b',
        "a\n\nSoon b",
    ),
    ("number_placeholders", {"num_placeholders": 2}, "[a] [b]", "[a b]"),
    ("postscript", {"postscript_marker": "P.P.S"}, "Bye\np. p. s. hi", "Bye\nP.S. hi"),
    ("number_bullet_lists", {"num_bullets": 2}, "**T**\n* a\n - b", "* a\n* b\n* c"),
    ("constrained_response", {}, "My answer is no.", "No."),
    ("number_highlighted_sections", {"num_highlights": 2}, "*a* **b**", "**a** * *"),
    (
        "multiple_sections",
        {"section_spliter": "Part", "num_sections": 2},
        "Part 1 Part 2",
        "Part 1",
    ),
    ("json_format", {}, '```json\n{"a": 1}\n```', 'Here: {"a": 1}'),
    ("title", {}, "<<A>>", "<< >>"),
    ("two_responses", {}, "a******b", "a******a"),
    ("repeat_prompt", {"prompt_to_repeat": "Say hi."}, "say hi. Hi", "Hi. Say hi."),
    ("end_checker", {"end_phrase": "Bye."}, '"Well, bye."', "Bye. Now"),
    ("quotation", {}, ' "a" ', '"'),
    (
        "capital_word_frequency",
        {"capital_relation": "at least", "capital_frequency": 2},
        "A B",
        "A-B",
    ),
    ("english_capital", {}, "THIS IS WHAT THEY WANTED TO HEAR", "THIS is"),
    ("english_lowercase", {}, "this is what they wanted to hear", "das ist nicht auf englisch"),
    ("no_comma", {}, "a b", "a, b"),
]


def test_each_instruction_is_told_from_its_near_miss():
    checks = runpy.run_path(BUILT_IN / "ifeval" / "checks.py")
    found = {}
    for kind, arguments, *replies in INSTRUCTIONS:
        item = {"instruction_id_list": [f"group:{kind}"], "kwargs": [arguments]}
        found[kind] = [checks["strict"](reply, item) for reply in (*replies, " ")]
    assert found == {kind: [True, False, False] for kind in checks["_CHECKS"]}
    item = {"instruction_id_list": ["startend:quotation"], "kwargs": [{}]}
    assert [checks[way]('Sure!\n**"a"**', item) for way in ("strict", "loose")] == [False, True]
