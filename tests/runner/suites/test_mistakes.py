"""Bad input is refused with its place, its cause and the fix."""

import os
import tracemalloc

import PIL.Image
import pytest

from evalq.providers.errors import InputError
from evalq.runner.suites.items.images import MAX_IMAGE_BYTES
from evalq.runner.suites.tabular.tables import MAX_ROW_BYTES
from tests.support.suites import Opened

SUITE = """items = "items.csv"
prompt = "Read {{ shop }}."
[fields.total]
grade = "number"
[fields.currency]
grade = "choice"
choices = ["EUR", "USD"]
"""
ITEMS = "id,shop,total,currency\na,Deli,12,EUR\nb,Inn,30,USD\n"
PICTURES = 'items = "items.csv"\nprompt = "?"\nimages = ["file"]\n'


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("prompt =", "promt =", r"suite.toml: unknown setting `promt`.*mean `prompt`"),
        ('"number"', '"number"\nrelativ = 1', r"\[fields.total\]: .*`relativ`.*mean `relative`"),
        ('"number"', '"numbr"', r"\[fields.total\].*mean `number`"),
        ('"number"', '"number"\nrelative = -1', r"\[fields.total\], relative.*>= 0"),
        ('"number"', '"number"\nextract = "("', "`extract` is wrong"),
        ('"number"', '"number"\nexpected = "sum"', "line 2.*column `sum`.*id, shop, total"),
        ('"number"', '"python"', "Cannot read .*grader.py"),
        ('"number"', "number", r"suite.toml is not valid TOML.*line 4"),
        ('"USD"]', '"USD"]\naliases = { EURO = ["e"] }', "EURO is not a choice"),
        ("{{ shop }}", "{{ store }}", "line 2: `prompt`.*column `store`"),
        ("{{ shop }}", "{{ shop }", "`prompt`, line 1 of the template"),
        ("{{ shop }}", "{{ total + 1 }}", r"line 2.*\| int"),
        ("{{ shop }}", "{{ shop.__class__.__name__ }}", "unsafe"),
        ("{{ shop }}", "{% include '../other.txt' %}", "must be in the suite's folder"),
        ('prompt = "Read {{ shop }}."', "", "there is no question"),
        ('"items.csv"', '"rows.csv"', "Cannot read .*rows.csv"),
        ('items = "items.csv"', "", "needs either `items` or `generator`"),
        ("Inn,30", "Inn,thirty", r"line 3: \[fields.total\] expects 'thirty'"),
        ("30,USD", "30,YEN", "line 3.*none of the choices EUR, USD"),
        ("b,Inn", "a,Inn", "line 3: an earlier item has the id 'a'"),
        ("b,Inn", "b,Inn, The", r"line 3 has 5 cells.*\(id, shop, total, currency\)"),
        ("b,Inn", 'b,"Inn', "line 3: .*quotes"),
        ("a,Deli,12,EUR\nb,Inn,30,USD\n", "", "has no items"),
    ],
)
def test_a_mistake_in_a_suite_or_its_items_is_named(tmp_path, right, wrong, words):
    files = {"suite.toml": SUITE, "items.csv": ITEMS}
    with pytest.raises(InputError, match=words):
        Opened(tmp_path, {name: text.replace(right, wrong) for name, text in files.items()})


@pytest.mark.parametrize(
    ("criteria", "words"),
    [
        ('{ judge = "a", contains = "b" }', "just one of"),
        ('{ judge = "a", requird = true }', "item 1, criteria.*mean `required`"),
        ('{ regex = "(" }', "not a regular expression"),
        ('{ name = "x", judge = "a" }, { name = "x", judge = "b" }', "two criteria are named"),
    ],
)
def test_a_mistake_in_a_rubric_is_named(tmp_path, criteria, words):
    suite = 'items = "items.toml"\nprompt = "?"'
    with pytest.raises(InputError, match=words):
        Opened(tmp_path, {"suite.toml": suite, "items.toml": f"[[items]]\ncriteria = [{criteria}]"})


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("notes.txt", "not a whole PNG"),
        ("text.png", "not a whole PNG"),
        ("link.png", "not a whole PNG"),
        ("cut.png", "not a whole PNG"),
        ("cut.jpg", "not a whole PNG"),
        ("pipe.png", "there is no file"),
        ("absent.png", "there is no file"),
        (".", "there is no file"),
        ("large.png", "an image may have 20 MB"),
    ],
)
def test_an_image_column_reads_only_image_files(tmp_path, name, words):
    for cut in (tmp_path / "cut.png", tmp_path / "cut.jpg"):
        PIL.Image.effect_noise((64, 64), 50).save(cut)
        cut.write_bytes(cut.read_bytes()[:-200])
    (tmp_path / "link.png").symlink_to("notes.txt")
    os.mkfifo(tmp_path / "pipe.png")
    with (tmp_path / "large.png").open("wb") as sparse:
        sparse.truncate(MAX_IMAGE_BYTES + 1)
    files = {"notes.txt": "private", "text.png": "private"}

    with pytest.raises(InputError, match=f"items.csv, line 2: .*{words}") as refusal:
        Opened(tmp_path, {"suite.toml": PICTURES, "items.csv": f"file\n{name}\n", **files})

    assert "private" not in str(refusal.value).replace(str(tmp_path), "")


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("big.csv", "prompt,target\n@,yes\n"),
        ("big.json", '[{"prompt": "@", "target": "yes"}]'),
    ],
)
def test_an_item_over_the_size_limit_is_refused(tmp_path, name, form):
    with pytest.raises(InputError, match="a row is over 8 MB"):
        Opened(tmp_path, {name: form.replace("@", "x" * (MAX_ROW_BYTES + 1))}, name)


@pytest.mark.parametrize("name", ["huge.csv", "huge.jsonl"])
def test_an_endless_line_is_refused_without_being_read_to_its_end(tmp_path, name):
    with (tmp_path / name).open("wb") as sparse:
        sparse.truncate(2**30)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="line 1: a row is over 8 MB"):
            Opened(tmp_path, {}, name)
        assert tracemalloc.get_traced_memory()[1] < 10 * MAX_ROW_BYTES
    finally:
        tracemalloc.stop()


def test_a_mistake_in_the_last_item_queues_nothing(evalq, redis, simulator):
    evalq.write("suite.toml", SUITE)
    evalq.write("items.csv", ITEMS + "c,Bar,lots,EUR\n")

    said = evalq.error("run", ".", "--models", "lab/m")

    assert said.startswith("Error: items.csv, line 4: [fields.total] expects 'lots'")
    assert redis.keys("evalq:*run*") == []
    assert simulator.total("requests") == 0
