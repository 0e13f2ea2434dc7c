"""The manual's code runs, its commands parse, its links work, and its reference is current."""

import re
import shlex
from pathlib import Path

import pytest

from citc_jax.analysis import report
from citc_jax.cli import flags
from citc_jax.cli.main import COMMANDS
from docs import make_reference

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
RUN_ELSEWHERE = ("any-loss.md", "importance-sampling.md")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.heavy
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") and page.name not in RUN_ELSEWHERE],
    ids=lambda page: page.name,
)
def test_its_python_runs(page, tmp_path, monkeypatch):
    script = "".join(blocks(page, "python"))
    if "gymnax" in script:
        pytest.importorskip("gymnax")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(report, "SECTIONS", report.SECTIONS[:1])
    exec(script, names := {"__name__": __name__})
    if page.name == "extending.md":
        regrets = names["citc_jax"].load("runs/mine").metrics["regret"]
        assert regrets.iloc[-1] < 0.9 * regrets.iloc[0]
        assert (names["bowl"].llc, names["bowl"].verdict) == (pytest.approx(1, rel=0.1), "ok")
        assert (tmp_path / "runs/mine/figures/norm.png").exists()


def test_its_commands_parse(monkeypatch):
    monkeypatch.chdir(ROOT)
    text = "".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", " ")
    lines = [shlex.split(line, comments=True) for line in re.findall(r"^citc .*", text, re.M)]
    assert len(lines) > 20
    for _, name, *arguments in lines:
        flags.parse(COMMANDS[name], arguments)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_its_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!http)([^) ]+)\)", page.read_text(encoding="utf-8")):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, link))
    assert not broken


def test_the_reference_is_current():
    for path, text in make_reference.pages().items():
        assert path.read_text(encoding="utf-8") == text, "run `make reference`"
