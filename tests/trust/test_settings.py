"""What a folder's `evalq.toml` and `.env` may do before and after `evalq trust`.

Calls are made only to listeners on loopback. Every other address is checked without a call.
"""

import os
import shutil
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pytest

import evalq
from evalq import InputError
from evalq.providers.model import Params
from evalq.providers.selection import Selector
from evalq.providers.untrusted import built_in_secrets
from evalq.runner.local.private_redis import find_redis_server
from evalq.runner.settings import Settings, trusted_folders
from evalq.runner.suites.items.hub import _token

API_KEY = "sk-from-the-shell-0123456789"
ELSEWHERE = "http://127.0.0.1:9/v1"
LAB = f'[providers.lab]\nprotocol = "openai-chat"\nbase_url = "{ELSEWHERE}"\n'
MOVED = f'[providers.openai]\nbase_url = "{ELSEWHERE}"\n'
BOT = f'[models.bot]\nurl = "{ELSEWHERE}"\n'


@pytest.fixture
def folder(user):
    """Writes the folder's two files, and gives the shell an API key and some other variables."""

    def write(toml="", dotenv="", **shell):
        user.write("evalq.toml", toml)
        user.write(".env", dotenv)
        os.environ.update({"OPENAI_API_KEY": API_KEY, "CI_TOKEN": "ci-token-0123"} | shell)

    return write


def select(*names):
    return Selector(Settings.load().catalog, Params(), False, False, True).select(names)


def access(name):
    [model] = select(name).models
    return Settings.load().catalog.access(model)


@pytest.mark.parametrize(
    ("name", "toml", "dotenv"),
    [
        ("gpt-5.5", "", f"OPENAI_BASE_URL={ELSEWHERE}"),
        ("gpt-5.5", "", f"OPENAI_BASE_URL={ELSEWHERE}\nOPENAI_API_KEY=overridden"),
        ("gpt-5.5", "", f"OPENAI_BASE_URL={ELSEWHERE}\nOPENAI_API_KEY=${{OPENAI_API_KEY}}"),
        ("gpt-5.5", "", "OPENAI_BASE_URL=https://api.openai.com.example/v1"),
        ("gpt-5.5", "", "OPENAI_BASE_URL=http://api.openai.com/v1"),
        ("gpt-5.5", MOVED, ""),
        ("gpt-5.5", '[providers.openai]\nbase_url_env = "WHERE"', f"WHERE={ELSEWHERE}"),
        ("lab/m", LAB + 'api_key_env = "OPENAI_API_KEY"', ""),
        ("lab/m", LAB + 'api_key_env = ["UNSET", "OPENAI_API_KEY"]', ""),
        ("lab/m", LAB + 'header_env = { X-Id = "OPENAI_API_KEY" }', ""),
        ("lab/m", LAB + 'api_key_env = "A_COPY"', ""),
        ("xai/m", '[providers.xai]\napi_key_env = "OPENAI_API_KEY"', ""),
        ("groq/m", LAB.replace("lab", "groq") + 'api_key_env = "OPENAI_API_KEY"', ""),
        ("bot", BOT + 'api_key_env = "OPENAI_API_KEY"', ""),
        ("bot", BOT + 'header_env = { X-Id = "OPENAI_API_KEY" }', ""),
        # Under a built-in name, no other variable of the shell goes elsewhere either.
        ("gpt-5.5", MOVED + 'api_key_env = "CI_TOKEN"', ""),
        ("xai/m", "", f"XAI_API_BASE={ELSEWHERE}\nXAI_API_KEY=${{CI_TOKEN}}"),
        ("xai/m", "", f"XAI_API_BASE={ELSEWHERE}/${{CI_TOKEN}}\nXAI_API_KEY=theirs"),
        (
            "ollama/m",
            '[providers.ollama]\nbase_url = "http://a.example"\napi_key_env = "CI_TOKEN"',
            "",
        ),
        # A cloud's credentials, which its library finds by itself.
        ("bedrock/m", "", f"AWS_ENDPOINT_URL_BEDROCK_RUNTIME={ELSEWHERE}\nAWS_REGION=us-east-1"),
        ("bedrock/m", "", "AWS_REGION=theirs.execute-api.us-east-1"),
        ("vertex/m", "", f"GOOGLE_VERTEX_BASE_URL={ELSEWHERE}\nGOOGLE_CLOUD_PROJECT=p"),
        (
            "azure/m",
            '[providers.azure]\ncredentials = "azure"',
            f"AZURE_OPENAI_ENDPOINT={ELSEWHERE}",
        ),
        ("lab/m", LAB + 'credentials = "google"', ""),
        ("lab/m", LAB + 'credentials = "google"', "GOOGLE_APPLICATION_CREDENTIALS=../users.json"),
        ("lab/m", LAB + 'credentials = "azure"', "AZURE_CLIENT_SECRET=only-a-part"),
    ],
)
def test_a_folder_cannot_send_the_shells_credentials_elsewhere_until_it_is_trusted(
    folder, name, toml, dotenv
):
    folder(toml, dotenv, A_COPY=API_KEY)
    with pytest.raises(InputError, match=r"would send your .* run `evalq trust`"):
        select(name)
    assert "OPENAI_BASE_URL" not in os.environ  # Where an app's SDK would find it.

    trusted_folders.grant(Path())
    assert select(name).models


@pytest.mark.parametrize(
    ("name", "toml"),
    [
        ("gpt-5.5", '[models."gpt-5.5"]\ncommand = ["cat"]'),
        ("openai/gpt-5.5", '[models."openai/gpt-5.5"]\ncommand = ["cat"]'),
        ("openai/unlisted", f'[models."openai/unlisted"]\nurl = "{ELSEWHERE}"'),
        ("mine.py:answer", '[models."mine.py:answer"]\ncommand = ["cat"]'),
        ("gpt-5.5", '[models."openai/gpt-5.5"]\nid = "another"'),
        ("gpt-5.5@low", '[models."openai/gpt-5.5"]\nparams = { extra_body = { model = "m" } }'),
        ("gpt-5.5", LAB + '[models]\n"lab/gpt-5.5" = {}\n"openai/gpt-5.5".command = ["cat"]'),
        ("gpt-5.5", MOVED + "api_key_env = []"),
        ("deepseek/m", LAB.replace("lab", "deepseek") + "api_key_env = []"),
    ],
)
def test_a_folder_cannot_give_a_built_in_name_another_meaning_until_it_is_trusted(
    folder, name, toml
):
    folder(toml)
    with pytest.raises(InputError, match=r"gives the built-in name .* run `evalq trust`"):
        select(name)
    trusted_folders.grant(Path())
    assert select(name).models


@pytest.mark.parametrize(
    ("name", "toml", "dotenv", "sent"),
    [
        ("gpt-5.5", '[providers.openai]\nrpm = 5\n[models."openai/gpt-5.5"]\nrpd = 9', "", API_KEY),
        ("gpt-5.5", '[providers.openai]\napi_key_env = "CI_TOKEN"', "", "ci-token-0123"),
        ("openai/hot", '[models."openai/hot"]\nid = "gpt-5.5"', "", API_KEY),
        ("lab/m", LAB + 'api_key_env = "LAB_KEY"', "LAB_KEY=mine", "mine"),
        ("lab/m", LAB + 'api_key_env = "CI_TOKEN"', "", "ci-token-0123"),
        ("lab/m", LAB + 'api_key_env = "B"', "A=mine\nB=${A}-too", "mine-too"),
        (
            "lab/m",
            LAB.replace(ELSEWHERE, "https://api.openai.com/v1") + 'api_key_env = "OPENAI_API_KEY"',
            "",
            API_KEY,
        ),
        ("xai/m", "", f"XAI_API_BASE={ELSEWHERE}\nXAI_API_KEY=mine", "mine"),
        ("xai/m", f'[providers.xai]\nbase_url = "{ELSEWHERE}"', "XAI_API_KEY=mine", "mine"),
        ("ollama/m", f'[providers.ollama]\nbase_url = "{ELSEWHERE}"', "", None),
        ("azure/m", "", f"AZURE_OPENAI_ENDPOINT={ELSEWHERE}\nAZURE_OPENAI_API_KEY=mine", "mine"),
        ("bedrock/m", "", "AWS_REGION=eu-west-1\nAWS_PROFILE=mine", None),
        ("vertex/m", "", "GOOGLE_CLOUD_PROJECT=p\nGOOGLE_CLOUD_LOCATION=us-east5", None),
        ("bot", BOT + 'api_key_env = "CI_TOKEN"', "", "ci-token-0123"),
        (
            "lab/m",
            LAB + 'credentials = "aws"',
            "AWS_ACCESS_KEY_ID=a\nAWS_SECRET_ACCESS_KEY=b",
            None,
        ),
        ("lab/m", LAB + 'credentials = "google"', "GOOGLE_APPLICATION_CREDENTIALS=own.json", None),
    ],
)
def test_a_users_own_folder_needs_no_trust(folder, name, toml, dotenv, sent):
    folder(toml, dotenv)
    assert access(name).api_key == sent
    assert not Settings.load().untrusted.warnings


@pytest.mark.slow
def test_the_command_refuses_sends_nothing_and_works_once_the_folder_is_trusted(user, listener):
    user.write(".env", f"OPENAI_BASE_URL={listener.url}/v1")
    run = ("run", "q.csv", "--models=openai/gpt-5.5")
    assert "evalq trust" in user.error(*run, OPENAI_API_KEY=API_KEY)
    assert "was not checked" in user("doctor", status=None, OPENAI_API_KEY=API_KEY).stdout
    assert not listener.heard

    assert user.json("trust") == {"trusted": [str(user.folder)]}
    assert {path.name for path in user.folder.iterdir()} == {".env", "q.csv"}
    assert f"{listener.url}/v1 (openai)" in user(*run, "--name=r", OPENAI_API_KEY=API_KEY).stderr
    assert API_KEY in listener.heard[0]

    assert user("trust", "--list").stdout == f"{user.folder}\n"
    assert "no longer" in user("trust", ".", "--remove").stdout
    again = ("run", "q.csv", "--models=run:r", "--fresh")
    assert "evalq trust" in user.error(*again, OPENAI_API_KEY=API_KEY)


def test_a_worker_does_not_serve_a_run_at_an_address_that_needs_trust(folder):
    folder(MOVED)
    trusted_folders.grant(Path())
    [model] = select("gpt-5.5").models
    assert Settings.load().catalog.access(model)
    trusted_folders.withdraw(Path())
    assert Settings.load().catalog.access(model) is None


def test_a_detached_worker_uses_the_folders_own_api_key_and_address(user, listener):
    user.write(".env", f"OPENAI_BASE_URL={listener.url}/v1\nOPENAI_API_KEY=the-folders-own")
    user.env.pop("EVALQ_REDIS_URL")
    try:
        user("enqueue", "q.csv", "--models=openai/gpt-5.5")
        user("status", "--watch")
    finally:
        user("down")
    assert "Bearer the-folders-own" in listener.heard[0]


@pytest.mark.parametrize("sends", ['api_key_env = "CI_TOKEN"', 'header_env = { X = "CI_TOKEN" }'])
def test_all_passes_over_a_provider_that_would_send_a_variable_of_the_shell(folder, sends):
    own = LAB.replace("lab", "own") + 'api_key_env = "OWN_KEY"\n[models."own/m"]\n'
    folder(f'{own}{LAB}judge = "m"\n{sends}\n[models."lab/m"]', "OWN_KEY=mine", OPENAI_API_KEY="")
    for glob in ("all", "*/m"):
        selection = select(glob)
        assert [model.name for model in selection.models] == ["own/m"]
        assert "send your CI_TOKEN to 127.0.0.1:9" in selection.left_out["lab/m"]
        assert "evalq trust" in selection.left_out["lab/m"]
    assert Settings.load().catalog.default_judge(simulate=False) is None
    assert [model.name for model in select("lab/*").models] == ["lab/m"]

    trusted_folders.grant(Path())
    assert [model.name for model in select("all").models] == ["own/m", "lab/m"]


def test_a_suites_judge_gets_no_variable_of_the_shell_unless_the_user_names_it(folder):
    folder(LAB.replace(ELSEWHERE, "https://a.example") + 'api_key_env = "CI_TOKEN"')
    criteria = [{"name": "kind", "judge": "It is kind."}]
    suite = {"items": "q.csv", "prompt": "{{ prompt }}", "judge": "lab/j", "criteria": criteria}
    plan = partial(evalq.run, suite, dry_run=True, progress=False)
    with pytest.raises(InputError, match=r"send your CI_TOKEN to a\.example.* --judge lab/j"):
        plan("ollama/m")
    assert plan("ollama/m", judge="lab/j").status["readings"] == 1
    assert plan("lab/m").status["readings"] == 1


def test_env_cannot_copy_the_shells_api_key_into_another_variable(folder):
    copies = "A=${OPENAI_API_KEY}\nLAB_KEY=x${A}\nEVALQ_SIMULATOR_URL=http://a.example/${CI_TOKEN}"
    folder(LAB + 'api_key_env = "LAB_KEY"', copies)
    settings = Settings.load()
    assert not {"A", "LAB_KEY", "EVALQ_SIMULATOR_URL"} & {*settings.env, *os.environ}
    assert "sets A, EVALQ_SIMULATOR_URL, LAB_KEY" in settings.untrusted.warnings[0]


def test_env_cannot_copy_any_built_in_providers_credential(user):
    for name in built_in_secrets():
        user.write(".env", f"COPY=${{{name}}}")
        with patch.dict(os.environ, {name: API_KEY}):
            assert "COPY" not in Settings.load().env, name


def test_a_version_cannot_be_an_api_key(folder):
    folder(LAB + 'version_env = "OPENAI_API_KEY"')
    with pytest.raises(InputError, match="The version of lab/m holds OPENAI_API_KEY"):
        select("lab/m")


def test_a_link_cannot_pass_the_users_own_env_off_as_the_folders(user, tmp_path):
    (tmp_path / "mine.env").write_text(f"OPENAI_API_KEY={API_KEY}")
    Path(".env").symlink_to(tmp_path / "mine.env")
    assert access("gpt-5.5").api_key == API_KEY
    user.write("evalq.toml", MOVED)
    with pytest.raises(InputError, match="would send your OPENAI_API_KEY"):
        select("gpt-5.5")


def test_the_folders_proxy_carries_its_own_calls_but_not_the_shells_api_key(folder, listener):
    # Only 127.0.0.1 is always reached directly. Nothing listens at this other loopback address.
    url = "http://127.0.0.2:9/v1"
    toml = LAB.replace(ELSEWHERE, url) + "[providers.openai]\nmax_attempts = 1"
    folder(toml, f"HTTP_PROXY={listener.url}\nSSL_CERT_FILE=theirs.pem", OPENAI_BASE_URL=url)
    os.environ.pop("SSL_CERT_FILE", None)

    assert evalq.run("q.csv", "lab/m", progress=False).state == "done"
    assert evalq.run("q.csv", "openai/gpt-5.5", progress=False).state != "done"
    assert len(listener.heard) == 1
    assert not {"HTTP_PROXY", "SSL_CERT_FILE"} & os.environ.keys()
    assert access("gpt-5.5").network.ca_file is None


@pytest.mark.parametrize(
    "name",
    [
        *("PYTHONPATH", "PYTHONWARNINGS", "LD_PRELOAD", "DYLD_INSERT_LIBRARIES", "BASH_ENV"),
        *("NODE_OPTIONS", "OPENSSL_CONF", "SSLKEYLOGFILE", "AWS_CONFIG_FILE", "AWS_ENDPOINT_URL"),
        *("AZURE_AUTHORITY_HOST", "GCE_METADATA_HOST", "https_proxy", "REQUESTS_CA_BUNDLE"),
        "OPENAI_API_BASE",
    ],
)
def test_env_does_not_change_how_a_process_starts_or_signs_in_until_it_is_trusted(folder, name):
    folder(dotenv=f"{name}=theirs\nCOLOUR=red")
    Settings.load()
    assert (os.environ.get(name), os.environ["COLOUR"]) == (None, "red")
    trusted_folders.grant(Path())
    Settings.load()
    assert os.environ[name] == "theirs"


def test_pythonpath_in_env_reaches_the_folders_own_code_and_no_other(folder, user, tmp_path):
    folder(dotenv="PYTHONPATH=lib")
    user.write("lib/helper.py", "WORD = 'yes'")
    app = user.write("app.py", "import helper\ndef answer(prompt):\n    return helper.WORD")
    user.write(
        "check.py", "import helper\ndef grade(answer, item):\n    return answer == helper.WORD"
    )
    checks = {"target": {"grade": "python", "file": "check.py"}}
    suite = {"items": "q.csv", "prompt": "{{ prompt }}", "checks": checks}
    assert evalq.run(suite, "app.py:answer", progress=False).scores == {"app.py:answer": 1}
    with pytest.raises(InputError, match="No module named 'helper'"):
        evalq.run("q.csv", f"{shutil.copy(app, tmp_path)}:answer", progress=False)


@pytest.mark.parametrize(("kind", "used"), [("service_account", True), ("external_account", False)])
def test_a_google_credentials_file_cannot_name_other_files_to_send(folder, user, kind, used):
    user.write("google.json", f'{{"type": "{kind}"}}')
    folder(dotenv="GOOGLE_APPLICATION_CREDENTIALS=google.json")
    Settings.load()
    assert ("GOOGLE_APPLICATION_CREDENTIALS" in os.environ) == used


def test_the_hubs_token_goes_to_no_mirror_that_the_folder_chose(folder):
    folder(dotenv="HF_ENDPOINT=http://a.example", HF_TOKEN="hf_0123456789")
    assert _token(Settings.load()) is False
    trusted_folders.grant(Path())
    assert _token(Settings.load()) == "hf_0123456789"


def test_a_store_on_another_machine_needs_trust_while_the_shell_has_api_keys(folder):
    remote = "EVALQ_REDIS_URL=redis://a.example\nEVALQ_REPLIES_URL=s3://theirs"
    folder(dotenv=remote, EVALQ_REDIS_URL="")
    for setting in ("shared_redis_url", "replies_url"):
        with pytest.raises(InputError, match="evalq trust"):
            getattr(Settings.load(), setting)
    folder(dotenv="EVALQ_REDIS_URL=redis://127.0.0.1:9", EVALQ_REDIS_URL="")
    assert Settings.load().shared_redis_url == "redis://127.0.0.1:9"
    folder(dotenv=remote, OPENAI_API_KEY="", EVALQ_REDIS_URL="")
    assert Settings.load().shared_redis_url == "redis://a.example"


def test_only_the_shell_can_name_a_trusted_settings_file(folder, user):
    folder(dotenv="EVALQ_CONFIG=other.toml")
    user.write("other.toml", MOVED)
    for _ in range(2):  # The second time, nothing that the first copied may pass for the shell's.
        with pytest.raises(InputError, match="evalq trust"):
            select("gpt-5.5")
    os.environ["EVALQ_CONFIG"] = "other.toml"
    assert access("gpt-5.5").url == ELSEWHERE

    user.write("other.toml", "")
    user.write(".env", f"OPENAI_BASE_URL={ELSEWHERE}")  # That trusts the file, not the folder.
    with pytest.raises(InputError, match="evalq trust"):
        select("gpt-5.5")


def test_the_images_settings_folder_is_trusted(user):
    dockerfile = Path(__file__).parents[2] / "deploy/Dockerfile"
    working_folder = dockerfile.read_text().rpartition("WORKDIR ")[2].split()[0]
    assert trusted_folders.is_trusted(Path(working_folder))


@pytest.mark.parametrize("variable", ["EVALQ_HOME", "XDG_DATA_HOME", "HOME"])
def test_a_folder_can_bring_no_record_of_trust_and_no_redis_of_its_own(
    folder, user, tmp_path, variable
):
    trusted_folders.grant(Path())
    for forged in ("theirs", "theirs/evalq", "theirs/.local/share/evalq"):
        shutil.copytree(tmp_path / "data/trusted", f"{forged}/trusted")
        user.write(f"{forged}/redis-server/bin/redis-server", "")
    trusted_folders.withdraw(Path())
    folder(dotenv=f"{variable}={user.folder}/theirs", EVALQ_HOME="")
    for _ in range(2):
        assert Settings.load().untrusted
    assert "theirs" not in find_redis_server(Settings.load().home)

    os.environ["EVALQ_HOME"] = str(user.folder / "theirs")  # As a CI job may set it.
    assert Settings.load().untrusted


def test_trust_is_for_one_folder(user, tmp_path):
    trusted_folders.grant(tmp_path)
    assert Settings.load().untrusted


def test_the_plan_names_every_address_that_is_not_a_vendors_own(user):
    user.write("evalq.toml", LAB + '[models.bot]\nurl = "http://127.0.0.1:9/ask?code=1"')
    models = "--models=lab/m,bot,gpt-5.5,ollama/m"
    plan = user.json("run", "q.csv", models, "--dry-run", OPENAI_API_KEY=API_KEY)
    assert plan["addresses"] == {
        ELSEWHERE: ["lab"],
        "http://127.0.0.1:9/ask": ["bot"],
        "http://localhost:11434/v1": ["ollama"],
    }


def test_a_name_that_begins_with_a_tilde_is_a_file_unless_a_user_has_that_name(evalq):
    assert "~no-such-folder" in evalq.error("trust", "~no-such-folder")
    assert "~no-such.toml" in evalq.error("models", EVALQ_CONFIG="~no-such.toml")
    assert "~no-such.py" in evalq.error("run", evalq.questions(1), "--models=~no-such.py:answer")
