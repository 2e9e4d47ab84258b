"""An `[agent]` table with its files found and read: all that it takes to run its episodes.

Code is never taken from a run. Starting one leaves a note in the data folder that says where the
files are, and episodes run from there only while those files have the same content.
"""

import os
import secrets
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from evalq.providers.config import check_variables, full_url
from evalq.providers.errors import InputError
from evalq.providers.installing import require
from evalq.providers.keys import digest, model_digest
from evalq.providers.model import Agent, Model
from evalq.runner.agents.local_imports import with_local_imports
from evalq.runner.agents.settings import AgentSettings, McpServer
from evalq.runner.sandbox.shell_settings import Recipe
from evalq.runner.settings import Settings
from evalq.runner.user_code import write_whole

# Other arguments of a server's command may name files that it writes, such as a database.
_CODE_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb")


class Setup:
    def __init__(
        self, settings: AgentSettings, folders: Sequence[Path], find: Callable[[str], Path]
    ) -> None:
        """`folders` are the suite's and those of the suites that it extends."""
        self.settings, self._folders = settings, [each.resolve() for each in folders]
        file, _, class_name = (settings.tools or "").rpartition(":")
        self.tool_class = f"{find(file).resolve()}:{class_name}" if file else None
        self.recipe = Recipe.read(settings.shell, find) if settings.shell else None
        scripts = [it for server in settings.mcp for it in server.command if _is_code(it)]
        named = [
            name for name in (file, *scripts) if name and (name == file or find(name).exists())
        ]
        # The working folder of the tools and the servers.
        self.folder = next(
            (it for it in self._folders for name in named if (it / name).exists()), self._folders[0]
        )
        files = with_local_imports(map(find, named), self.folder)
        code = {os.path.relpath(path, self.folder): digest(it) for path, it in files.items()}
        # A server's version says nothing of another project's server with the same command.
        place = str(self.folder) if any(server.command for server in settings.mcp) else None
        covered = replace(settings, concurrency=None), code, place, self.shell_digest
        self._digest = digest(msgspec.json.encode(covered, order="sorted"))

    @property
    def shell_digest(self) -> str | None:
        return self.recipe.digest if self.recipe else None

    @property
    def address(self) -> str:
        """A hash that identifies these files in a run, but cannot be used to run them."""
        return digest(f"{self._digest} {self._folders}".encode())

    @property
    def unversioned(self) -> list[McpServer]:
        """The servers whose behaviour could change unseen, so that no episode is reused."""
        if self.settings.version is not None:
            return []
        return [server for server in self.settings.mcp if server.version is None]

    def as_stored(self, user: Model | None, home: Path) -> Agent:
        """What a run keeps of it. This also leaves the note by which its episodes are run."""
        (notes := home / "agents").mkdir(parents=True, exist_ok=True)
        note = self.settings, list(map(str, self._folders))
        write_whole(notes / self.address, msgspec.json.encode(note))
        users_part = f"{model_digest(user)} {user.salt}" if user else ""
        salt = secrets.token_hex(8) if self.unversioned else ""
        return Agent(self.address, digest(f"{self._digest} {users_part} {salt}".encode()), user)

    def require_tools(self, settings: Settings) -> None:
        """Refuses a run whose episodes could not start, before anything is bought."""
        for server in self.settings.mcp:
            if server.api_key_env and not settings.env.get(server.api_key_env):
                raise InputError(
                    f"The MCP server {server.name} needs {server.api_key_env}. Set it."
                )
        if self.recipe:
            from evalq.runner.sandbox.shell import require_shell

            require_shell(self.recipe, settings.home)

    def check_servers(self, place: str) -> None:
        for server in self.settings.mcp:
            require("mcp", "mcp", "An MCP server")
            _check_server(server, self.folder, f"{place}, mcp")


def noted_setup(agent: Agent, home: Path) -> Setup | None:
    """The setup of a run that this machine started, unless its files have changed since."""
    if not agent.address.isalnum():
        return None
    with suppress(OSError, msgspec.DecodeError, InputError):
        note = (home / "agents" / agent.address).read_bytes()
        settings, names = msgspec.json.decode(note, type=tuple[AgentSettings, list[str]])
        folders = list(map(Path, names))

        def find(name: str) -> Path:
            return next((it / name for it in folders if (it / name).exists()), folders[0] / name)

        if (setup := Setup(settings, folders, find)).address == agent.address:
            return setup
    return None


def _is_code(argument: str) -> bool:
    return argument.endswith(_CODE_SUFFIXES)


def _check_server(server: McpServer, folder: Path, place: str) -> None:
    if bool(server.command) == bool(server.url):
        raise InputError(f"{place}: a server has just one of `command` and `url`.")
    name, kind = ("env", "url") if server.url else ("api_key_env", "command")
    if getattr(server, name):
        raise InputError(f"{place}: `{name}` does nothing beside `{kind}`. Remove it.")
    if server.url:
        if not (parts := full_url(server.url)) or "@" in parts.netloc:
            raise InputError(
                f"{place}: write `url` in full, such as http://127.0.0.1:9000/mcp. For a "
                "password, name its variable in `api_key_env`."
            )
        check_variables(filter(None, [server.api_key_env]), (), place)
    elif not shutil.which(folder / program if "/" in (program := server.command[0]) else program):
        raise InputError(f"{place}: there is no program {program} to run. Correct `command`.")
