"""What a model's commands cannot do.

Every file and port that a command reaches for is one that its test made. Each greedy command is
bounded, so that it would do no harm even with no limit.
"""

import asyncio
import socket
import subprocess
import sys
import uuid

import pytest

from evalq.providers.errors import InputError
from evalq.runner.sandbox import places
from evalq.runner.sandbox.confinement import MOST_TASKS
from evalq.runner.sandbox.shell import require_shell
from tests.support.shells import HOME, is_running, need_shell, recipe, shell_with
from tests.support.waiting import eventually, until

FORKS = """perl -e 'for (1..300) { $p = fork; last unless defined $p; $p or sleep(30), exit; $n++ }
print "$n\\n"'"""
# Each of nine generations doubles, which would make 512 processes with no limit.
BOMB = "perl -e 'for (1..9) { until (defined fork) { exit if time > $^T + 9; sleep 1 } } sleep 9'"
HOLD = """perl -e '$| = 1; vec($held, $_ << 12, 8) = 1 for reverse 0..(%d << 8); sleep 30'"""


@pytest.fixture
async def neighbour():
    """Another episode, which must be unharmed at the end of the test."""
    async with shell_with("echo kept > note; sleep 600 &") as shell:
        yield shell
        asked = "cat note; pgrep -cf 'sleep 600'; head -c 20M /dev/zero > /tmp/more && echo room"
        assert await shell.run(asked) == "kept\n1\nroom\n"


async def test_the_users_files_settings_and_processes_are_out_of_reach(tmp_path, monkeypatch):
    (secret := tmp_path / "secret.txt").write_text("the secret")
    monkeypatch.setenv("EVALQ_TEST_SECRET", "the secret")
    async with shell_with() as shell:
        for path in (secret, f"/proc/1/root{secret}", f"/proc/1/cwd/../..{secret}"):
            assert "No such file" in await shell.run(f"cat {path}")
        await shell.run(f"mkdir -p {tmp_path}; touch {tmp_path}/left")
        assert "the secret" not in await shell.run("env; cat /proc/*/environ")
        assert await shell.run("ps -eo comm=") == "sleep\nbash\nps\n"
        assert await shell.run("grep CapEff /proc/self/status") == f"CapEff:\t{0:016}\n"
    assert list(tmp_path.iterdir()) == [secret]


async def test_a_port_of_this_machine_is_out_of_reach():
    with socket.create_server(("127.0.0.1", 0)) as server:
        async with shell_with() as shell:
            reach = f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
            assert "Connection refused" in await shell.run(reach)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


async def test_only_the_disks_can_be_written_and_each_has_its_size(neighbour):
    sizes = {"/work": 8, "/tmp": 4, "/var/log": 2, "/work/data": 1}
    async with shell_with(disks=sizes) as shell:
        for disk, size in (sizes | {"/dev/shm": 16}).items():
            assert await shell.run(f"df -m --output=size {disk} | tail -1 | xargs") == f"{size}\n"
            assert "No space left" in await shell.run(f"head -c 20M /dev/zero > {disk}/full")
        assert "No space left" in await shell.run("touch /var/log/{1..600}")
        for folder in ("/", "/etc", "/dev", "/var", "/usr/local/bin", "/checks"):
            assert "Read-only" in await shell.run(f"touch {folder}/new")


async def test_memory_that_nothing_would_count_cannot_be_had():
    async with shell_with() as shell:
        assert "not permitted" in await shell.run("unshare --user --map-root-user --mount true")
        assert "not permitted" in await shell.run("unshare --mount true")
        assert "not implemented" in await shell.run("ipcmk --shmem 4096")
        assert "not implemented" in await shell.run("""perl -e 'msgget(0, 512) // die $!'""")


async def test_processes_that_fill_memory_are_killed_and_the_model_is_told(neighbour):
    async with shell_with(memory_mb=200, disks={"/work": 8, "/tmp": 100}) as shell:
        assert await shell.run("ulimit -Hd") == f"{200 << 10}\n"
        assert "Out of memory" in await shell.run(HOLD % 300)
        # Neither process is too large alone, and the files count too.
        both = f"head -c 90M /dev/zero > /tmp/full; {HOLD % 70} & {HOLD % 70} & wait -n"
        assert "Memory ran out at 200 MB" in await shell.run(both)
        assert await shell.run("pgrep -c perl") == "1\n"


async def test_forking_stops_at_a_limit_and_leaves_room_for_the_checks(neighbour):
    async with shell_with(checks={"forks": "seq 3 | sort | wc -l"}) as shell:
        assert await shell.run("ulimit -Hu") == f"{MOST_TASKS}\n"
        assert MOST_TASKS - 10 < int(await shell.run(FORKS)) < MOST_TASKS
        assert await neighbour.run("seq 3 | sort | wc -l") == "3\n"
        assert await shell.check() == {"forks": (True, "3\n")}


async def test_a_fork_bomb_is_cleared_at_its_deadline(neighbour):
    async with shell_with(timeout_s=2) as shell:
        assert await shell.run("ulimit -Hu") == f"{MOST_TASKS}\n"
        assert "timed out after 2 s" in await shell.run(BOMB)

        async def is_clear():
            return (await shell.run("pgrep -c perl")).startswith("0\n")

        await eventually(is_clear, patience_s=5)


async def test_a_crowd_of_busy_processes_gets_the_lowest_priority():
    crowd = "for i in {1..12}; do perl -e '1 while time < $^T + 20' & done"
    calmed = "until [ $(ps -o ni= -C perl | grep -c 19) -gt 8 ]; do sleep 0.05; done; echo calm"
    async with shell_with(crowd) as shell:
        assert await shell.run(calmed) == "calm\n"


@pytest.mark.parametrize(
    "endless",
    [
        "sleep 60",
        "trap '' TERM INT HUP; while ((SECONDS < 60)); do read -t 0.05 <> <(:); done",
        "(setsid sleep 60 &); kill -STOP $$",
    ],
)
async def test_a_command_that_never_returns_is_killed_but_earlier_jobs_are_not(endless):
    async with shell_with(timeout_s=1) as shell:
        await eventually(lambda: _says(shell, "pgrep -f 'sleep 99' || { sleep 99 & }", "\n"))
        said = await shell.run(f"echo begun; {endless}")
        assert said.startswith("begun\n[It timed out after 1 s")
        await eventually(lambda: _says(shell, "pgrep -af ^sleep | cut -d' ' -f3 | xargs", "99\n"))
        assert "60" not in await shell.run("pgrep -af ^sleep | cut -d' ' -f3")


async def _says(shell, command, end):
    return (await shell.run(command)).endswith(end)


def _lingerer():
    word = uuid.uuid4().hex
    return word, f"setsid bash -c 'trap \"\" TERM HUP; sleep 60; : {word}' &"


async def test_nothing_outlives_its_episode_even_if_that_is_cancelled_in_a_command():
    need_shell()  # A skip inside the task below would not reach pytest.
    word, lingers = _lingerer()

    async def episode():
        async with shell_with() as shell:
            await shell.run(f"{lingers} sleep 60")

    running = asyncio.create_task(episode())
    await eventually(lambda: is_running(word))
    running.cancel()
    await asyncio.wait([running])
    assert not is_running(word)


@pytest.mark.parametrize("then", ["asyncio.sleep(60)", "shell.run('sleep 60')"])
def test_nothing_outlives_a_run_that_is_killed(then):
    need_shell()
    word, lingers = _lingerer()
    program = f"""
import asyncio
from tests.support.shells import shell_with
async def episode():
    async with shell_with({lingers!r}) as shell:
        await {then}
asyncio.run(episode())
"""
    with subprocess.Popen([sys.executable], stdin=subprocess.PIPE, text=True) as run:
        run.stdin.write(program)
        run.stdin.close()
        until(lambda: is_running(word))
        run.kill()
    until(lambda: not is_running(word), patience_s=10)


async def test_a_sandbox_waits_until_one_of_the_machines_places_is_free(tmp_path):
    inside = most = 0

    async def episode():
        nonlocal inside, most
        async with places.a_place(tmp_path, 3):
            inside += 1
            await asyncio.sleep(0.01)
            most, inside = max(most, inside), inside - 1

    await asyncio.gather(*(episode() for _ in range(10)))
    assert most == 3


def test_the_places_fit_a_containers_memory(tmp_path, monkeypatch):
    (limit := tmp_path / "memory.max").write_text(f"{1 << 30}\n")
    monkeypatch.setattr(places, "_CONTAINERS_LIMITS", [limit])
    assert [places.count_places.__wrapped__(size) for size in (256, 512, 4096)] == [3, 1, 0]


def test_a_sandbox_that_would_not_fit_the_machine_is_refused():
    need_shell()
    with pytest.raises(InputError, match="Lower `memory_mb`"):
        require_shell(recipe(memory_mb=2**30), HOME)
