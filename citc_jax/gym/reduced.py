"""An environment with only those fields of its state that matter, and with no resets."""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from citc_jax.errors import UserError
from citc_jax.gym.draws import fixed_key
from citc_jax.gym.environment import Environment, Transition
from citc_jax.gym.program import trace


class Node(NamedTuple):
    """The observation is part of it, since some environments draw it or show an earlier state."""

    fields: Any  # the environment's state, with None for each field that is set aside
    observation: jax.Array  # float32
    done: jax.Array  # bool []. A terminal node has the fields from before the last step.


class Reduced:
    """A field is kept if an observation, a reward or an episode's end can depend on it.

    The step counter is set aside if only gymnax's usual time limit reads it, and `time_limit` then
    stands for it. A key that each step renews is replaced by a new one, and so is part of the luck.
    """

    def __init__(self, environment: Environment) -> None:
        self._original = environment
        _, state = environment.reset(fixed_key(1))
        paths, self._structure = jax.tree.flatten_with_path(state)
        self._names = [jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in paths]
        self._examples = [jnp.asarray(leaf) for _, leaf in paths]
        stepped = environment.step(fixed_key(2), state, jnp.int32(0))
        changes = list(zip(self._examples, jax.tree.leaves(stepped.state), strict=True))
        self._keys = [at for at, (a, b) in enumerate(changes) if _is_key(a) and (a != b).any()]

        clocks = [at for at, name in enumerate(self._names) if name.split(".")[-1] == "time"]
        ticks = [changes[at][0] == 0 and (stepped.done or changes[at][1] == 1) for at in clocks]
        is_untimed = ticks == [True] and environment.has_usual_limit
        self._keep_fields(is_untimed)
        if is_untimed and clocks[0] in self._kept:
            self._keep_fields(is_untimed := False)
        self.time_limit = environment.time_limit if is_untimed else None
        for at in self._kept:
            if jnp.issubdtype(self._examples[at].dtype, jax.dtypes.prng_key):
                raise UserError(
                    f"the field `{self._names[at]}` keeps changing: it seeds a whole episode, so "
                    "the world has too many states"
                )

    def reset(self, key: jax.Array) -> tuple[Node, jax.Array]:
        """The first node, and a reward of 0."""
        return self._node(*self._original.reset(key)), jnp.float32(0)

    def step(self, key: jax.Array, node: Node, action: jax.Array) -> tuple[Node, jax.Array]:
        kept = dict(zip(self._kept, jax.tree.leaves(node.fields), strict=True))
        leaves = [kept.get(at, example) for at, example in enumerate(self._examples)]
        observation, state, reward, done = self._step_leaves(key, leaves, action)
        ended = Node(node.fields, jnp.zeros_like(node.observation), jnp.bool_(True))
        moved = self._node(observation, state)
        return jax.tree.map(lambda end, on: jnp.where(done, end, on), ended, moved), reward

    def _keep_fields(self, is_untimed: bool) -> None:
        self._stepping = self._original.without_resets(is_untimed=is_untimed)
        program = trace(
            lambda *inputs: self._step_leaves(fixed_key(0), *inputs), self._examples, jnp.int32(0)
        )
        result = jax.tree.unflatten(program.structure, program.outputs)
        shown, after = jax.tree.leaves(result._replace(state=None)), jax.tree.leaves(result.state)
        self._kept: list[int] = []
        while True:
            _, live = program.needed_for([*shown, *(after[at] for at in self._kept)])
            read = [at for at, slot in enumerate(program.inputs[:-1]) if slot in live]
            if read == self._kept:
                return
            self._kept = read

    def _step_leaves(self, key: jax.Array, leaves: list[Any], action: jax.Array) -> Transition:
        leaves, (key, *renewed) = list(leaves), jax.random.split(key, 1 + len(self._keys))
        for at, new in zip(self._keys, renewed, strict=True):
            leaves[at] = jax.random.key_data(new) if leaves[at].dtype == np.uint32 else new
        return self._stepping.step(key, jax.tree.unflatten(self._structure, leaves), action)

    def _node(self, observation: Any, state: Any) -> Node:
        fields = [
            jnp.asarray(leaf, example.dtype) if at in self._kept else None
            for at, leaf, example in zip(itertools.count(), jax.tree.leaves(state), self._examples)
        ]
        parts = [jnp.asarray(x, jnp.float32) for x in jax.tree.leaves(observation)]
        seen = parts[0] if len(parts) == 1 else jnp.concatenate([x.ravel() for x in parts])
        return Node(jax.tree.unflatten(self._structure, fields), seen, jnp.bool_(False))


def _is_key(x: jax.Array) -> bool:
    return jnp.issubdtype(x.dtype, jax.dtypes.prng_key) or (x.dtype, x.shape) == (np.uint32, (2,))
