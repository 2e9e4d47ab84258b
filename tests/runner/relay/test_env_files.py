"""A `.env` file cannot take a command's calls past the relay."""

import json
import os
import sys

import pytest

from evalq.providers.errors import InputError
from evalq.runner.relay.command import check_command

# This is how kaggle-benchmarks starts.
LOADING = """
import dotenv, json, os
dotenv.load_dotenv(dotenv.find_dotenv(usecwd=True), override=True)
print(json.dumps(dict(os.environ)))
"""


def test_a_command_that_loads_the_file_over_its_environment_still_calls_the_relay(evalq):
    lines = "MODEL_PROXY_URL=http://127.0.0.1:9/kaggle", "MODEL_PROXY_API_KEY=k", "LLM_DEFAULT=a/b"
    evalq.write(".env", "\r\n".join(lines))

    env = json.loads(evalq("exec", "--", sys.executable, "-c", LOADING).stdout)

    assert f"{env['MODEL_PROXY_URL']}/v1" == env["OPENAI_BASE_URL"]
    assert (env["MODEL_PROXY_API_KEY"], env["LLM_DEFAULT"]) == (env["OPENAI_API_KEY"], "a/b")


def test_an_address_in_the_file_of_a_folder_above_is_refused(tmp_path, monkeypatch):
    (inner := tmp_path / "inner").mkdir()
    monkeypatch.chdir(inner)
    monkeypatch.setattr(os, "environ", {"PATH": os.environ["PATH"]})
    (tmp_path / ".env").write_text("OPENAI_API_KEY=k\n")
    check_command(["true"])

    (tmp_path / ".env").write_text("export MODEL_PROXY_URL=http://127.0.0.1:9\n")
    with pytest.raises(InputError, match=r"\.env sets MODEL_PROXY_URL"):
        check_command(["true"])

    os.environ["PYTHON_DOTENV_DISABLED"] = "1"
    check_command(["true"])


def test_a_python_whose_dotenv_cannot_be_switched_off_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text("MODEL_PROXY_URL=http://127.0.0.1:9\n")
    check_command([sys.executable])

    # Before 1.2, python-dotenv loaded a file whatever the environment said.
    (old := tmp_path / "old").mkdir()
    (old / "dotenv.py").write_text("def load_dotenv(**options): return True")
    monkeypatch.setenv("PYTHONPATH", str(old))
    with pytest.raises(InputError, match="Upgrade python-dotenv"):
        check_command([sys.executable])

    (tmp_path / ".env").write_text("LLM_DEFAULT=a/b\n")
    check_command([sys.executable])
