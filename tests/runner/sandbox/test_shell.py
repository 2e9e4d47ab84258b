"""What a model's commands do in a shell."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalq.runner.sandbox.bubblewrap import SandboxError
from tests.support.shells import shell_with

SERVER = "python3 -m http.server 8000 --bind 127.0.0.1 &"
FETCH = "until curl -sf localhost:8000/note; do sleep 0.02; done"


async def test_the_folder_variables_functions_and_jobs_last_between_commands():
    async with shell_with() as shell:
        assert await shell.run("cd /tmp; a=1; f() { echo $a; }; sleep 60 &") == "[No output.]"
        assert await shell.run("pwd; f; jobs -p | wc -l; kill %1") == "/tmp\n1\n1\n"


async def test_the_model_sees_errors_and_the_exit_status_and_the_shell_goes_on():
    async with shell_with() as shell:
        assert await shell.run("echo a; echo b >&2; (exit 7)") == "a\nb\n[Exit status 7.]"
        for broken in ("echo 'a", "echo $(", "if", "}", "cat <<END\n'"):
            assert "timed out" not in await shell.run(broken)
        assert await shell.run("cat; read -r line || echo no input") == "no input\n"
        await shell.run("set -eux; exec >/dev/null 2>&1")
        assert await shell.run("false; echo $unset here") == "here\n"
        assert await shell.run("printf '\\xff\\0'") == "\ufffd\ufffd"


@pytest.mark.parametrize("end", ["exit 3", "kill -9 $$", "exec true", "set -e; false"])
async def test_a_shell_that_ends_is_replaced_in_the_same_folder_with_its_exports(end):
    async with shell_with() as shell:
        await shell.run("cd /tmp; export A='x y'")
        assert (await shell.run(end)).endswith("The next command starts a new shell.]")
        assert await shell.run("echo $PWD $A") == "/tmp x y\n"


@settings(max_examples=5)
@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), min_size=20))
async def test_any_text_reaches_the_shell_as_it_was_written(texts):
    async with shell_with() as shell:
        for text in texts:
            assert await shell.run(f"cat <<'THE END'\n<{text}>\nTHE END") == f"<{text}>\n"


async def test_a_command_that_is_longer_than_a_pipe_holds_is_run():
    async with shell_with() as shell:
        assert await shell.run(f"wc -c <<< {'x' * 200_000}") == "200001\n"


async def test_long_output_keeps_its_start_and_end_and_says_what_was_cut():
    whole = "".join(f"{number}\n" for number in range(1, 500_001))
    notice = f"\n[{len(whole) - 16_000:,} bytes of output were cut here.]\n"
    async with shell_with() as shell:
        assert await shell.run("seq 500000") == whole[:8000] + notice + whole[-8000:]


async def test_the_setup_gets_the_columns_and_what_it_starts_stays_running():
    columns = {"text": "it's $HOME", "n": 3, "list": ["a"], "none": None, "PATH": "/none"}
    setup = f'echo "$text|$n|$list|$none" > note; {SERVER}'
    async with shell_with(setup, columns=columns) as shell:
        assert await shell.run(FETCH) == 'it\'s $HOME|3|["a"]|\n'
        assert await shell.run("echo $text$n; ls -A /tmp; pgrep -fc http.server") == "\n1\n"


async def test_a_script_may_be_in_another_language():
    setup = "#!/usr/bin/env python3\nopen('note', 'w').write('made')"
    async with shell_with(setup) as shell:
        assert await shell.run("cat note") == "made"


async def test_a_setup_that_fails_is_a_fault_of_the_harness():
    with pytest.raises(SandboxError, match="the setup failed with exit status 4: no database"):
        async with shell_with("echo no database >&2; exit 4"):
            pass


async def test_a_column_that_cannot_be_a_variable_is_named():
    with pytest.raises(SandboxError, match="the column 'book'"):
        async with shell_with("true", columns={"book": "x" * 200_000}):
            pass


async def test_two_sandboxes_have_their_own_files_processes_and_ports():
    setup = f"echo $name > note; {SERVER}"
    async with (
        shell_with(setup, columns={"name": "one"}) as one,
        shell_with(setup, columns={"name": "two"}) as two,
    ):
        assert [await one.run(FETCH), await two.run(FETCH)] == ["one\n", "two\n"]
        assert await one.run("pgrep -fc http.server") == "1\n"
