import json
import shlex

import numpy as np
import pytest

from citc_jax.cli.main import COMMANDS, execute
from tests.oracles import REFERENCE, VALUES


@pytest.mark.parametrize("name", COMMANDS)
def test_help_lists_the_commands_own_flags(name, capsys):
    assert execute([name, "--help"]) == 0
    text = capsys.readouterr().out
    assert all(f"--{flag} " in text for flag in COMMANDS[name].own_flags)
    assert ("--learning_rate" in text) == (name in ("run", "train", "branch", "sweep", "bench"))
    assert "logtostderr" not in text


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train --alpha=1.5", "alpha must be a number from 0 to 1, not 1.5"),
        ("train --alpha=-0.1", "alpha must be"),
        ("train --gamma=nan", "gamma must be a number from 0 to 1, not nan"),
        ("train --learning_rate=inf", "learning_rate must be"),
        ("train --alpha=0,5", "--alpha=0,5"),
        ("train --grid_size=3", "grid_size must be a whole number from 4"),
        ("train --grid_size=1000", "to 33"),
        (f"train --seed={10**400}", "seed must be"),
        ("train --num_envs=4000000", "num_envs × horizon"),
        ("train --aplha=0.5", "did you mean --alpha?"),
        ("train --preset=dmeo", "did you mean demo?"),
        ("train --init=xavier", "choose from uniform, lecun"),
        ("train --run_dir=", "--run_dir needs a value"),
        ("train alpha=0.5", "unexpected argument 'alpha=0.5'"),
        ("train --flagfile=missing.flags", "missing.flags"),
        ("train --init_weights=missing.npz", "missing.npz: No such file"),
        ("train --device=tpu", "no tpu was found"),
        ("trian", "did you mean train?"),
        ("run --burn_in=500 --chain_steps=500", "burn_in=500 leaves no draws"),
        ("run --checkpoints=some", "checkpoints must be"),
        ("estimate", "either --run_dir or --weights"),
        ("estimate --run_dir=nowhere", "nowhere is not a run folder"),
        ("estimate --run_dir={run} --checkpoints=5,7", "no checkpoint at step 7"),
        ("estimate --run_dir={run} --protocol=published --sampler=corrected", "add protocol=exact"),
        ("train --sampler_options=aceptance=0.9", "did you mean acceptance?"),
        ("train --sampler_options=acceptance=2", "acceptance must be over 0 and at most 1"),
        ("train --sampler_options=acceptance:0.9", "must be written name=number"),
        ("train --sampler_options=decay=0.9,decay=0.8", "must be written name=number"),
        ("train --sampler_options=nbeta=3", "a setting of its own"),
        ("train --sampler=sgld --sampler_options=decay=0.9", "unknown option of SGLD 'decay'"),
        ("train --llc_tolerance=10", "llc_tolerance must be"),
        ("train --localization_scale=rel", "unknown localization_scale"),
        ("anneal --run_dir={run} --nbetas=1,0", "nbeta must be"),
        ("anneal --run_dir={run} --nbetas=1,4 --nbeta=4", "either --nbeta or --nbetas"),
        ("anneal --run_dir={run} --protocol=published", "protocol=exact"),
        ("anneal --run_dir={run} --sampler=sgld", "sampler=corrected"),
        ("anneal --run_dir={run} --localization=0", "localization over 0"),
        ("estimate --run_dir={run} --protocol=exakt", "did you mean exact?"),
        ("refine --run_dir={run} --parts=block3", "unknown part 'block3'"),
        ("refine --run_dir={run} --parts=,", "empty list"),
        ("susceptibility --run_dir={run} --protocol=published", "need protocol=exact"),
        ("calibrate --run_dir={run} --nbetas=10,-1", "nbeta must be"),
        ("calibrate --run_dir={run} --step_sizes=1e-6;1e-5", "step_sizes must be a list"),
        ("calibrate --run_dir={run} --chains=200", "9 settings of 200 chains"),
        ("calibrate --weights={weights},missing.npz", "missing.npz: No such file"),
        ("evaluate --run_dir={run} --grid_size=7", "grid_size=5, not 7"),
        ("evaluate --weights={weights} --grid_size=9", "grid_size=13, not 9"),
        ("evaluate --weights={weights} --step=3", "--step does not go with --weights"),
        ("export --run_dir={run}", "--out is required"),
    ],
    ids=lambda value: value[:40],
)
def test_bad_input_gets_one_line(line, cause, finished_run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    places = {"run": finished_run, "weights": REFERENCE / "phase1.npz"}
    assert execute([word.format(**places) for word in shlex.split(line)]) != 0
    out, error = capsys.readouterr()
    assert cause in error
    assert (out, error.count("\n")) == ("", 1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("config.json", "{", "config.json is damaged"),
        ("config.json", '{"format_version": 3}', "format version 3"),
        ("config.json", '{"format_version": 1}', "missing setting"),
        ("metrics.csv", "", "metrics.csv is damaged"),
        ("metrics.csv", "step;regret;phase\n0;0,5;0\n", "metrics.csv is damaged"),
        ("llc.csv", "step,llc\n1,2\n", "llc.csv is damaged"),
        ("policies/20.npz", "", "20.npz is not a readable"),
    ],
)
def test_damaged_results_are_named(name, text, cause, run, capsys):
    (run / name).write_text(text)
    assert execute(["report", f"--run_dir={run}"]) != 0
    assert cause in capsys.readouterr().err


@pytest.mark.slow
def test_a_flagfile_is_read_and_a_flag_overrides_it(tmp_path, capsys):
    flagfile = tmp_path / "off.flags"
    flagfile.write_bytes(b"# Off distribution.\r\n--alpha=0 \r\n\r\n--gamma=0.5\r\n")
    weights = f"--weights={REFERENCE / 'phase2b.npz'}"
    assert execute(["evaluate", weights, f"--flagfile={flagfile}", "--gamma=0.98"]) == 0
    expected = VALUES["weights"]["phase2b"]["cases"][1]["regret"]
    assert json.loads(capsys.readouterr().out)["regret"] == pytest.approx(expected, abs=1e-5)


def test_estimate_at_exported_weights_prints_strict_json(finished_run, tmp_path, capsys):
    out = tmp_path / "w.npz"
    assert execute(["export", f"--run_dir={finished_run}", "--step=5", f"--out={out}"]) == 0
    capsys.readouterr()
    flags = "--preset=smoke", "--protocol=published", "--chains=1"
    assert execute(["estimate", f"--weights={out}", *flags]) == 0
    result = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert np.isfinite(result["llc"])
    assert result["llc_stderr"] is None


@pytest.mark.slow
def test_bench_times_every_row(capsys):
    assert execute(["bench", "--preset=smoke", "--chains=1", "--network=mlp"]) == 0
    rows = [line.split("|") for line in capsys.readouterr().out.splitlines() if "× |" in line]
    assert len(rows) == 5
    assert all(float(row[2]) > 0 for row in rows)
