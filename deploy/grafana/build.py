"""The Grafana dashboard. `make dashboard` writes it to dashboards/evalq.json."""

from itertools import count
from pathlib import Path

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as models

from deploy.grafana.panels import PROMETHEUS
from deploy.grafana.queries import RUN
from deploy.grafana.rows import rows

JSON_FILE = Path(__file__).with_name("dashboards") / "evalq.json"


def _variable(name: str, query: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .datasource(PROMETHEUS)
        .query(query)
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
    )


def _choice(label: str, title: str, series: str) -> dashboard.QueryVariable:
    return (
        _variable(label, f"label_values({series}, {label})")
        .label(title)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
        .include_all(True)
        .all_value(".+")
        .current(models.VariableOption(selected=True, text="All", value="$__all"))
    )


def build() -> str:
    # Panels show the newest of the chosen runs, so an open dashboard moves on to each new run.
    starts = 'max_over_time(evalq_run_start_timestamp_seconds{run=~"$run"}[${__range_s}s])'
    shown = _variable("shown", f"query_result(topk(1, {starts}))").regex('/run="([^"]+)"/')
    lanes = f'evalq_queued_jobs{{{RUN}, provider=~"$provider"}}'
    board = (
        dashboard.Dashboard("evalq")
        .uid("evalq")
        .tags(["evalq"])
        .refresh("5s")
        .time("now-15m", "now")
        .timezone("browser")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data").type("prometheus"))
        .with_variable(_choice("run", "Run (All: the latest)", "evalq_run_info"))
        .with_variable(shown.hide(models.VariableHide.HIDE_VARIABLE))
        .with_variable(_choice("provider", "Provider", f"evalq_queued_jobs{{{RUN}}}").multi(True))
        .with_variable(_choice("model", "Model", lanes).multi(True))
    )
    ids = count(1)
    for title, panels in rows().items():
        board.with_row(dashboard.Row(title).id(next(ids)))
        for panel in panels:
            board.with_panel(panel.id(next(ids)))
    return JSONEncoder(sort_keys=True, indent=2).encode(board.build()) + "\n"


if __name__ == "__main__":
    JSON_FILE.write_text(build())
