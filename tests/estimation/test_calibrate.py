import itertools

import pandas as pd
import pytest

import citc_jax
from citc_jax.analysis.figures.calibration import calibration_plot
from citc_jax.cli.main import execute
from citc_jax.config.estimation import AXES
from citc_jax.estimation.calibrate import recommend


def test_each_setting_of_the_grid_gets_what_it_would_alone(run, capsys):
    grid = "--nbetas=100,1000", "--localizations=200", "--step_sizes=1e-6,1e6"
    grid += ("--protocol=published",)
    assert execute(["calibrate", f"--run_dir={run}", "--checkpoints=10,20", *grid]) == 0
    assert "update 10" in capsys.readouterr().out
    assert (run / "figures/calibration.png").exists()
    table = pd.read_csv(run / "calibration.csv").set_index(["checkpoint", "step_size", "nbeta"])
    assert len(table) == 8
    assert (table.xs(1e6, level="step_size")["verdict"] == "diverged").all()
    for nbeta in (100, 1000):
        alone = citc_jax.estimate(run, [20], protocol="published", nbeta=nbeta)["llc"].item()
        assert table["llc"]["update 20", 1e-6, nbeta] == pytest.approx(alone, rel=1e-3)

    citc_jax.export(run, run / "w.npz")
    flags = f"--weights={run / 'w.npz'}", "--preset=smoke", f"--out={run / 'out'}"
    assert execute(["calibrate", *flags, *grid]) == 0
    from_file = pd.read_csv(run / "out/calibration.csv").set_index(["step_size", "nbeta"])
    pd.testing.assert_series_equal(from_file["llc"], table.loc["update 20"]["llc"])


def grid(verdict, protocol="exact"):
    points = itertools.product("ab", (10, 100), (1, 10), (1e-6, 1e-5))
    table = pd.DataFrame(points, columns=["checkpoint", *AXES])
    table["verdict"] = [verdict(*row) for row in table.itertuples(index=False)]
    table = table.assign(protocol=protocol, sampler="psgld", llc=1.0, llc_stderr=0.1, note="why")
    return table.assign(recommended=recommend(table))


@pytest.mark.parametrize(("protocol", "best"), [("exact", "ok"), ("published", "unchecked")])
def test_the_least_biased_setting_that_is_healthy_everywhere_is_recommended(protocol, best):
    table = grid(
        lambda place, *setting: "trains" if (place, *setting[:2]) == ("b", 100, 1) else best,
        protocol,
    )
    assert table[table["recommended"]][list(AXES)].to_numpy().tolist() == [[100, 10, 1e-6]] * 2
    assert "--nbeta=100 --localization=10 --step_size=1e-06" in calibration_plot(table).caption


def test_with_no_healthy_setting_the_nearest_is_named():
    table = grid(
        lambda place, *setting: "ok" if (place, *setting) == ("a", 100, 1, 1e-5) else "noise"
    )
    assert not table["recommended"].any()
    assert (
        "nbeta=100, localization=1, step_size=1e-05: at b, why" in calibration_plot(table).caption
    )
