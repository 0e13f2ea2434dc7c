"""Learners and optimisers as a user meets them."""

from types import SimpleNamespace

import chex
import jax
import numpy as np
import optax
import pytest

import citc_jax
from citc_jax import UserError
from citc_jax.config.presets import PRESETS
from citc_jax.runtime.inputs import with_inputs
from citc_jax.runtime.learning import network_of
from citc_jax.runtime.weights import params_of
from citc_jax.store.folder import RunFolder
from citc_jax.store.weights import read_weights
from examples.own_network import SmallNet
from tests.helpers import SMALL

QUICK = SMALL | {"checkpoints_per_decade": 1}
LEARNING = QUICK | {"steps": 100, "learning_rate": 1e-3, "entropy": 0.01}


def latest(path):
    checkpoints = RunFolder(path).checkpoints
    return checkpoints.restore(checkpoints.steps()[-1])


def training(**changes):
    return with_inputs(PRESETS["smoke"], {"network": "mlp"} | changes).training


@pytest.fixture(scope="module")
def ppo_run(tmp_path_factory):
    path = tmp_path_factory.mktemp("ppo") / "run"
    citc_jax.train(path, **LEARNING, learner="ppo")
    return path


@pytest.mark.slow
def test_ppo_learns_and_resumes_bit_for_bit(ppo_run, tmp_path):
    citc_jax.train(tmp_path, **LEARNING | {"steps": 7}, learner="ppo")
    regret = citc_jax.train(tmp_path, steps=100)["regret"]
    assert regret.iloc[-1] < regret[0] / 5
    chex.assert_trees_all_equal(latest(tmp_path), latest(ppo_run))
    assert latest(tmp_path).learner[0] == 100 * 4 * 2  # Adam's count of its steps


@pytest.mark.slow
def test_each_run_of_an_actor_critic_sweep_learns(tmp_path):
    citc_jax.sweep(tmp_path, **LEARNING, learner="actor_critic", seeds=[0, 1], stages=["train"])
    regrets = [
        RunFolder(path.parent).metrics()["regret"] for path in tmp_path.glob("*/config.json")
    ]
    assert [regret.iloc[-1] < regret[0] / 2 for regret in regrets] == [True, True]


@pytest.mark.slow
def test_weights_with_and_without_a_value_head_serve_any_learner(ppo_run, tmp_path):
    citc_jax.export(ppo_run, file := tmp_path / "w.npz")
    of_run, of_file = citc_jax.evaluate(ppo_run), citc_jax.evaluate_weights(file, "smoke")
    assert of_file.items() <= of_run.items()
    row = citc_jax.estimate_weights(file, None, "smoke", protocol="published", chain_steps=10)
    assert row["llc_regret"] == pytest.approx(of_run["regret"], abs=1e-6)
    assert np.isfinite(row["llc"])

    citc_jax.train(tmp_path / "plain", **QUICK | {"steps": 0}, init_weights=file)
    chex.assert_trees_all_equal(latest(tmp_path / "plain").params, latest(ppo_run).params)
    headless = {name: x for name, x in latest(ppo_run).params.items() if name != "value"}
    params = params_of(read_weights(headless), RunFolder(ppo_run).settings())
    assert not params.pop("value")["kernel"].any()
    chex.assert_trees_all_equal(params, headless)


@pytest.mark.slow
def test_an_own_optimizer_and_schedule_take_effect_and_must_not_change(tmp_path):
    def optimizer(decay):
        still = optax.chain(optax.polyak_sgd(), optax.set_to_zero())  # It needs the loss's value.
        shrink = optax.add_decayed_weights(decay, {"embed": True, "hidden": True, "logits": True})
        return lambda rate: optax.chain(still, shrink, optax.sgd(rate))

    own = {"optimizer": optimizer(0.5), "learning_rate": optax.linear_schedule(0.6, 0, 3)}
    citc_jax.train(tmp_path, **QUICK, **own)
    norms = citc_jax.train(tmp_path, steps=4, **own)["weight_norm"].to_numpy()
    np.testing.assert_allclose(norms[1:] / norms[:-1], [0.7, 0.8, 0.9, 1], rtol=1e-5)
    others = {"optimizer": optimizer(0.25), "learning_rate": optax.linear_schedule(0.6, 0, 4)}
    for name, other in others.items():
        with pytest.raises(UserError, match=f"was trained with {name}="):
            citc_jax.train(tmp_path, **own | {name: other})


@pytest.mark.slow
def test_an_optimizers_name_follows_its_arithmetic():
    def late(step):
        return optax.adam(optax.piecewise_constant_schedule(1e-3, {step: 0.1}))

    def decayed(kind):
        def mask(params):
            return jax.tree.map_with_path(lambda path, _: path[-1].key == kind, params)

        return optax.adamw(1e-3, mask=mask)

    optimizers = [late(900_000), late(900_001), optax.adam(1e-3), optax.adam(1e-3, eps=2e-8)]
    optimizers += [decayed("kernel"), decayed("bias")]
    names = [training(optimizer=each).optimizer for each in optimizers]
    assert len(set(names)) == len(names)
    assert training(optimizer=late(900_000)).optimizer == names[0]


@pytest.mark.parametrize("wanted", [True, False])
def test_an_own_learner_can_ask_for_a_value_head(wanted):
    learner = SimpleNamespace(init=None, update=None, needs_value=wanted)
    assert network_of(training(learner=learner)).value_head == wanted


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"learner": "ppo", "network": SmallNet()}, "needs a value, and SmallNet gives only"),
        ({"learner": "ppo", "ppo_minibatches": 129}, "at most num_envs"),
        ({"learner": "actor_critic", "ppo_clip": 0.1}, "no effect with learner=actor_critic"),
        ({"gae_lambda": 0.5}, "no effect with learner=reinforce"),
        ({"learning_rate": lambda step: 0.1 if step else 0.2}, "or a JAX function"),
        ({"learning_rate": optax.constant_schedule(-1)}, "starts at -1"),
        ({"optimizer": "adamm"}, "did you mean adam"),
        ({"optimizer_options": "momentum=0.9"}, "unknown option of adam"),
        ({"optimizer_options": "b1=1"}, "b1 must be from 0 to below 1"),
        ({"optimizer": [3]}, "optimizer must be a name"),
        ({"optimizer": optax.sgd(0.1), "learning_rate": 0.1}, "learning_rate has no effect"),
        ({"optimizer": optax.clip(1)}, "up the gradient"),
        ({"optimizer": optax.lbfgs()}, "value_fn"),
    ],
)
def test_bad_settings_are_refused_before_a_folder_is_made(changes, cause, tmp_path):
    with pytest.raises(UserError, match=cause):
        citc_jax.train(tmp_path / "run", **SMALL | changes)
    assert not (tmp_path / "run").exists()
