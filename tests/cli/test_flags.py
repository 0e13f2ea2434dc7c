import pytest

from citc_jax.cli import flags
from citc_jax.cli.main import COMMANDS


@pytest.mark.parametrize(
    "words",
    [
        ["--run_dir", "--preset=smoke"],
        ["--run_dir=--preset=smoke"],
        ["--run_dir", "-steps", "3"],
        ["--run_dir=a --preset=smoke"],
        ["--init_weights", "--typo"],
    ],
    ids=" ".join,
)
def test_a_flag_is_not_taken_for_a_value(words, refusal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "--" in refusal("train", *words)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("--run_dir=a --preset=smoke", "two flags"),
        ("--run_dir=a\t--typo=smoke", "two flags"),
        ('--run_dir="a b"', "quotes"),
        ("--run_dir=“a”", "quotes"),
        ("--run_dir=a  # the first", "a comment"),
        ("--run_dir=a // the first", "a comment"),
        ("--run_dir=a \\\n--preset=smoke", "backslash"),
        ("--run_dir= a", "space"),
        ("--run_dir\n--preset=smoke", "needs a value"),
    ],
)
def test_a_flagfiles_line_is_one_plain_flag(text, cause, refusal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (file := tmp_path / "my.flags").write_text(text, encoding="utf-8")
    assert cause in refusal("train", "--flagfile=my.flags")
    assert list(tmp_path.iterdir()) == [file]


def test_odd_values_that_are_meant_pass(tmp_path):
    values = {"run_dir": "it's run#2 - b/--x", "layout": "#####/#  ##/#####"}
    (file := tmp_path / "my.flags").write_text("".join(f"--{k}={v}\n" for k, v in values.items()))
    assert flags.parse(COMMANDS["train"], [f"--flagfile={file}"]) == values
    assert flags.parse(COMMANDS["train"], ["--run_dir", '"a" # b']) == {"run_dir": '"a" # b'}
