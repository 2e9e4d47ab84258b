"""Installs the real tools, each in an environment of its own, and keeps them on loopback."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from evalq.runner.local.conda import install

PROJECT = Path(__file__).parents[2]
TASKS = Path(__file__).with_name("tasks")
_HOME = PROJECT / ".tools" / "harnesses"
_PYTHON_TOOLS = {
    "inspect": ["inspect-ai==0.3.299", "openai", "anthropic"],
    "lm-eval": ["lm-eval[api]==0.4.13"],
    # The example draws its panels with evalq.
    "kaggle": ["kaggle-benchmarks==0.6.2", "hishel<2", "--editable", PROJECT],
}
_NODE = "nodejs>=22.22"
# promptfoo's optional packages are large, and it needs only its database's build for this system.
_CPU = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
_SYSTEM = f"darwin-{_CPU}" if sys.platform == "darwin" else f"linux-{_CPU}-gnu"
_PROMPTFOO = ["promptfoo@0.126.0", f"@libsql/{_SYSTEM}@0.5.29"]
_SWITCHED_ON = (
    *("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"),
    *(f"PROMPTFOO_DISABLE_{it}" for it in ("TELEMETRY", "UPDATE", "REMOTE_GENERATION", "SHARING")),
)

INSPECT = _HOME / "inspect" / "bin" / "inspect"
LM_EVAL = _HOME / "lm-eval" / "bin" / "lm_eval"
KAGGLE_PYTHON = _HOME / "kaggle" / "bin" / "python"
PROMPTFOO = _HOME / "promptfoo" / "node_modules" / ".bin" / "promptfoo"


def install_all():
    uv = [Path(sys.executable).with_name("uv"), "--quiet"]
    for name, packages in _PYTHON_TOOLS.items():
        folder = _HOME / name
        subprocess.run(
            [*uv, "venv", "--allow-existing", "--python", sys.executable, folder], check=True
        )
        subprocess.run([*uv, "pip", "install", "--python", folder, *packages], check=True)
    if not (_HOME / "node").exists() and (error := install(_NODE, _HOME / "node")):
        sys.exit(f"Node.js could not be installed: {error}")
    if not PROMPTFOO.exists():
        options = ["--omit=optional", "--ignore-scripts", "--no-audit", "--no-fund", "--silent"]
        npm = ["npm", "install", "--prefix", _HOME / "promptfoo", *options, *_PROMPTFOO]
        subprocess.run(npm, check=True, env=os.environ | {"PATH": _with_node(os.environ["PATH"])})


def prepare(at):
    """Gives the command's folder the tasks, and its environment the tools' own settings."""
    folder, env = at.evalq.folder, at.evalq.env
    shutil.copytree(TASKS, folder, dirs_exist_ok=True)
    env |= dict.fromkeys(_SWITCHED_ON, "1") | {
        "PATH": _with_node(env["PATH"]),
        "EVALQ_SIMULATOR_URL": at.simulator.url,
        "HF_HOME": str(folder / ".hub"),
        "XDG_DATA_HOME": str(folder / ".data"),
        "PROMPTFOO_CONFIG_DIR": str(folder / ".promptfoo"),
        "PROMPTFOO_CACHE_ENABLED": "false",
        # promptfoo reports that its telemetry is off. The simulator refuses to pass that on.
        "HTTPS_PROXY": at.simulator.url,
        "NO_PROXY": "127.0.0.1",
    }


def _with_node(path):
    return f"{_HOME / 'node' / 'bin'}:{path}"
