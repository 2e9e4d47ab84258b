"""Each tool's own totals, read from its files with no code of evalq's. The readers ignore most of
these figures, and work from single samples, so the two can be checked against each other.

Each function returns, by task, row of the leaderboard and name of the score, the tool's figure.
"""

import json
import sys

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile


def of_inspect(folder):
    totals = {}
    for path in folder.iterdir():
        if path.suffix == ".eval":
            with zipfile.ZipFile(path) as archive:
                log = json.loads(archive.read("header.json"))
        else:
            log = json.loads(path.read_text())
        for score in log["results"]["scores"]:
            name = ".".join(dict.fromkeys([score["scorer"], score["name"]]))
            value = next(iter(score["metrics"].values()))["value"]
            totals[log["eval"]["task"], log["eval"]["model"], name] = value
    return totals


def of_promptfoo(folder):
    """promptfoo keeps sums. Its errors are left out of the count, as evalq does not score them."""
    output, totals = json.loads((folder / "results.json").read_text()), {}
    task, columns = output["config"]["description"], output["results"]["prompts"]
    prompts = list(dict.fromkeys(column["id"] for column in columns))
    for column in columns:
        row, sums = (
            f"{column['provider']} [prompt-{prompts.index(column['id']) + 1}]",
            column["metrics"],
        )
        count = sums["testPassCount"] + sums["testFailCount"]
        totals[task, row, "assertions"] = sums["score"] / count
        totals[task, row, "pass"] = sums["testPassCount"] / count
        for name, total in sums["namedScores"].items():
            totals[task, row, name] = total / sums["namedScoreWeights"][name]
    return totals


def of_lm_eval(folder):
    totals = {}
    for path in folder.rglob("results_*.json"):
        output = json.loads(path.read_text())
        in_a_group = {task for tasks in output["group_subtasks"].values() for task in tasks}
        for task in output["results"].keys() - in_a_group:
            for name, value in output["results"][task].items():
                if "," in name and "_stderr" not in name:
                    totals[task, output["model_name"], name.removesuffix(",none")] = value
    return totals


def of_kaggle(folder):
    """A task that was run on a table, with no task around it, has no total."""
    totals = {}
    for path in folder.glob("*-run_id_*.run.json"):
        run = json.loads(path.read_text())
        result = run["results"][0]
        value = result.get("booleanResult", result.get("numericResult", {}).get("value", 0))
        totals[run["taskVersion"]["name"], run["modelVersion"]["slug"], None] = float(value)
    return totals


BY_TOOL = {
    "inspect": of_inspect,
    "promptfoo": of_promptfoo,
    "lm-eval": of_lm_eval,
    "kaggle": of_kaggle,
}


def of_evalq(leaderboard, rows):
    """The same figures for one run. A score outside 0 to 1 is only in the rows' `extra`."""
    task, totals = rows[0]["suite"], {}
    for standing in leaderboard:
        model, variant = standing["model"], standing["variant"]
        label = f"{model} [{variant}]" if variant else model
        totals[task, label, None] = standing["score"]
        own = [row["extra"] for row in rows if (row["model"], row["variant"]) == (model, variant)]
        for name in {name for extra in own for name in extra}:
            totals[task, label, name] = sum(extra[name] for extra in own) / len(own)
        totals |= {(task, label, name): value for name, value in standing["fields"].items()}
    return totals
