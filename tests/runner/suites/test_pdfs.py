"""A suite's `files` hold PDFs and images."""

import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalq.providers.errors import InputError
from evalq.runner.report.images import data_urls
from evalq.runner.suites.items.images import MAX_PDF_BYTES, Images
from tests.support.pdfs import pdf_of
from tests.support.providers import PNG
from tests.support.simulator import PROTOCOLS
from tests.support.suites import Opened, write

INVOICE = pdf_of("Invoice 7", "Total: 12.50")
DATA_URL = f"data:application/pdf;base64,{base64.b64encode(INVOICE).decode()}"
LOCKED = INVOICE.replace(
    b"/Root 1 0 R",
    b"/Root 1 0 R /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O (%b) /U (%b) >>"
    % (b"o" * 32, b"u" * 32),
)
FILES = {
    "suite.toml": 'items = "items.csv"\nfiles = ["doc"]\nprompt = "Total?"\n[checks.total]\n',
    "items.csv": "id,doc,total\nfirst,a.pdf,12.50\n",
    "a.pdf": INVOICE,
}


def test_a_file_is_known_by_its_content_and_a_cell_may_list_several(tmp_path):
    items = 'id,Doc,total\nfirst,"[""scan"", ""b.pdf""]",12.50\n'
    opened = Opened(tmp_path, FILES | {"items.csv": items, "scan": INVOICE, "b.pdf": PNG})

    shown = [(it.media_type, it.pages) for it in opened.prompts[None][0].images]
    assert shown == [("application/pdf", 2), ("image/png", 0)]


@pytest.mark.parametrize(
    "part",
    [
        {"type": "document", "document": "a.pdf"},
        {"type": "file", "file": {"filename": "x.pdf", "file_data": DATA_URL}},
        {"type": "input_file", "filename": "x.pdf", "file_data": DATA_URL},
    ],
)
def test_a_pdf_in_a_thread_makes_the_same_call_as_one_in_a_column(tmp_path, part):
    thread = [{"role": "user", "content": [part, {"type": "text", "text": "Total?"}]}]
    row = json.dumps({"input": thread, "target": "12.50"})

    in_a_column = Opened(tmp_path, FILES).prompts
    assert Opened(tmp_path, {"rows.jsonl": row}, "rows.jsonl").prompts == in_a_column


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (INVOICE[:200], "a.pdf is a damaged or empty PDF"),
        (pdf_of(), "a.pdf is a damaged or empty PDF"),
        (LOCKED, "a.pdf needs a password"),
        (b"PK\x03\x04 a Word file", "nor a PDF"),
    ],
    ids=["cut", "empty", "locked", "other"],
)
def test_a_pdf_that_cannot_be_read_is_refused_with_its_row(tmp_path, data, words):
    with pytest.raises(InputError, match=f"line 2: .*{words}"):
        Opened(tmp_path, FILES | {"a.pdf": data})


def test_a_pdf_past_the_limit_is_refused_unread(tmp_path):
    write(tmp_path, FILES)
    with (tmp_path / "a.pdf").open("ab") as sparse:
        sparse.truncate(MAX_PDF_BYTES + 1)

    with pytest.raises(InputError, match="a PDF may have 50 MB"):
        Opened(tmp_path, {})


@settings(max_examples=60)
@given(st.integers(0, len(INVOICE)), st.integers(0, 300), st.binary(max_size=20))
def test_any_damage_gives_a_pdf_with_pages_or_a_clear_error(tmp_path_factory, start, cut, noise):
    path = tmp_path_factory.getbasetemp() / "damaged.pdf"
    path.write_bytes(INVOICE[:start] + noise + INVOICE[start + cut :])

    try:
        assert Images().describe(path, "row 1").pages >= 1
    except InputError as error:
        assert str(error).startswith(f"row 1: {path} ")


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_a_pdf_is_paid_for_once_whatever_its_name_and_again_when_it_changes(rig, protocol):
    write(rig.evalq.folder, FILES)
    rig.configure('version = "1"', protocol=protocol)
    rig.simulator.put("m")

    await rig.run("suite.toml")
    [reading] = await rig.readings(rig.latest)
    write(rig.evalq.folder, {"items.csv": "id,doc,total\nfirst,b.pdf,12.50\n", "b.pdf": INVOICE})
    await rig.start("suite.toml", dry_run=True)
    renamed = rig.plan.cached
    write(rig.evalq.folder, {"b.pdf": pdf_of("Total: 13")})
    await rig.start("suite.toml", dry_run=True)

    assert reading.reply.usage.input_tokens >= 1000  # The simulator counted the file.
    assert (renamed, rig.plan.cached) == (1, 0)


@pytest.mark.parametrize(
    ("models", "protocol", "more", "words"),
    [
        ("ollama/llava", "gemini", "", "Item first has a PDF, and ollama/llava takes no PDFs"),
        ("lab/m", "gemini", '[models."lab/m"]\nvision = false', "no vision, .* PDFs"),
        ("lab/m", "bedrock-converse", "", "Item first: lab/m .* 100 pages .* this has 101"),
    ],
)
async def test_a_model_that_cannot_take_a_pdf_is_refused_in_the_plan(
    rig, redis, models, protocol, more, words
):
    write(rig.evalq.folder, FILES | {"a.pdf": pdf_of(*["page"] * 101)})
    local = f'[providers.ollama]\nbase_url = "{rig.simulator.url}/v1"\n'
    rig.configure(protocol=protocol, more=local + more)

    with pytest.raises(InputError, match=words):
        await rig.start("suite.toml", models)

    assert redis.keys("evalq:*run*") == []


async def test_all_leaves_out_a_model_that_takes_no_pdfs_only_if_there_are_some(rig):
    write(rig.evalq.folder, FILES)
    rig.configure(more='[models."lab/m"]\n[models."lab/old"]\nquirks = { takes_pdfs = false }')

    with_a_pdf = await rig.start("suite.toml", "all")
    why = rig.plan.left_out["lab/old"]
    write(rig.evalq.folder, {"a.pdf": PNG})
    with_an_image = await rig.start("suite.toml", "all")

    assert ([it.name for it in with_a_pdf.run.models], why) == (["lab/m"], "takes no PDFs")
    assert [it.name for it in with_an_image.run.models] == ["lab/m", "lab/old"]


def test_a_report_shows_a_pdfs_first_page_and_holds_it_whole_if_it_fits(tmp_path):
    [image] = Opened(tmp_path, FILES).prompts[None][0].images

    roomy, tight = data_urls({image: INVOICE}), data_urls({image: INVOICE}, 500)
    assert (roomy[image.digest], tight.get(image.digest)) == (DATA_URL, None)
    assert all(it[f"{image.digest}/1"].startswith("data:image/webp;") for it in (roomy, tight))
