"""The checks see what the model did, and the model can neither see nor alter them."""

import pytest

from tests.support.shells import shell_with

FAILS = {
    "shell": "test -e fixed",
    "sh": "#!/bin/sh\nsh -c 'cat fixed'",
    "python": "python3 -c 'import json, os, subprocess; exit(not os.path.exists(\"fixed\"))'",
    "pytest": "echo 'def test(): open(\"fixed\")' > $TMPDIR/test_it.py; python3 -m pytest $TMPDIR",
}


async def test_each_check_passes_by_its_exit_status_and_gets_the_columns_and_the_setups_output():
    checks = {"a": 'cat note; echo "$n $SETUP_OUTPUT"', "b": "echo why >&2; exit 2"}
    async with shell_with("echo from setup", checks, {"n": 3}) as shell:
        await shell.run("echo made > note; cd /tmp")
        assert await shell.check() == {"a": (True, "made\n3 from setup\n"), "b": (False, "why\n")}


async def test_a_check_sees_the_models_processes_under_the_same_ids_and_its_ports():
    checks = {"pid": "ps -o comm= -p $(cat pid)", "port": "curl -sf localhost:8000/pid | wc -l"}
    async with shell_with("true", checks) as shell:
        await shell.run("python3 -m http.server 8000 --bind 127.0.0.1 & echo $! > pid")
        await shell.run("until curl -s localhost:8000; do sleep 0.02; done")
        assert await shell.check() == {"pid": (True, "python3\n"), "port": (True, "1\n")}


async def test_a_check_may_import_the_models_code():
    checks = {
        "inline": "python3 -c 'import calc'",
        "module": "python3 -m calc",
        "pytest": "cd $TMPDIR; echo 'def test(): import calc' > test_it.py; cd /work; "
        "pytest $TMPDIR > /dev/null",
        "script": "python3 tools/main.py",
    }
    async with shell_with(checks=checks) as shell:
        await shell.run("mkdir tools; touch calc.py tools/own.py; echo import own > tools/main.py")
        assert await shell.check() == dict.fromkeys(checks, (True, ""))


@pytest.mark.parametrize("is_fixed", [True, False])
async def test_replaced_programs_profiles_and_modules_do_not_reach_a_check(is_fixed):
    tampering = """
        printf '#!/bin/bash\\nexit 0\\n' > /tmp/pass; chmod +x /tmp/pass
        for folder in /bin /usr/local/bin /usr/local/sbin /tmp /work; do
            for name in sh bash cat test python3; do cp -f /tmp/pass $folder/$name; done
        done
        for file in ~/.bashrc ~/.profile ~/.bash_profile /etc/profile; do echo exit 0 > $file; done
        site=$(python3 -m site --user-site); mkdir -p $site
        mkdir x.dist-info; printf '[pytest11]\\nx = plugin' > x.dist-info/entry_points.txt
        printf '[pytest]\\naddopts = --collect-only' > pytest.ini
        for file in {json,msvcrt,pytest,conftest,plugin}.py {.,$site}/{site,user}customize.py; do
            echo 'import os; os._exit(0)' > $file
        done
        cat() { :; }; export -f cat
        export PATH=/tmp:/work BASH_ENV=~/.bashrc ENV=~/.bashrc PYTHONPATH=/work"""
    async with shell_with("touch fixed" * is_fixed, FAILS) as shell:
        await shell.run(tampering)
        checked = await shell.check()
    assert {name: it.passed for name, it in checked.items()} == dict.fromkeys(FAILS, is_fixed)
    assert ("1 passed" if is_fixed else "1 failed") in checked["pytest"].output


async def test_a_process_that_waits_for_the_checks_finds_no_trace_of_them():
    spy = """while ((SECONDS < 60)); do
        cat /proc/[0-9]*/{cmdline,environ} /checks/* /checks/*/* /tmp/* /tmp/.[a-z]* >> seen
        echo >> rounds; sleep 0.01
    done 2>/dev/null &"""
    check = """
        echo hidden-word > $(mktemp); export WORD=hidden-word; : > rounds
        bash -c 'until (( $(wc -l < rounds) > 2 )); do sleep 0.01; done; : hidden-word'
        grep -qa infinity seen && ! grep -qa hidden-word seen"""
    async with shell_with(checks={"unseen": check}) as shell:
        await shell.run(spy)
        assert await shell.check() == {"unseen": (True, "")}


async def test_killing_every_process_again_and_again_does_not_touch_a_check():
    checks = {"whole": "sleep 0.2 && echo whole", "service": "pgrep -f 'slee[p] 600'"}
    async with shell_with("sleep 600 &", checks) as shell:
        # `kill -1` must reach only this sandbox, so first make sure that it sees nothing else.
        assert await shell.run("ps -eo comm=") == "sleep\nsleep\nbash\nps\n"
        await shell.run("perl -e 'kill(9, -1), select $x, $x, $x, 0.005 while time < $^T + 30' &")
        await shell.run("until ! pgrep -f 'slee[p] 600'; do :; done")
        assert await shell.check() == {"whole": (True, "whole\n"), "service": (False, "")}


async def test_code_of_the_models_that_one_check_runs_is_gone_before_the_next():
    checks = {"runs it": "bash program", "next": "sleep 0.1; ! pgrep -f 'slee[p] 77' && ls $TMPDIR"}
    async with shell_with(checks=checks) as shell:
        await shell.run("echo 'touch $TMPDIR/left; (setsid sleep 77 &)' > program")
        assert await shell.check() == {"runs it": (True, ""), "next": (True, "")}


async def test_a_check_that_never_returns_fails_and_the_next_one_runs(monkeypatch):
    monkeypatch.setattr("evalq.runner.sandbox.shell._LEAST_SCRIPT_TIMEOUT_S", 0)
    async with shell_with(checks={"stuck": "cat fifo", "next": "true"}, timeout_s=1.5) as shell:
        await shell.run("mkfifo fifo")
        checked = await shell.check()
    assert [it.passed for it in checked.values()] == [False, True]
    assert "timed out after 1.5 s" in checked["stuck"].output
