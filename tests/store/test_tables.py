"""Tables that were saved again give the same result, or one line with the cause and a way out."""

import pandas as pd
import pytest

import citc_jax
from citc_jax.cli.main import execute
from tests.helpers import contents


def resave(file, change=lambda table: table, **options):
    table = pd.read_csv(file, dtype={"phase": str})
    change(table).to_csv(file, **{"index": False} | options)


HARMLESS = {
    "sorted": {"change": lambda t: t.iloc[::-1, ::-1]},
    "with an index": {"index": True},
    "from Excel": {"encoding": "utf-8-sig", "lineterminator": "\r\n", "float_format": "%.15G"},
    "all quoted": {"quoting": 1},
    "with empty rows": {"change": lambda t: t.reindex([-1, *t.index, 99])},
}


@pytest.mark.parametrize("way", HARMLESS)
def test_the_same_result(way, small_run, finished_small_run, capsys):
    for name in ("metrics.csv", "llc.csv"):
        resave(small_run / name, **HARMLESS[way])
    before = contents(small_run)
    assert execute(["train", f"--run_dir={small_run}"]) == 0
    assert "after 2 updates" in capsys.readouterr().out
    citc_jax.estimate(small_run, [2])
    assert contents(small_run) == before
    found, clean = citc_jax.load(small_run), citc_jax.load(finished_small_run)
    for frame in ("metrics", "estimates"):
        left, right = (getattr(x, frame).drop(columns="run") for x in (found, clean))
        pd.testing.assert_frame_equal(left, right, check_like=True, check_dtype=False)
    assert citc_jax.status(small_run)["estimates_left"].item() == 1


def test_a_users_own_columns_are_kept(small_run):
    for name in ("metrics.csv", "llc.csv"):
        resave(small_run / name, lambda t: t.assign(remark="mine"))
    assert citc_jax.train(small_run, steps=3)["remark"].count() == 3
    citc_jax.estimate(small_run, [3])
    assert pd.read_csv(small_run / "llc.csv")["remark"].count() == 1


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("metrics", {"change": lambda t: t.assign(regret="55%")}, "regret is '55%' in line 2"),
        ("metrics", {"change": lambda t: t.drop(columns="distance_2a")}, "column 'distance_2a'"),
        ("metrics", {"change": lambda t: pd.concat([t, t])}, "repeated"),
        ("metrics", {"sep": ";", "decimal": ","}, "comma-separated"),
        ("llc", {"change": lambda t: t.round(3)}, "rounded or edited"),
        ("llc", {"change": lambda t: t.assign(ceiling_share="5%")}, "ceiling_share cannot be '5%'"),
        ("llc", {"change": lambda t: t.drop(columns="ess")}, "column 'ess'"),
        ("llc", {"change": lambda t: t.drop(columns="chain_length")}, "column 'chain_length'"),
        ("llc", {"encoding": "utf-16"}, "UTF-8"),
    ],
)
def test_one_line_with_the_cause(name, options, cause, small_run, refusal):
    resave(small_run / f"{name}.csv", **options)
    before = contents(small_run)
    for command in ("estimate", "report", *["train"] * (name == "metrics")):
        line = refusal(command, f"--run_dir={small_run}")
        assert f"{name}.csv is damaged" in line
        assert cause in line
        assert "restore it" in line
    assert contents(small_run) == before


@pytest.mark.parametrize("loss", ["deleted", "cut short"])
def test_lost_metrics_are_rebuilt_on_request(loss, small_run, refusal):
    file = small_run / "metrics.csv"
    whole = file.read_text()
    file.unlink() if loss == "deleted" else resave(file, lambda t: t[:2])
    assert "--rebuild_metrics" in refusal("train", f"--run_dir={small_run}")
    assert execute(["train", f"--run_dir={small_run}", "--rebuild_metrics"]) == 0
    assert file.read_text() == whole  # Every update of this run has a checkpoint.
    assert (small_run / "metrics.csv.damaged").exists() == (loss != "deleted")


def test_estimates_are_remade_from_their_chains(small_run, monkeypatch):
    whole = (small_run / "llc.csv").read_text()
    (small_run / "llc.csv").unlink()
    monkeypatch.setattr("citc_jax.slt.driver._block", lambda *_: pytest.fail("sampled"))
    citc_jax.estimate(small_run, [2])
    assert (small_run / "llc.csv").read_text() == whole
