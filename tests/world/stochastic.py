"""The regret in a stochastic world, by recursion in float64. Nothing here calls the package."""

import functools

import numpy as np


def plain_regret(starts, outcomes, policy, actions, gamma, horizon):
    """`starts` maps states to weights, and `policy` takes a state and a previous action.
    `outcomes` lists (chance, the next state or None at the end, reward)."""

    @functools.cache
    def value(state, previous, left, best):
        if state is None or not left:
            return 0.0
        returns = [
            sum(p * (r + gamma * value(to, a, left - 1, best)) for p, to, r in outcomes(state, a))
            for a in range(actions)
        ]
        return max(returns) if best else float(np.dot(policy(state, previous), returns))

    regrets = [value(s, actions, horizon, True) - value(s, actions, horizon, False) for s in starts]
    return np.average(regrets, weights=list(starts.values()))
