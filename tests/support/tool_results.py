"""The result files that the real tools wrote, for tests to import or to change and import.

`make harnesses ONLY=keep` writes them again.
"""

import json
import shutil
from pathlib import Path

RESULTS = Path(__file__).parents[1] / "harnesses" / "results"


def copy_of(tool):
    """Copies a tool's results into the working folder."""
    return Path(shutil.copytree(RESULTS / tool, tool))


def inspect_log(model="alder"):
    """The JSON log of the task `talk`: sample 1 is a conversation, and sample 2 has an error."""
    logs = (json.loads(path.read_text()) for path in (RESULTS / "inspect").glob("*.json"))
    return next(log for log in logs if model in log["eval"]["model"])


def scored_log(values, model="openai/m", created="2027-01-01T08:00:00+00:00", **config):
    """That log, with a sample for each of these values of its scorer, and no totals."""
    log = inspect_log()
    sample = next(each for each in log["samples"] if each["id"] == 1) | {"events": []}
    ids = list(range(1, len(values) + 1))
    log["samples"] = [
        sample | {"id": number, "scores": {"mark": {"value": value}}}
        for number, value in zip(ids, values, strict=True)
    ]
    log["eval"] |= {"model": model, "created": created, "model_generate_config": config}
    log["eval"]["dataset"]["sample_ids"] = ids
    return log | {"results": None}


def write(name, document):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
    return path
