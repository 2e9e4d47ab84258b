"""Read the Dashboard as a kaggle-benchmarks task, after Yaro Perventsev's benchmark of that name.

    pip install kaggle-benchmarks 'hishel<2'
    LLM_DEFAULT=sim/alder-nano evalq exec -- python dashboard.py --each 1
    evalq import . && evalq report

LLMS_AVAILABLE=a,b runs several models. evalq draws the panels; the rest is the Kaggle SDK.
"""

import argparse
import base64
import re
from typing import Literal

import kaggle_benchmarks as kbench
import pandas as pd
from kaggle_benchmarks.content_types import images
from pydantic import BaseModel

from evalq.panels import SHAPES, in_every_look, make_panel

PROMPT = """You are on call, and this monitoring panel has just been sent to you. Describe its \
primary series: the one named in the title and listed first in the legend.

event_type: step_change if it jumps within 1-2 minutes and holds the new level for 15 minutes or \
more; ramp if it rises for 30 minutes or more and does not come back; spike if it shoots up and is \
back in under 10 minutes; flapping if it keeps switching between two levels; plateau if it climbs \
for 10 minutes or more and then lies flat against a limit; gap if its data are missing for a \
while; none if there is only noise.
start_time: when the event begins, as 24-hour HH:MM, or "none".
implicated_deploy: dashed vertical lines mark deploys. Give the letter of the one within 1-2 \
minutes of the event's start, or "none".
recovering: whether, at the right edge, the series is at the level it had before the event. With \
no event, answer true.
peak_value: the series' highest value, in the units of the y axis.
dashed_marker_count: how many dashed vertical lines the panel has."""

MINUTES_A_DAY = 24 * 60


class Answer(BaseModel):
    event_type: Literal["step_change", "ramp", "spike", "flapping", "plateau", "gap", "none"]
    start_time: str
    implicated_deploy: Literal["A", "B", "C", "none"]
    recovering: bool
    peak_value: float
    dashed_marker_count: int


def minute_of(text: str) -> int | None:
    clock = re.search(r"(\d{1,2}):(\d\d)", text)
    return int(clock[1]) * 60 + int(clock[2]) if clock else None


def starts_on_time(given: str, truth: dict) -> bool:
    said, real = minute_of(given), minute_of(truth["start_hhmm"])
    if said is None or real is None:
        return said == real
    apart = min((said - real) % MINUTES_A_DAY, (real - said) % MINUTES_A_DAY)
    return apart <= (6 if truth["event_type"] == "ramp" else 2)  # A ramp has no sharp start.


@kbench.task(name="read_panel")
def read_panel(llm, png: bytes, truth: dict) -> dict:
    image = images.from_base64(base64.b64encode(png).decode(), format="png")
    answer = llm.prompt(PROMPT, image=image, schema=Answer)
    marks = {
        "event": answer.event_type == truth["event_type"],
        "start": starts_on_time(answer.start_time, truth),
        "deploy": answer.implicated_deploy == truth["implicated_deploy"],
        "recovering": answer.recovering == truth["recovering"],
        "peak": abs(answer.peak_value - truth["peak_value"]) <= 0.1 * truth["peak_value"],
    }
    # Any model that sees the image can count the lines, so that is checked but not scored.
    sees = answer.dashed_marker_count == truth["dashed_marker_count"]
    return {"score": sum(marks.values()) / len(marks), **marks, "canary": sees}


@kbench.task(name="read_the_dashboard")
def read_the_dashboard(llm, panels: pd.DataFrame) -> float:
    runs = read_panel.evaluate(llm=[llm], evaluation_data=panels, n_jobs=8)
    return sum(run.result["score"] for run in runs) / len(runs)


def draw_panels(each: int) -> pd.DataFrame:
    rows = {}
    for number, (shape, look) in enumerate(in_every_look(SHAPES, each)):
        truth = make_panel(f"2026/{number}", shape, look)
        rows[f"panel_{number:04}"] = {"png": truth.pop("file")(), "truth": truth}
    return pd.DataFrame.from_dict(rows, orient="index")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--each", type=int, default=12, help="panels of each of the 28 kinds")
    table = draw_panels(parser.parse_args().each)
    kbench.config.enable_console_mode(quiet=True)
    for model in kbench.llms.values() or [kbench.llm]:
        print(f"{model.name}: {read_the_dashboard.run(model, table).result:.3f}")
