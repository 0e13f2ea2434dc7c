import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]


def test_the_small_tables_give_the_figures_and_the_documented_means(tmp_path):
    command = [sys.executable, ROOT / "experiments" / "reproduction.py", "draw", "--out", tmp_path]
    subprocess.run(command, check=True, capture_output=True)
    assert {file.name for file in tmp_path.iterdir()} == {"figure1.png", "figure5.png"}

    results, page = (
        ROOT / "experiments" / "results",
        (ROOT / "docs" / "reproduction.md").read_text(),
    )
    chains, estimates = (
        pd.read_csv(results / name) for name in ("full_size_chains.csv", "full_size/llc.csv")
    )
    assert chains["llc"].sum() == pytest.approx(estimates["llc"] @ estimates["chains"], rel=1e-4)
    for _, llcs in chains.groupby(["target", "phase"])["llc"]:
        assert f"{llcs.mean():.0f} ± {llcs.sem():.0f}" in page
