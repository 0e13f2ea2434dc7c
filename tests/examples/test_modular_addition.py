import pytest

from examples import modular_addition as example


@pytest.mark.heavy
def test_the_llc_falls_as_memorising_gives_way_to_the_rule():
    seen, unseen = example.split_sums()
    assert not {*map(tuple, seen[0])} & {*map(tuple, unseen[0])}
    checkpoints = example.train(seen, (200, 2400))
    assert all(example.accuracy(params, seen) > 0.999 for params in checkpoints.values())
    early, late = (example.accuracy(params, unseen) for params in checkpoints.values())
    assert early < 0.7 < 0.9 < late

    table = example.measure(checkpoints, seen).set_index(["step", "part"])
    assert list(table["weights"][200].drop("all")) == [4 * 32 * 8] * 4
    assert set(table["verdict"][2400]) == {"ok"}
    assert 0 < table["llc"][2400, "all"] < table["llc"][200, "all"] / 2
    assert (table["llc"][2400].drop("all") < table["llc"][2400, "all"]).all()
