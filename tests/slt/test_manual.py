import re
from pathlib import Path

import pytest


@pytest.mark.heavy
def test_the_examples_run_and_are_right(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "guides" / "any-loss.md").read_text()
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", page, flags=re.DOTALL)), names)

    first, whole, parts = names["first"], names["whole"], names["parts"]
    assert {first.verdict, whole.verdict, *parts["verdict"]} == {"ok"}
    assert first.llc == pytest.approx(0.5, rel=0.1)
    assert 0 < parts["llc"].iloc[-1] < 5 / 2 < whole.llc < 21 / 2  # Half the weights is the most.
    assert names["saved"].llc().llc == names["chains"].llc().llc
    assert list(names["history"]["step"]) == [500, 1000]
    assert names["grid"].attrs["sampler"].localization in (10, 100)
    assert names["effects"].matrix.shape == (5, 2000)
    assert {"traces.png", "history.png"} <= {x.name for x in tmp_path.iterdir()}
