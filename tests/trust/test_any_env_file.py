"""Any `.env` is read or refused in words, and what it holds comes back as it was written."""

import os
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from evalq import InputError
from evalq.providers import known_secrets
from evalq.runner.settings import env_file

API_KEY = "sk-from-the-shell-0123456789"
NAMES = ["A", "B", "'A=B'", "export A", "EVALQ_REPLIES_URL", "GOOGLE_APPLICATION_CREDENTIALS"]
PIECES = [*"'\"\\$#= \n\r\0é{}", "${A}", "${B:-x}", "${OPENAI_API_KEY}", "a://b:c@", "x" * 300]
LINES = st.tuples(
    st.sampled_from(NAMES), st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
)
FILES = st.builds(
    lambda lines, encoding: "\n".join(map("=".join, lines)).encode(encoding),
    st.lists(LINES, max_size=4),
    st.sampled_from(["utf-8", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "latin-1"]),
)
# Each example writes the whole file anew, so they can share a folder.
in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A secret is never forgotten, and these made-up ones must not be hidden in other tests.
    for name in ("_spellings", "_encoded"):
        monkeypatch.setattr(known_secrets, name, getattr(known_secrets, name))


def loaded(data, trusted):
    """The environment after this `.env` has been read."""
    Path(".env").write_bytes(data)
    shell = patch.dict(os.environ, {"OPENAI_API_KEY": API_KEY}, clear=True)
    with shell, patch.dict(env_file._copied, clear=True):
        env_file.load(trusted=trusted)
        return dict(os.environ)


@in_one_folder
@given(FILES, st.booleans())
@example(b"A=a\0b", True)
@example(b"'A=B'=c", True)
@example(b"GOOGLE_APPLICATION_CREDENTIALS=" + b"x" * 300, False)
@example(b"A=${OPENAI_API_KEY}\nEVALQ_REPLIES_URL=${A}", False)
def test_any_file_is_read_or_refused_and_an_untrusted_one_copies_no_api_key(data, trusted):
    try:
        env = loaded(data, trusted)
    except InputError as error:
        assert str(error).startswith(".env")
        assert API_KEY not in str(error)
    else:
        assert env.pop("OPENAI_API_KEY") == API_KEY
        assert trusted or not any(API_KEY in value for value in env.values())


@in_one_folder
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r$"), min_size=1), st.booleans())
def test_a_quoted_value_comes_back_whole_also_through_another_variable(value, trusted):
    quoted = value.replace("\\", "\\\\").replace('"', '\\"')

    env = loaded(f'A="{quoted}"\nB=<${{A}}>'.encode(), trusted)

    assert (env["A"], env["B"]) == (value, f"<{value}>")


def test_a_value_that_doubles_on_each_line_is_refused_before_it_fills_the_memory():
    lines = ["V0=x", *(f"V{at + 1}=${{V{at}}}${{V{at}}}" for at in range(20))]

    with pytest.raises(InputError, match="gives V17 over 130,000 bytes"):
        loaded("\n".join(lines).encode(), trusted=False)
