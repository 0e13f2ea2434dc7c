import re
from pathlib import Path


def test_the_python_example_runs(tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs" / "usage.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", page, flags=re.DOTALL)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(example, names)
    assert names["estimates"]["step"].tolist() == [10, 20]
    assert (tmp_path / "runs/b/report.html").exists()
