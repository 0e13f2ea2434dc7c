import json

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import citc_jax
from citc_jax.analysis.arrows import draw_arrows
from citc_jax.analysis.staircase import draw_staircase
from citc_jax.analysis.summary import phase_table
from tests import oracles

CELLS = np.argwhere(np.ones((3, 3))) + 1
METRICS = pd.DataFrame(
    {
        "step": [0, 10, 20, 30, 40],
        "regret": [0.7, 0.5, 0.5, 0.3, 0.0],
        "phase": ["0", "1", "1", "between", "3"],
        "distance_1": [0.25, 0.1, 0.01, 0.3, 0.4],
        "distance_2b": [0.25, 0.2, 0.17, 0.2, 0.4],
        "distance_3": [0.25, 0.3, 0.3, 0.2, 0.1],
    }
)


def policy_file(phase):
    return {"policy": oracles.written_out_policy(3, phase)[:, :, 4], "cells": CELLS}


def test_arrows_of_the_best_policy_point_at_the_cheese():
    axes = Figure().add_subplot()
    draw_arrows(axes, **policy_file("3"))
    (arrows,) = axes.collections
    assert axes.yaxis_inverted()
    np.testing.assert_array_equal(np.sign([arrows.U, arrows.V]).T, 2 - arrows.XY)


def test_the_staircase_shows_the_data():
    setting = {"protocol": "published", "llc_alpha": 0.5, "llc_gamma": 0.9, "llc_ceiling": 200.0}
    estimates = pd.DataFrame(
        {"step": [20, 40], "llc": [-3.0, 90.0], "llc_stderr": 2.0, "verdict": ["trains", "ok"]}
        | setting
    )
    policies = dict.fromkeys(METRICS["step"], lambda: policy_file("1"))
    regret, llc, *panels = draw_staircase(METRICS, estimates, policies, "title").axes
    np.testing.assert_array_equal(regret.lines[0].get_ydata(), METRICS["regret"])
    assert [(p.get_x(), p.get_width()) for p in regret.patches] == [(10, 20), (40, 0)]
    np.testing.assert_array_equal(llc.lines[0].get_ydata(), [-3, 90])
    assert llc.get_ylim()[0] < -5
    assert "published scale" in llc.get_ylabel()
    assert [panel.get_title() for panel in panels] == ["phase 1, update 20", "phase 3, update 40"]


def test_a_skipped_phase_is_shown_as_not_reached():
    assert phase_table(METRICS)["entered"].tolist() == ["10", "not reached", "40"]


def test_each_setting_gets_a_figure_and_users_text_stays_text(run):
    config = json.loads((run / "config.json").read_text())
    (run / "config.json").write_text(json.dumps(config | {"init_weights": "<b>w</b>.npz"}))
    page = citc_jax.report(run).read_text()
    assert "&lt;b&gt;w" in page
    assert "<b>" not in page
    assert page.count("data:image/png") == 1

    citc_jax.estimate(run, [20], llc_gamma=0.5)
    citc_jax.estimate(run, [10, 20])
    page = citc_jax.report(run).read_text()
    assert page.index("llc_gamma=0.9") < page.index("llc_gamma=0.5")
    assert {f.name for f in (run / "figures").iterdir()} == {"staircase.png", "staircase_2.png"}
