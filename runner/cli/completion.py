"""`completion`."""

from typing import Annotated, Literal

from cyclopts import Parameter

from evalq.runner.cli.main import build_app
from evalq.runner.cli.options import Json
from evalq.runner.cli.output import print_json


def completion(
    shell: Annotated[Literal["bash", "zsh", "fish"], Parameter(help="Your shell.")],
    /,
    *,
    json: Json = False,
) -> None:
    script = build_app().generate_completion(shell=shell)
    if json:
        print_json({"shell": shell, "script": script})
    else:
        print(script)
