"""Opening a run's checkpoints for the network and world that the caller has."""

import numpy as np

from citc_jax.agent.metrics import exact_table
from citc_jax.config.settings import Settings
from citc_jax.errors import UserError
from citc_jax.runtime.backend import runner_and_task, shapes_of
from citc_jax.store.checkpoints import Checkpoints
from citc_jax.store.files import read_arrays
from citc_jax.store.folder import RunFolder

TOLERANCE = 5e-3
"""Stored policies are float16."""


def open_checkpoints(folder: RunFolder, settings: Settings) -> Checkpoints:
    """Refuses a researcher's own code if it no longer gives the policy that the run stored.

    Names cannot show every change, such as another activation or another observation.
    """
    store = Checkpoints(folder, shapes_of(settings))
    own = {name: x for name, x in settings.own_values.items() if name in ("network", "world")}
    stored = [step for step in folder.policy_steps() if store.is_kept(step)] if own else []
    if stored:
        runner, task = runner_and_task(folder.settings().changed(own | {"starts": None}))
        params, task = runner.place((store.restore(stored[-1]).params, task))
        table = np.asarray(exact_table(params, task, runner))
        found = task.world.policy_arrays(table[:, :, task.world.no_action])["policy"]
        saved = read_arrays(folder.policy_file(stored[-1])).get("policy", np.empty(0))
        if saved.shape != found.shape or np.abs(found - saved).max() > TOLERANCE:
            raise UserError(
                f"the {' or '.join(own)} that was passed does not give the policy that "
                f"{folder.path} stored at step {stored[-1]}: has its code changed?"
            )
    return store
