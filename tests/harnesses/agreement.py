"""Each tool runs unchanged through `evalq exec`, and its imported scores are set beside its own."""

import json
import re
import shutil
import subprocess
from math import isclose
from pathlib import Path

from tests.harnesses import totals
from tests.harnesses.tools import INSPECT, KAGGLE_PYTHON, LM_EVAL, PROJECT, PROMPTFOO, prepare
from tests.support.harness import Figure, harness

RESULTS = Path(__file__).with_name("results")
YES, NO = "sim/alder-nano", "sim/birch-nano"  # They speak OpenAI's protocols and Anthropic's.

_INSPECT = [INSPECT, "eval", "--model", f"openai/{YES},anthropic/{NO}", "--display=none"]
_LM_EVAL = f"{LM_EVAL} --include_path . --log_samples --output_path lm-eval"
_IN_ITS_OWN_FOLDER = "mkdir kaggle && cp facts.jsonl kaggle && cd kaggle"
_COMMANDS = {
    "inspect": [
        [*_INSPECT, "--log-dir=inspect", "inspect_tasks.py@facts"],
        [*_INSPECT, "--log-dir=inspect", "--log-format=json", "inspect_tasks.py@talk"],
    ],
    "promptfoo": [
        [PROMPTFOO, "eval", "--repeat=2", "--no-table", "--output=promptfoo/results.json"]
    ],
    "lm-eval": [
        # lm-eval takes its base URL as an argument, so a shell fills it in.
        [
            *("sh", "-c"),
            f"{_LM_EVAL} --tasks facts --model local-chat-completions --apply_chat_template "
            f"--model_args model={model},base_url=$OPENAI_BASE_URL/chat/completions",
        ]
        for model in (YES, NO)
    ],
    "kaggle": [["sh", "-c", f"{_IN_ITS_OWN_FOLDER} && {KAGGLE_PYTHON} ../kaggle_task.py"]],
}
# No chat API gives log-likelihoods, so lm-eval's own stand-in model makes some up.
_LIKELIHOODS = f"{_LM_EVAL} --tasks facts_group --model dummy --model_args model=dummy"
_PROMPTFOO_HAS_FAILURES = 100


def figures(keep=False):
    for tool, commands in _COMMANDS.items():
        with harness() as at:
            _set_up(at)
            status = _PROMPTFOO_HAS_FAILURES if tool == "promptfoo" else 0
            for command in commands:
                at.evalq("exec", "--simulate", "--", *command, status=status)
            if tool == "lm-eval":
                options = {"cwd": at.evalq.folder, "env": at.evalq.env, "capture_output": True}
                subprocess.run(_LIKELIHOODS.split(), check=True, **options)
            folder = at.evalq.folder / tool
            yield _agreement(at, tool, folder, totals.BY_TOOL[tool](folder))
            if keep:
                _keep(folder, RESULTS / tool)
    with harness() as at:
        prepare(at)
        example = [KAGGLE_PYTHON, PROJECT / "examples/kaggle/dashboard.py", "--each=1"]
        models = {"LLM_DEFAULT": YES, "LLMS_AVAILABLE": f"{YES},{NO}"}
        at.evalq("exec", "--simulate", "--", *example, **models)
        folder = at.evalq.folder
        yield _agreement(at, "examples/kaggle", folder, totals.of_kaggle(folder))


def _set_up(at):
    prepare(at)
    at.evalq.env |= {"LLM_DEFAULT": YES, "LLMS_AVAILABLE": f"{YES},{NO}"}
    for model, reply in ((YES, "I say yes"), (NO, "no")):
        at.simulator.put(model[4:], replies=[reply], poison={"BROKEN": "bad_request"})


def _agreement(at, title, folder, theirs):
    ours = {}
    for run in (each["run"] for each in at.evalq.json("import", folder)["runs"]):
        leaderboard = at.evalq.json("report", run, status=None)["leaderboard"]
        ours |= totals.of_evalq(leaderboard, at.evalq.rows(run))
    equal = sum(key in ours and isclose(ours[key], value) for key, value in theirs.items())
    calls = at.simulator.total("billed_calls")
    found = f"{equal} of {len(theirs)}, from {calls} calls"
    return Figure(
        f"{title}: scores equal to its own", found, "all", equal == len(theirs) and calls > 0
    )


def _keep(folder, target):
    """Copies the results for the tests, without this machine's paths or the tools' tracebacks."""
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(folder, target)
    for path in target.rglob("*.json"):
        text = path.read_text().replace(f"{folder.parent}/", "").replace(str(folder.parent), ".")
        path.write_text(json.dumps(json.loads(text, object_hook=_without_tracebacks)))


def _without_tracebacks(fields):
    for name in {"traceback", "traceback_ansi", "errorMessage"} & fields.keys():
        fields[name] = re.sub(r"^[ \x1b].*\n?", "", fields[name], flags=re.MULTILINE)
    return fields
