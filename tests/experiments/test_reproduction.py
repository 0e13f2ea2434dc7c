import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

pytestmark = pytest.mark.heavy
ROOT = Path(__file__).parents[2]


def test_the_small_tables_give_the_figures(tmp_path):
    command = [
        sys.executable,
        ROOT / "experiments/studies/reproduction.py",
        "draw",
        "--out",
        tmp_path,
    ]
    subprocess.run(command, check=True, capture_output=True)
    assert {file.name for file in tmp_path.iterdir()} == {"figure1.png", "figure5.png"}

    results = ROOT / "experiments" / "results"
    chains, estimates = (
        pd.read_csv(results / name) for name in ("full_size_chains.csv", "full_size/llc.csv")
    )
    assert chains["llc"].sum() == pytest.approx(estimates["llc"] @ estimates["chains"], rel=1e-4)
