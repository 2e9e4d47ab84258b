import json

import pytest

from tests.support.suites import Opened

HEAD = 'items = "items.jsonl"\n'
SHOT = '{ role = "user", content = "1+1?" }, { role = "assistant", content = "2" }'
ASK = '{ role = "user", content = "Now: {{ q }}" }'
EXAMPLE = [("user", "1+1?"), ("assistant", "2")]


def opened(folder, suite, item=None, **files):
    item = json.dumps(item or {"q": "2+2?"})
    return Opened(folder, {"suite.toml": HEAD + suite, "items.jsonl": item, **files})


@pytest.mark.parametrize("text", ["{{ 7 * 7 }}", "{% include 'suite.toml' %}", "{# <b> & {{"])
def test_an_items_text_is_never_evaluated_as_a_template(tmp_path, text):
    suite = """
    system = "{% include 'system' %}"
    messages = "thread"
    prompt = "{{ q }}"
    criteria = [{ name = "shared", judge = "{{ q }}" }]
    [checks.echo]
    expected = "{{ q }}"
    """
    thread = [{"role": role, "content": text} for role in ("user", "assistant")]
    item = {"q": text, "thread": thread, "criteria": [{"name": "own", "judge": text}]}

    result = opened(tmp_path, suite, item, system="{{ q }}")

    assert [content for _, content in result.thread()] == [text] * 4
    assert result.items[0].expected == {"echo": text}
    assert [criterion.judge for criterion in result.items[0].criteria] == [text] * 2


@pytest.mark.parametrize(
    ("suite", "variant", "thread"),
    [
        ('prompt = "{{ q }}"', "", [("user", "2+2?")]),
        ('system = "A"\nprompt = "{{ q }}"', 'system = "B"', [("system", "B"), ("user", "2+2?")]),
        ('system = "A"\nprompt = "{{ q }}"', 'system = ""', [("user", "2+2?")]),
        ('prompt = "{{ q }}"', f"messages = [{SHOT}]", [*EXAMPLE, ("user", "2+2?")]),
        ('prompt = "{{ q }}"', f"messages = [{SHOT}, {ASK}]", [*EXAMPLE, ("user", "Now: 2+2?")]),
        (f"messages = [{SHOT}, {ASK}]", 'prompt = "{{ q }}"', [*EXAMPLE, ("user", "2+2?")]),
    ],
)
def test_a_variant_replaces_what_it_names_and_asks_once(tmp_path, suite, variant, thread):
    assert opened(tmp_path, f"{suite}\n[variants.v]\n{variant}").thread("v") == thread


def test_fields_make_the_schema_and_the_key_stays_out_of_the_request(tmp_path):
    suite = """
    prompt = "{{ q }}"
    [fields.working]
    grade = "none"
    description = "Think here."
    [fields.pick]
    grade = "choice"
    choices = "{{ options }}"
    [fields.word]
    """
    item = {"q": "?", "options": [3, 4], "pick": 4, "word": "SECRET"}

    (prompt,) = opened(tmp_path, suite, item).prompts[None]

    assert list(prompt.schema["properties"].items()) == [
        ("working", {"type": "string", "description": "Think here."}),
        ("pick", {"type": "string", "enum": ["3", "4"]}),
        ("word", {"type": "string"}),
    ]
    assert "SECRET" not in repr(prompt)


def test_a_users_own_schema_is_sent_as_it_is(tmp_path):
    schema = {"type": "object", "properties": {"q": {"type": "string"}, "more": {"type": "array"}}}
    suite = 'prompt = "?"\nschema = "shape"\n[fields.q]'

    result = opened(tmp_path, suite, shape=json.dumps(schema))

    assert result.prompts[None][0].schema == schema
    assert result.grade('{"q": "2+2?", "more": []}').score == 1
