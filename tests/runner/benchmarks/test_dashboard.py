"""The dashboard's key, checked against the data that are drawn and against the pixels."""

import pickle
import re
import subprocess
import sys
from collections import Counter
from io import BytesIO

import matplotlib
import numpy as np
import pytest
from PIL import Image

from evalq.runner.benchmarks.panels.chart import LOOKS, Window
from evalq.runner.benchmarks.panels.panel import make_panel
from evalq.runner.benchmarks.panels.series import Unreadable, first_readable
from tests.support.panels import assert_deploy_is_plain, chart_of, minute_of, primary, shipped

TRAPS = ("log_y", "unit_trap", "truncated_y", "decoy", "clutter")


def panels(*shapes):
    return [item for item in shipped("dashboard") if not shapes or item["event_type"] in shapes]


def values_of(item):
    return primary(chart_of(item).plots[0])


def runs_of(flags):
    """The (first, last + 1) of each stretch of true values."""
    return np.flatnonzero(np.diff([0, *flags, 0])).reshape(-1, 2).tolist()


def shape_by_the_prompt(values):
    """Names the shape from the data alone, with none of the generator's code."""
    if np.isnan(values).any():
        return "gap"
    calm, spread = values[:24].mean(), values[:24].std()
    rise = values.max() - calm
    if rise < 7 * spread:
        return "none"
    if np.ptp(values[-10:]) < 0.02 * rise and np.diff(values).max() < 0.5 * rise:
        return "plateau"
    raised = runs_of(values > calm + rise * 0.45)
    edge = raised[0][0]
    if values[edge : edge + 3].mean() - values[edge - 5 : edge].mean() < 0.45 * rise:
        return "ramp"
    if len(raised) > 1:
        return "flapping"
    minutes = raised[0][1] - edge
    return "spike" if minutes < 10 else "step_change" if minutes >= 15 else "unclear"


def test_every_shape_theme_and_dpi_has_twelve_panels():
    kinds = Counter((item["event_type"], item["theme"], item["dpi"]) for item in panels())
    assert (len(kinds), set(kinds.values())) == (28, {12})
    assert len({item["id"] for item in panels()}) == 336


def test_each_panel_has_the_shape_that_its_key_names():
    named = {item["id"]: shape_by_the_prompt(values_of(item)) for item in panels()}
    assert named == {item["id"]: item["event_type"] for item in panels()}


def test_a_sudden_event_starts_on_the_keyed_minute_and_is_never_faint():
    for item in panels("step_change", "spike", "flapping"):
        values, start = values_of(item), minute_of(item, item["start_hhmm"])
        before = values[:start]
        assert values[start : start + 3].min() > before.max() + 2 * before.std(), item["id"]


def test_a_gap_starts_on_the_keyed_minute_and_no_other_line_fills_it():
    for item in panels("gap"):
        values = values_of(item)
        [(first, end)] = runs_of(np.isnan(values))
        assert first == minute_of(item, item["start_hhmm"])
        for line in chart_of(item).plots[0].lines[1:]:
            apart = abs(np.mean(line.values[first:end]) - np.nanmean(values))
            assert apart > 3 * np.nanstd(values), item["id"]


def test_a_climb_is_keyed_where_it_shows_and_keeps_its_bend():
    for item in panels("ramp", "plateau"):
        bend, start = (minute_of(item, item[column]) for column in ("bend_hhmm", "start_hhmm"))
        values = values_of(item)
        assert bend <= start
        assert values[start : start + 5].mean() > values[:bend].mean() + 1.5 * values[:bend].std()
    assert any(item["start_idx"] - item["bend_idx"] > 6 for item in panels("ramp"))


def test_recovering_means_ending_at_the_opening_level_even_with_no_event():
    for item in panels():
        values = values_of(item)
        is_back = values[-3:].mean() < 1.5 * values[:24].mean()
        assert item["recovering"] == is_back, item["id"]
    assert all(item["recovering"] for item in panels("none"))


def test_the_peak_is_the_primary_series_own_in_the_units_of_the_axis():
    for item in panels():
        [plot] = chart_of(item).plots
        assert item["peak_value"] == pytest.approx(np.nanmax(primary(plot)), abs=1e-4)
        assert plot.limits[0] < item["peak_value"] < plot.limits[1]
        assert item["y_axis_label"] == plot.unit
        assert (plot.unit == "s") == item["unit_trap"]
        assert plot.unit != "s" or item["peak_value"] < 1.5
        assert plot.title.endswith(plot.lines[0].name)


def test_a_deploy_is_either_at_the_start_or_well_away_from_it():
    for item in panels():
        if item["event_type"] == "none":
            assert (item["start_hhmm"], item["implicated_deploy"]) == ("none", "none")
        else:
            assert_deploy_is_plain(item, minute_of(item, item["start_hhmm"]), clearance=8)


def test_each_trap_is_common_enough_to_be_a_slice():
    assert min(sum(item[trap] for item in panels()) for trap in TRAPS) >= 20


def test_clutter_prints_no_value_of_the_series():
    for item in panels():
        [plot] = chart_of(item).plots
        assert bool(plot.note) == (plot.threshold is not None) == item["clutter"]
        assert re.fullmatch(r"(\d+ points · refresh 1m · alert rule \d+)?", plot.note)


@pytest.mark.parametrize(("samples", "first"), [(120, 13), (180, 4), (240, 25)])
def test_ticks_fall_off_the_round_times_as_in_the_original(samples, first):
    assert list(Window(0, samples).ticks) == list(range(first, samples, 30))


def pixels_near(image, colour):
    return np.abs(np.asarray(image.convert("RGB"), dtype=int) - colour).max(axis=2) < 40


@pytest.mark.parametrize("trap", ["log_y", "truncated_y", "unit_trap"])
def test_the_peak_and_the_deploys_can_be_measured_off_the_picture(trap):
    item = next(
        item
        for item in panels()
        if item[trap] and item["markers"] and (item["theme"], item["dpi"]) == ("dark", 200)
    )
    image, chart = Image.open(BytesIO(item["file"]())), chart_of(item)
    left, right, top, bottom = np.array([52, 562, 25, 192.4]) * 200 / 72

    highest = np.flatnonzero(pixels_near(image, (0x73, 0xBF, 0x69)).any(axis=1))[0]
    share, (low, high) = (bottom - highest) / (bottom - top), chart.plots[0].limits
    peak = low * (high / low) ** share if item["log_y"] else low + share * (high - low)
    assert peak == pytest.approx(item["peak_value"], rel=0.02)

    columns = runs_of(pixels_near(image, (0xCA, 0x95, 0xE5)).sum(axis=0) > 100)
    minutes = [(np.mean(run) - left) / (right - left) * (item["n_samples"] - 1) for run in columns]
    assert minutes == pytest.approx(list(item["markers"].values()), abs=0.5)


@pytest.mark.parametrize("look", LOOKS, ids=str)
def test_a_seed_gives_one_picture_whatever_the_matplotlib_settings(look):
    png = make_panel("1/0", "spike", look)["file"]()
    settings = {"font.size": 30, "path.simplify_threshold": 1, "path.snap": False}
    with matplotlib.rc_context(settings | {"lines.linewidth": 9, "lines.antialiased": False}):
        assert make_panel("1/0", "spike", look)["file"]() == png
    assert make_panel("2/0", "spike", look)["file"]() != png
    assert Image.open(BytesIO(png)).size == {75: (600, 240), 200: (1600, 640)}[look.dpi]


def test_a_picture_that_is_not_drawn_yet_loads_no_drawing_library():
    script = (
        "import pickle, sys; pickle.load(sys.stdin.buffer); "
        "print(*{'matplotlib', 'PIL'} & set(sys.modules))"
    )
    pickled = pickle.dumps(panels()[0]["file"])
    loaded = subprocess.check_output([sys.executable, "-c", script], input=pickled)
    assert loaded.split() == []


def test_an_item_that_never_passes_its_self_check_says_why():
    def hopeless(rng):
        raise Unreadable("the event is lost in the noise")

    with pytest.raises(Unreadable, match=r"Item 5/3 failed .* lost in the noise"):
        first_readable(hopeless, "5/3")
