import base64
import csv
import datetime
import gzip
import io
import json
import zipfile

import openpyxl
import PIL.Image
import pyarrow
import pyarrow.parquet
import pytest
import yaml

from evalq.providers.errors import InputError
from evalq.runner.columns import Columns
from evalq.runner.suites.tabular.tables import read_rows
from tests.support.suites import Opened, write

SUITE = """
items = "ITEMS"
id = "meta.name"
slices = ["meta.topic"]
prompt = '''{{ question }} ({{ meta.topic }}, {{ level }}, {{ options | length }}, {{ options[0] }})
{% for option in options %}{{ loop.index }}. {{ option }} {% endfor %}{{ options | join("/") }}'''
[checks.answer]
"""
ITEMS = [
    {
        "question": question,
        "options": ["no", "é, or\nnot"],
        "level": level,
        "meta": {"name": f"00{level}", "topic": topic},
        "answer": answer,
    }
    for question, level, topic, answer in (
        ('Say "007",\ntwice', 1, "spies", "007"),
        ("Is 1.10 > 1.9?", 2, "sums", "no"),
    )
]


def flat(rows):
    cells = [
        [json.dumps(v) if isinstance(v, list | dict) else v for v in row.values()] for row in rows
    ]
    return [list(rows[0]), *cells]


def as_csv(rows):
    csv.writer(text := io.StringIO()).writerows(flat(rows))
    return text.getvalue().encode()


def as_parquet(rows, **options):
    table = rows if isinstance(rows, pyarrow.Table) else pyarrow.Table.from_pylist(rows)
    pyarrow.parquet.write_table(table, data := io.BytesIO(), **options)
    return data.getvalue()


def as_xlsx(cells, change=lambda sheet: None):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the next sheet"])
    sheet = book.create_sheet("Items")
    for row in (["A title"], [], *cells):
        sheet.append(row)
    change(sheet)
    book.save(data := io.BytesIO())
    return data.getvalue()


WRITERS = {
    "jsonl": lambda rows: "\n".join(map(json.dumps, rows)).encode(),
    "json": lambda rows: json.dumps(rows).encode(),
    "csv": as_csv,
    "yaml": lambda rows: yaml.safe_dump(rows, sort_keys=False).encode(),
    "parquet": as_parquet,
    "xlsx": lambda rows: as_xlsx(flat(rows)),
}


def rows_of(folder, name, data):
    write(folder, {name: data})
    return [dict(row.columns) for row in read_rows(folder / name, ["a"])]


@pytest.mark.parametrize("packed", ["", ".gz"])
@pytest.mark.parametrize("kind", WRITERS)
def test_the_same_items_make_the_same_calls_in_every_format(tmp_path, kind, packed):
    name, data = f"items.{kind}{packed}", WRITERS[kind](ITEMS)
    files = {
        "suite.toml": SUITE.replace("ITEMS", name),
        name: gzip.compress(data) if packed else data,
    }
    opened = Opened(tmp_path, files)
    assert [(item.id, item.slices, item.expected) for item in opened.items] == [
        ("001", {"meta.topic": "spies"}, {"answer": "007"}),
        ("002", {"meta.topic": "sums"}, {"answer": False}),
    ]
    assert [prompt.messages[0].parts[0].text for prompt in opened.prompts[None]] == [
        f"{head}, 2, no)\n1. no 2. é, or\nnot no/é, or\nnot"
        for head in ('Say "007",\ntwice (spies, 1', "Is 1.10 > 1.9? (sums, 2")
    ]


def test_yaml_keeps_what_was_typed(tmp_path):
    text = "- &x {a: no, b: 007, c: 1.10, d: 12:30, e: 2026-03-04, f: 7, g: true, h: ~, i: '7'}\n"
    typed = {"a": "no", "b": "007", "c": "1.10", "d": "12:30", "e": "2026-03-04", "f": 7}
    first = typed | {"g": True, "h": None, "i": "7"}
    assert rows_of(tmp_path, "i.yml", text + "- {a: 0.5, <<: *x}") == [first, first | {"a": 0.5}]
    assert rows_of(tmp_path, "i.yml", "a: 1\n---\na: 2\n---\n") == [{"a": 1}, {"a": 2}]


@pytest.mark.parametrize("kind", ["json", "yaml", "toml"])
def test_a_file_pasted_from_a_chat_may_keep_its_fence(tmp_path, kind):
    text = "a = 1" if kind == "toml" else '[{"a": 1}]'
    assert rows_of(tmp_path, f"i.{kind}", f"```{kind}\n{text}\n```\n") == [{"a": 1}]


def test_json_is_read_as_python_and_hugging_face_write_it(tmp_path):
    text = WRITERS["jsonl"]([{"a": float("nan")}, {"a": 'a "NaN" NaN'}])
    assert rows_of(tmp_path, "i.json", text) == [{"a": None}, {"a": 'a "NaN" NaN'}]


def test_a_template_reaches_into_columns_that_were_flattened(tmp_path):
    suite = 'items = "i.csv"\nprompt = "{{ m.a }} {{ m.b.c }}"'
    opened = Opened(tmp_path, {"suite.toml": suite, "i.csv": "m.a,m.b.c\n1,2"})
    assert opened.thread() == [("user", "1 2")]


@pytest.mark.parametrize("use", ["{% for o in a %}{{ o }} {% endfor %}", "{{ a | join(' ') }}"])
def test_a_list_as_pandas_saves_it_is_not_taken_letter_by_letter(tmp_path, use):
    files = {"suite.toml": f'items = "i.csv"\nprompt = "{use}"', "i.csv": "a\n['x' 'y']"}
    with pytest.raises(InputError, match="as Python prints it"):
        Opened(tmp_path, files)


def test_a_workbook_is_read_as_its_sheet_shows_it(tmp_path):
    def formats(sheet):
        sheet["A4"].number_format, sheet["B4"].number_format = "0%", "000"

    cells = [0.4, 7, 0.1 + 0.2, 4.0, datetime.date(2026, 3, 4), datetime.time(9, 5), None, 0]
    (row,) = rows_of(tmp_path, "i.xlsx", as_xlsx([list("abcdefgh"), cells], formats))
    assert list(map(str, row.values())) == [
        "40%",
        "007",
        "0.3",
        "4",
        "2026-03-04",
        "09:05",
        "",
        "0",
    ]


def test_a_merged_cell_counts_for_every_row_and_column_that_it_covers(tmp_path):
    def merges(sheet):
        for cells in ("A1:C1", "A4:A6", "B7:C7", "A8:A9", "B8:B9", "C8:C9"):
            sheet.merge_cells(cells)

    cells = [list("abc"), ["text", 1, 2], [None, 3, 4], [None, 5], ["wide", 6], ["tall", 7, 8]]
    rows = rows_of(tmp_path, "i.xlsx", as_xlsx(cells, merges))
    assert [tuple(row.values()) for row in rows] == [
        ("text", 1, 2),
        ("text", 3, 4),
        ("text", 5, ""),
        ("wide", 6, 6),
        ("tall", 7, 8),
    ]


@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!", "#REF!", "#VALUE!"])
def test_a_spreadsheets_error_is_never_taken_as_a_value(tmp_path, error):
    def as_text(sheet):
        sheet["A4"].data_type = "s"

    with pytest.raises(InputError, match=f"row 4: `a` holds the spreadsheet's error {error}"):
        rows_of(tmp_path, "i.xlsx", as_xlsx([["a", "b"], [error, 1]]))
    typed = as_xlsx([["a", "unread"], [error, error]], as_text)
    assert rows_of(tmp_path, "i.xlsx", typed) == [{"a": error, "unread": ""}]


def test_parquet_is_read_as_json_would_be(tmp_path):
    columns = {
        "a": pyarrow.array([0.1], "float32"),
        "b": [float("nan")],
        "c": [datetime.datetime(2026, 3, 4)],
        "d": pyarrow.array([2**63], "uint64"),
        "e": pyarrow.array([[("k", 1)]], pyarrow.map_("string", "int8")),
    }
    assert rows_of(tmp_path, "i.parquet", as_parquet(pyarrow.table(columns))) == [
        {"a": 0.1, "b": None, "c": "2026-03-04", "d": str(2**63), "e": {"k": 1}}
    ]


def test_a_long_text_in_parquet_is_read_beside_columns_of_any_kind(tmp_path):
    rows = [{"a": "x" * 2**20, "b": ["y"], "c": {"d": "z"}, "e": 1, "f": None}] * 2
    assert rows_of(tmp_path, "i.parquet", as_parquet(rows)) == rows


def zip_bomb():
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(65 << 20))
    return data.getvalue()


def parquet_bomb():
    column = pyarrow.chunked_array([pyarrow.nulls(10**6)] * 20)
    return as_parquet(pyarrow.table({"a": column}))


def repeated_text():
    column = pyarrow.DictionaryArray.from_arrays([0] * 3000, ["x" * 2**20])
    return as_parquet(pyarrow.table({"a": column, "b": range(3000)}), store_schema=False)


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12))
REFUSALS = {
    "cut.jsonl.gz": (lambda: gzip.compress(b'{"a": 1}\n' * 99)[:-9], "damaged"),
    "plain.csv.gz": (lambda: "a\n1", "is not gzip"),
    "bad.jsonl.gz": (lambda: gzip.compress(b"{}\n{x"), r"bad\.jsonl\.gz, line 2"),
    "bomb.csv.gz": (lambda: gzip.compress(b"\n" * 2**20) * 9000, "unpacks to over 64 MB"),
    "twice.csv.gz.gz": (lambda: b"", "Save it as one of"),
    "cut.parquet": (lambda: as_parquet(ITEMS)[:-40], "damaged"),
    "empty.parquet": (lambda: b"", "damaged"),
    "bomb.parquet": (parquet_bomb, "unpacks to over 1,024 MB"),
    "repeated.parquet": (repeated_text, "unpacks to over 1,024 MB"),
    "cut.xlsx": (lambda: as_xlsx([["a"], [1]])[:-40], "damaged"),
    "bomb.xlsx": (zip_bomb, "unpacks to over 64 MB"),
    "formula.xlsx": (lambda: as_xlsx([["a"], ["=1+1"]]), "A4: its formula has no saved value"),
    "totals.xlsx": (lambda: as_xlsx([list("abc"), [1, 2, 3], ["Total", None, 3]]), "row of totals"),
    "comment.jsonl": (lambda: "// note\n{}", "no comments"),
    "word.json": (lambda: '[\n{"é": Infinity}]', "line 2: .* at 'Infinity"),
    "pasted.toml": (lambda: "a =\xa01", "no-break spaces"),
    "pasted.yaml": (lambda: "- a:\xa01\n  b: 2", "no-break spaces"),
    "bomb.yaml": (lambda: LAUGHS, "unpacks to over 64 MB"),
    "deep.yaml": (lambda: "[" * 10**5, "nested too deeply|nesting depth"),
    "loop.yaml": (lambda: "&a [*a]", "holds itself"),
    "code.yaml": (lambda: "- a: !!python/object/apply:os.getcwd []", "line 1: .* the tag"),
    "twice.yaml": (lambda: "- a: 1\n  a: 2", "appears twice"),
    "bad.yaml": (lambda: "- a: 1\n b: [", "not valid YAML.* line 2"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", REFUSALS)
def test_a_damaged_or_swelling_file_is_refused_with_the_cause(tmp_path, name):
    make, words = REFUSALS[name]
    with pytest.raises(InputError, match=words):
        rows_of(tmp_path, name, make())


def test_a_path_reaches_into_a_column_unless_one_has_that_name():
    columns = Columns({"a": {"b": 1, "C d": [5, 6]}, "a.b": 2, "cell": '{"x": {"y": 3}}', "n": 4})
    found = [columns.get(name) for name in ("a.b", "a.c_d.1", "cell.x.y", "a.z", "n.x", "z.a")]
    assert found == [2, 6, 3, None, None, None]
    assert columns.replaced("a.c_d.0", 9)["a"] == {"b": 1, "C d": [9, 6]}


@pytest.mark.slow
def test_an_export_as_parquet_has_the_rows_of_the_other_formats(evalq, tmp_path):
    evalq("run", evalq.questions(3), "--models", "lab/alder-nano")
    with (tmp_path / "run.parquet").open("wb") as file:
        assert evalq.start("export", "--format", "parquet", output=file).wait() == 0
    table = pyarrow.parquet.read_table(tmp_path / "run.parquet")
    assert (table["score"].type, table["repeat"].type) == ("double", "int64")
    for ours, row in zip(table.to_pylist(), evalq.rows(), strict=True):
        assert json.loads(ours["grades"]) == row["grades"]
        assert all(ours[name] == row[name] for name in ("item", "reply", "score", "cached"))
    evalq("grade", "questions.csv", "run.parquet")


def test_an_export_as_parquet_keeps_every_row_when_it_has_several_row_groups(evalq, tmp_path):
    replies = [f"{number} {'x' * 300_000}" for number in range(9)]
    items = "".join(f"i{number},Why?,1\n" for number in range(9))
    evalq.write("items.csv", f"id,prompt,target\n{items}")
    given = ({"item": f"i{n}", "model": "m", "reply": text} for n, text in enumerate(replies))
    evalq("grade", "items.csv", evalq.write("given.jsonl", "\n".join(map(json.dumps, given))))
    with (tmp_path / "run.parquet").open("wb") as file:
        assert evalq.start("export", "--format", "parquet", output=file).wait() == 0
    written = pyarrow.parquet.ParquetFile(tmp_path / "run.parquet")
    assert written.num_row_groups > 1
    assert written.read()["reply"].to_pylist() == replies


def png(colour):
    PIL.Image.new("RGB", (8, 8), colour).save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def test_an_image_is_the_same_from_a_file_a_data_url_or_a_parquet_column(tmp_path):
    red, url = png("red"), f"data:image/png;base64,{base64.b64encode(png('red')).decode()}"
    forms = {
        "file.jsonl": json.dumps({"picture": "red.png"}),
        "url.jsonl": json.dumps({"picture": url}),
        "url.csv": as_csv([{"picture": [url]}]),
        "bytes.parquet": as_parquet([{"picture": red}]),
        "hub.parquet": as_parquet([{"picture": {"bytes": red, "path": "elsewhere.png"}}]),
        "list.parquet": as_parquet([{"picture": [{"bytes": red, "path": None}]}]),
        "bad.parquet": as_parquet([{"picture": red[:-20]}]),
    }

    def opened(name):
        suite = f'items = "{name}"\nimages = "picture"\nprompt = "What colour?"'
        return Opened(tmp_path, {"suite.toml": suite, "red.png": red, name: forms[name]})

    for name in list(forms)[:-1]:
        suite = opened(name)
        (image,) = suite.prompts[None][0].images
        assert suite.suite.image_bytes(image) == red
        assert "base64" not in str(suite.items[0].columns)  # It is stored once, as an image.
    with pytest.raises(InputError, match="row 1: its file is not a whole PNG"):
        opened("bad.parquet")
