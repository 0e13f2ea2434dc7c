import pytest

import citc_jax
from citc_jax import UserError
from examples import own_network, own_world, supervised_llc
from tests.helpers import contents

pytestmark = pytest.mark.heavy


def assert_learnt_and_reported(path):
    results = citc_jax.load(path)
    regrets, row = results.metrics.set_index("step")["regret"], results.estimates.iloc[-1]
    assert 0 <= regrets.iloc[-1] < regrets.iloc[0] / 5
    assert row.llc_regret == pytest.approx(regrets[row.step], abs=1e-6)
    assert row.on_distribution and row.verdict == "ok"
    assert (path / "figures" / "staircase.png").exists()


def test_own_network(tmp_path):
    own_network.main(tmp_path)
    assert_learnt_and_reported(tmp_path)

    class SmallNet(own_network.SmallNet):
        def __call__(self, observations, previous_action):
            return super().__call__(1 - observations, previous_action)

    before, network = contents(tmp_path), own_network.SmallNet()
    starts = {"starts": own_network.cheese_in_the_top_row}
    for changes, message in [
        (starts, "network=own:SmallNet-.* pass it as network="),
        ({"network": network}, "pass it as starts="),
        ({"network": network, "starts": lambda state: 1}, "trained with starts="),
        (starts | {"network": own_network.SmallNet(9)}, "trained with network="),
        ({"network": network, "activation": "gelu"}, "do not apply to a network of your own"),
        (starts | {"network": SmallNet()}, "has its code changed"),
    ]:
        with pytest.raises(UserError, match=message):
            citc_jax.train(tmp_path, steps=410, **changes)
    assert contents(tmp_path) == before
    assert citc_jax.train(tmp_path, steps=410, network=network, **starts)["step"].iloc[-1] == 410


def test_own_world(tmp_path):
    own_world.main(tmp_path)
    assert_learnt_and_reported(tmp_path)
    with pytest.raises(UserError, match="trained with world=own:Corridor-"):
        citc_jax.estimate(tmp_path, world=own_world.Corridor(7))
    with pytest.raises(UserError, match=r"network=conv needs .* not \(13,\)"):
        citc_jax.train(tmp_path / "conv", world=own_world.Corridor(), network="conv")


def test_supervised_llc():
    result = supervised_llc.main()
    assert result.verdict == "ok"
    assert result.llc == pytest.approx(4, rel=0.1)  # Aoyagi and Watanabe: widths 3, 3, 3, rank 1.
