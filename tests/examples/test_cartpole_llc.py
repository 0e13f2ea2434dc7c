import numpy as np
import pytest

pytest.importorskip("gymnax")
from examples import cartpole_llc


@pytest.mark.heavy
def test_ppo_learns_and_short_chains_are_not_trusted():
    table = cartpole_llc.main(checkpoints=(1, 15), chain_steps=10, episodes=4)
    assert table["return"][1] > 3 * table["return"][0]
    assert np.isfinite(table["llc"]).all() and "ok" not in set(table["verdict"])
