import dataclasses
import itertools

import jax
import numpy as np
import pytest
from scipy.linalg import null_space

import citc_jax
from citc_jax import slt
from citc_jax.agent.network import param_shapes
from citc_jax.cli.main import execute
from citc_jax.estimation.network_parts import expand_parts, part_mask
from citc_jax.estimation.susceptibility import perturbations
from citc_jax.slt.target import free_weights
from citc_jax.world.grid import World
from citc_jax.world.regret import average_over, regret_by_goal
from citc_jax.world.task import make_task
from tests import oracles

ALPHA, GAMMA, HORIZON, NBETA, LOCALIZATION = 0.4, 0.9, 16, 12.0, 3.0


@pytest.mark.parametrize(("name", "count"), [("blocks", 6), ("layers", 18)])
def test_blocks_and_layers_each_hold_every_weight_once(name, count):
    params = jax.tree.map(lambda x: np.zeros(x.shape), param_shapes(World(5)))
    masks = [jax.tree.leaves(part_mask(params, part)) for part in expand_parts(params, [name])]
    assert len(masks) == count
    assert (np.sum(masks, axis=0) == 1).all()
    assert free_weights(part_mask(params, "logits"), params).sum() == 256 * 4 + 4


def test_a_part_moves_as_far_as_its_own_weights_diffuse(run, capsys):
    flags = [f"--run_dir={run}", "--checkpoints=10,20", "--parts=block0, logits"]
    flags.append("--protocol=published")
    assert execute(["refine", *flags]) == 0
    assert "block0" in capsys.readouterr().out
    assert (run / "figures/refined.png").exists()
    assert not (run / "llc.csv").exists()
    table = citc_jax.refine(run, [20], ["logits", "block0"], protocol="published").set_index("part")
    for part, weights in {"logits": 1028, "block0": 448 + 4 * 2320}.items():
        # About 14.5 steps of variance ε / damping, which the gradient hardly changes.
        assert table["distance"][part] == pytest.approx(np.sqrt(weights * 14.5e-5), rel=0.1)


def regrets_by_goal(tables, gamma):
    """[table, goal], less a constant: a plain dynamic programme over many tables."""
    to = np.array([[oracles.move(3, cell, action) for action in range(4)] for cell in range(9)])
    found, live = to == np.arange(9)[:, None, None], 1 - np.eye(9)
    value = np.zeros(tables.shape[:-1])
    for _ in range(HORIZON):
        ahead = np.where(found, 1, gamma * value[:, :, to, np.arange(4)])
        value = np.einsum("tgcpa,tgca->tgcp", tables, ahead)
    return -(value[..., 4] * live).sum(axis=2) / 8


@pytest.mark.heavy
def test_an_llc_and_its_susceptibilities_match_quadrature_and_finite_differences():
    """A bias on fixed logits has three directions that matter, so its posterior integrates."""
    policy = np.random.default_rng(0).dirichlet([2, 2, 2, 2], (9, 9, 5))
    nodes, weights = np.polynomial.hermite_e.hermegauss(9)
    prior = np.prod(list(itertools.product(weights, repeat=3)), axis=1)
    shifts = np.array(list(itertools.product(nodes, repeat=3))) @ null_space(np.ones((1, 4))).T
    tables = policy * np.exp(shifts / np.sqrt(LOCALIZATION))[:, None, None, None]
    tables = np.concatenate([policy[None], tables / tables.sum(axis=-1, keepdims=True)])
    by_gamma = {h: regrets_by_goal(tables, GAMMA + h) for h in (-1e-4, 0, 1e-4)}

    def llc(alpha=0, gamma=0, goal=0, cell=0):
        starts = oracles.start_distribution(3, ALPHA + alpha).sum(axis=1)
        regrets = by_gamma[gamma] @ ((1 - goal) * starts + goal * np.eye(9)[cell])
        energy = NBETA * (regrets[1:] - regrets[0])
        return np.average(energy, weights=prior * np.exp(-energy))

    changes = [("alpha", 0), ("gamma", 0), *(("goal", cell) for cell in range(9))]
    slopes = [(llc(**{h: 1e-4}, cell=c) - llc(**{h: -1e-4}, cell=c)) / 2e-4 for h, c in changes]

    task = make_task(World(5), alpha=ALPHA, gamma=GAMMA, horizon=HORIZON)

    def by_goal(bias, gamma=task.gamma):
        table = jax.nn.softmax(np.log(policy) + bias)
        return regret_by_goal(dataclasses.replace(task, gamma=gamma), table)

    def regret(bias, gamma=task.gamma):
        return average_over(task.goals, by_goal(bias, gamma))

    observables = {
        "goal_regrets": by_goal,
        "gamma_slope": lambda bias: jax.grad(regret, 1)(bias, task.gamma),
    }
    sampler = slt.CorrectedLangevin(NBETA, LOCALIZATION)
    chains = slt.sample(
        regret, np.zeros(4), sampler, steps=1500, chains=12, observables=observables
    )
    assert chains.llc(200).llc == pytest.approx(llc(), abs=4 * chains.llc(200).stderr)
    at_centre = {name: f(np.zeros(4)) for name, f in (observables | {"loss": regret}).items()}
    table = perturbations(task.world, chains.evidence(burn_in=200), at_centre)
    assert table["perturbation"].tolist() == [name for name, _ in changes]
    errors = np.abs(table["susceptibility"] - slopes)
    assert (errors < 4 * table["susceptibility_stderr"]).all()
    assert np.linalg.norm(errors) < 0.1 * np.linalg.norm(slopes)
    assert np.linalg.norm(table["response"]) > 0.3 * np.linalg.norm(slopes), "too weak a test"


def test_the_command_gives_slopes_that_add_up(run, capsys):
    flags = [f"--run_dir={run}", "--checkpoints=20", "--parts=hidden", "--chain_steps=30"]
    assert execute(["susceptibility", *flags]) == 0
    assert "gamma" in capsys.readouterr().out
    assert (run / "figures/susceptibilities.pdf").exists()
    table = citc_jax.susceptibilities(run, [20], "hidden", chain_steps=30).set_index("perturbation")
    goals = table.loc["goal"]
    assert goals[["goal_row", "goal_column"]].to_numpy().tolist()[:2] == [[1, 1], [1, 2]]
    slopes, starts = goals["susceptibility"].to_numpy(), oracles.start_distribution(3, ALPHA)
    assert starts.sum(axis=1) @ slopes == pytest.approx(0, abs=1e-4 * np.abs(slopes).max())
    assert table["susceptibility"]["alpha"] == pytest.approx(slopes.mean() - slopes[0])
