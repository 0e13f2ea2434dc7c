import re
from pathlib import Path

import pytest


def test_the_examples_run_and_are_right(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "slt.md").read_text()
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", page, flags=re.DOTALL)), names)

    first, whole, head = names["first"], names["whole"], names["head"].llc()
    assert [first.verdict, whole.verdict, head.verdict] == ["ok"] * 3
    assert first.llc == pytest.approx(0.5, rel=0.1)
    assert names["curve"]["llc"].iloc[-1] == pytest.approx(0.5, rel=0.3)  # Its error is 10%.
    assert names["volume"].llc == pytest.approx(0.5, rel=0.1)
    assert 0 < head.llc < 5 / 2 < whole.llc < 21 / 2  # Half the weights is the most.
    assert names["wbic"] == pytest.approx(names["formula"], abs=1)
    assert names["response"].value == pytest.approx([1 / 8], rel=0.1)  # λ = (1 + h) / (4 + 2h)
    assert (tmp_path / "traces.png").exists()
