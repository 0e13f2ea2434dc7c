"""The network, its rollouts, the regret estimator and the learners."""
