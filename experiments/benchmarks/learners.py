"""Times each learner at the paper's size, beside its per-step baseline. Prints a Markdown table.

python experiments/benchmarks/learners.py [WEIGHTS]
"""

import sys

from citc_jax.agent.learners import ActorCritic
from citc_jax.agent.network import Params
from citc_jax.agent.updates import init_state
from citc_jax.bench.baseline import tuned_baseline
from citc_jax.bench.critic_baseline import CriticBaseline
from citc_jax.config.settings import Settings
from citc_jax.runtime.backend import start_backend
from citc_jax.runtime.build import first_block, fresh_params, training_estimator
from citc_jax.runtime.learning import learner_of
from citc_jax.runtime.weights import params_of
from citc_jax.runtime.worlds import task_of
from citc_jax.store.weights import read_weights
from citc_jax.timing import once
from citc_jax.training.group import Group

PPO = Settings.of(learner="ppo")
MINIBATCHES = (2, 1, 4)


def update_seconds(params: Params, settings: Settings) -> float:
    """The mean of two updates, which are long enough to need no more."""
    group = Group(settings)
    block = first_block(settings, init_state(params, group.learner))
    group.advance([block])
    return once(lambda: group.advance([block._replace(updates=2)])) / 2


def main() -> None:
    start_backend()
    params = params_of(read_weights(sys.argv[1]), PPO) if sys.argv[1:] else fresh_params(PPO)
    task, envs = task_of(PPO.task), PPO.training.num_envs
    baseline = tuned_baseline(params, task, training_estimator(PPO).runner, envs)
    print(f"Micro-batches of {baseline.rollout_batch} and {baseline.gradient_batch}.\n")
    print("| learner | per step | table | ratio | note |\n| --- | ---: | ---: | ---: | --- |")
    # The per-step PPO does the same work however many minibatches it has, so it is timed once.
    deals = {f"ppo_minibatches={n}": PPO.changed({"ppo_minibatches": n}) for n in MINIBATCHES}
    for alike in (deals, {"actor_critic": Settings.of(learner="actor_critic")}):
        learner = learner_of(next(iter(alike.values())).training)
        assert isinstance(learner, ActorCritic)
        plain, note = CriticBaseline(baseline, learner).update_seconds(params, task, envs)
        for name, settings in alike.items():
            time = update_seconds(params, settings)
            print(
                f"| {name} | {plain:.0f} | {time:.3g} | {plain / time:.0f}× | {note} |", flush=True
            )


if __name__ == "__main__":
    main()
