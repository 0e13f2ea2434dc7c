"""The files that a report writes, and its page in a browser."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import citc_jax
from citc_jax.analysis import report
from citc_jax.analysis.page import markup, viewer
from citc_jax.analysis.results import load
from citc_jax.cli.main import execute
from citc_jax.store.files import write_arrays
from tests.analysis.synthetic import LLCS, add_estimates, write_run

pytestmark = pytest.mark.slow
HOSTILE = "=<img src=x onerror=alert(1)><!--<script>$a$"


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """An unfinished sweep that has data for every figure, with its report."""
    path = tmp_path_factory.mktemp("sweep")
    for name, gamma, seed in [(HOSTILE, 0.9, 0), ("b", 0.9, 1), ("c", 0.95, 0), ("d", 0.95, 1)]:
        entries = {"1": 10, "2b": int(400 * gamma - 325) + 3 * seed, "3": 80}
        folder = write_run(path / name, entries, policies=[0, 20, 70, 100], gamma=gamma, seed=seed)
        if gamma == 0.9:
            add_estimates(folder, {step: llc * (1 + seed / 9) for step, llc in LLCS.items()})
    hostile = {"verdict": "escapes", "note": "</script><b>note</b>"}
    add_estimates(folder, {20: 40.0, 100: 300.0}, hostile, llc_alpha=0, llc_gamma=0.98)
    (path / "b" / "policies" / "70.npz").write_text("")
    write_run(path / "stopped", last=30, seed=2)
    write_run(path / "waiting", seed=3).metrics_file.unlink()
    write_run(path / "damaged", seed=4).config_file.write_text("{")
    assert execute(["report", f"--run_dir={path}"]) == 0
    return path


def test_a_sweep_gives_every_figure_as_png_pdf_and_csv(sweep):
    names = "staircase staircase_2 policies states transitions llc_by_phase llc_by_phase_2"
    names += " regression llc_curves llc_curves_2 weight_norms nonlinearity sensitivity"
    for name in names.split():
        assert (sweep / f"figures/{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (sweep / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
        assert len(pd.read_csv(sweep / f"figures/{name}.csv"))
    counts = pd.read_csv(sweep / "figures/transitions_statistics.csv")
    assert counts[["entered", "censored"]].to_numpy().tolist()[:3] == [[3, 0], [2, 1], [2, 1]]
    assert f"'{HOSTILE}" in set(pd.read_csv(sweep / "figures/transitions.csv")["run"])


def test_a_runs_own_setting_is_its_first_staircase(run, monkeypatch):
    monkeypatch.setattr(report, "SECTIONS", report.SECTIONS[:1])
    config = json.loads((run / "config.json").read_text())
    (run / "config.json").write_text(
        json.dumps(config | {"init_weights": "<b>w</b>.npz", "chain_steps": 20})
    )
    citc_jax.estimate(run, [20], llc_gamma=0.5)
    citc_jax.estimate(run, [10, 20])
    text = citc_jax.report(run).read_text()
    assert "&lt;b&gt;w" in text
    assert "<b>" not in text
    names = ["staircase.csv", "staircase_2.csv"]
    assert [pd.read_csv(run / "figures" / name)["llc"].count() for name in names] == [2, 1]


def test_another_delta_redraws_and_clears_only_stale_figures(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "SECTIONS", [s for s in report.SECTIONS if "phase" in s.name])
    add_estimates(write_run(tmp_path / "a"))
    citc_jax.report(tmp_path)
    figure = tmp_path / "figures" / "llc_by_phase.png"
    mine = shutil.copy(figure, figure.with_stem("llc_by_phase_2"))
    assert execute(["report", f"--run_dir={tmp_path}", "--delta=0.1"]) == 0
    assert (figure.exists(), mine.exists()) == (False, True)
    assert "lies in a phase at δ=0.1." in (tmp_path / "report.html").read_text()


@given(st.integers(2, 31), st.integers(1, 5000))
def test_the_viewers_data_is_bounded_and_keeps_the_ends(side, checkpoints):
    frames, goals = viewer.plan(side, checkpoints)
    assert len(frames) * len(goals) * side**2 * 4 <= viewer.MAX_BYTES
    assert (frames[0], frames[-1], goals[0], goals[-1]) == (0, checkpoints - 1, 0, side**2 - 1)
    assert np.all(np.diff(frames) > 0)
    assert np.all(np.diff(goals) > 0)


def test_a_run_at_the_papers_size_fits_in_the_viewer_whole():
    assert [len(part) for part in viewer.plan(11, 55)] == [55, 121]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, timeout=180_000)


@pytest.fixture
def visit(browser):
    """Opens a file with no network, and fails on any error, dialog or further request."""
    tab, events = browser.new_context(offline=True).new_page(), []
    tab.set_default_timeout(120_000)
    for name in ("pageerror", "dialog", "console", "request"):
        tab.on(name, events.append)

    def open_file(path):
        tab.goto(path.as_uri())
        tab.wait_for_selector("#cheese")
        return tab

    yield open_file
    assert [e for e in events if not getattr(e, "url", "").startswith("data:")][1:] == []
    tab.context.close()


def click(tab, selector, across, down):
    box = tab.locator(selector).bounding_box()
    tab.locator(selector).click(position={"x": across * box["width"], "y": down * box["height"]})


def directions(tab):
    """For each cell with an arrow, the signs of its direction on the screen: across, then down."""
    script = """arrows => arrows.map(arrow => {
        const {a, b} = arrow.getScreenCTM();
        return [+arrow.dataset.cell, [a, b].map(x => Math.sign(Math.round(x)))];
    })"""
    return dict(tab.eval_on_selector_all(".arrow", script))


def test_the_page_stands_alone_and_users_text_stays_text(sweep, visit, tmp_path):
    tab = visit(shutil.copy(sweep / "report.html", tmp_path / "alone.html"))
    widths = tab.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
    assert widths == [1300] * len(list(sweep.glob("figures/*.png")))
    assert tab.locator("b").count() == 0
    text = tab.locator("body").inner_text()
    for expected in (HOSTILE, "</script><b>note</b>", "damaged/config.json", "70.npz", "censored"):
        assert expected in text
    assert "--llc_alpha=0.5 --llc_gamma=0.98" in tab.locator(".missing").first.inner_text()
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_one_drags_through_training_and_clicks_to_move_the_cheese(sweep, visit):
    tab = visit(sweep / "report.html")
    assert tab.inner_text("#state") == "Update 100: phase 3, regret 0.000"
    click(tab, "#room", 0.85, 0.5)
    assert tab.get_attribute("#cheese", "data-cell") == "5"
    towards = {c: np.sign([2 - c % 3, 1 - c // 3]).tolist() for c in range(9) if c != 5}
    assert directions(tab) == towards

    box = tab.locator("#frame").bounding_box()
    tab.mouse.move(box["x"] + box["width"] - 4, box["y"] + box["height"] / 2)
    tab.mouse.down()
    tab.mouse.move(box["x"] + box["width"] / 3, box["y"] + box["height"] / 2, steps=3)
    tab.mouse.up()
    assert tab.inner_text("#state") == "Update 20: phase 1, regret 0.500"
    assert directions(tab) == {cell: [-1, -1] for cell in towards}
    tab.locator("#room").hover()
    assert tab.inner_text("#chances") == "up 50%, left 50%, down 0%, right 0%"

    tab.locator("#room").press("ArrowUp")
    assert tab.get_attribute("#cheese", "data-cell") == "2"
    click(tab, "#curve", 0.1, 0.5)
    assert tab.inner_text("#state") == "Update 0: in no phase, regret 0.700"
    tab.select_option("#run", index=2)
    tab.wait_for_selector("#frame[max='2']")  # One of this run's four policies is damaged.


def test_in_a_large_room_the_cheese_goes_to_the_nearest_stored_cell(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(viewer, "MAX_BYTES", 9 * 25 * 4)
    write_run(tmp_path, policies=[100], grid_size=7)
    html = markup.page("title", {"viewer": [markup.viewer(viewer.viewer_data(load(tmp_path)))]})
    (tmp_path / "page.html").write_text(html, encoding="utf-8")
    tab = visit(tmp_path / "page.html")
    click(tab, "#room", 0.75, 0.1)
    assert tab.get_attribute("#cheese", "data-cell") == "4"
    assert (directions(tab)[3], directions(tab)[9]) == ([1, 0], [0, -1])
    assert tab.is_visible("#lattice")


def test_the_viewer_draws_walls_and_the_cheese_steps_over_them(visit, tmp_path):
    folder = write_run(tmp_path, layout="#####/#.#.#/#...#/#####")
    write_arrays(folder.policy_file(100), {"policy": np.eye(4)[np.full((5, 5), 3)]})
    html = markup.page("title", {"viewer": [markup.viewer(viewer.viewer_data(load(tmp_path)))]})
    (tmp_path / "page.html").write_text(html, encoding="utf-8")
    tab = visit(tmp_path / "page.html")
    click(tab, "#room", 0.1, 0.1)
    assert tab.locator(".wall").count() == 4
    assert directions(tab) == {cell: [1, 0] for cell in (2, 3, 4, 5)}
    for key, cell in (("ArrowUp", "0"), ("ArrowRight", "2"), ("ArrowDown", "5")):
        tab.locator("#room").press(key)
        assert tab.get_attribute("#cheese", "data-cell") == cell
    assert not tab.is_visible("#lattice")
