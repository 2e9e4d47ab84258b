"""Runs the real `evalq` command in a folder and a data folder of its own."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.support.redis_server import redis_program

# No key, proxy or setting of the machine reaches a test.
_INHERITED = ("PATH", "HOME", "LANG", "TMPDIR", "MPLCONFIGDIR", "SSL_CERT_FILE")


class Evalq:
    def __init__(self, folder, **settings):
        self.folder, self.home = Path(folder), Path(folder) / "home"
        self.env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        self.env["PATH"] = f"{Path(redis_program()).parent}:{self.env['PATH']}"
        self.env |= {"EVALQ_HOME": str(self.home), **settings}
        self._started = []

    def __call__(self, *arguments, status=0, **env):
        """Checks the exit status, unless `status` is None."""
        return self.finish(self.start(*arguments, **env), status)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def rows(self, *arguments):
        return [json.loads(line) for line in self("export", *arguments).stdout.split("\n") if line]

    def error(self, *arguments, **env):
        """What it says when it refuses bad input."""
        return self(*arguments, status=2, **env).stderr

    def start(self, *arguments, output=subprocess.PIPE, **env):
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "evalq", *map(str, arguments)],
            cwd=self.folder,
            env=self.env | env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            text=True,
        )
        self._started.append(process)
        return process

    def finish(self, process, status=0):
        stdout, stderr = process.communicate(timeout=220)
        assert "Traceback" not in stderr, stderr
        assert status in (None, process.returncode), f"exit {process.returncode}\n{stderr}{stdout}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def hear(self, process, words):
        """Waits until a started command has said this on stderr."""
        assert any(words in line for line in iter(process.stderr.readline, "")), words

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def questions(self, count, name="questions.csv"):
        """A bare suite in which every target is `yes`."""
        lines = [f"q{number},Question {number}?,yes\n" for number in range(count)]
        self.write(name, "id,prompt,target\n" + "".join(lines))
        return name

    def configure(self, simulator, provider="", protocol="openai-chat", more=""):
        """Makes `lab/ID` the simulator's model ID, reached as any real provider is."""
        self.write(
            "evalq.toml",
            f'[providers.lab]\nprotocol = "{protocol}"\nbase_url = "{simulator.url}/v1"\n'
            f"price = {{ input = 1, output = 4 }}\n{provider}\n{more}",
        )

    def close(self):
        for process in self._started:
            if process.poll() is None:
                process.kill()
            with suppress(ValueError):
                process.communicate()
        if (self.home / "redis").exists() or (self.home / "processes").exists():
            self("down")
