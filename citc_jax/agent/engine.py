"""How the network is run on a kind of hardware. No choice here changes a result beyond rounding."""

import functools
from dataclasses import dataclass

import jax
from jax.sharding import NamedSharding, PartitionSpec

from citc_jax.agent.lowering import Dense, Lowering, Native, Products
from citc_jax.agent.network import Params, PolicyNetwork
from citc_jax.parallel import Layout, Tree, mesh_of
from citc_jax.world.grid import State, World


@dataclass(frozen=True)
class Engine:
    """A static argument of jitted functions. A *row* is one observation."""

    lowering: Lowering
    precision: str  # of matrix products, as `jax.default_matmul_precision` names it
    capacity: int  # the most rows whose activations are held at once
    chunk: int  # rows to a pass, when there are more than `capacity`
    min_batch: int  # a pass over fewer rows than this is hardly faster
    vmap_rows: int  # chains or seeds are vmapped while their rows together are no more than this
    devices: tuple[jax.Device, ...]  # those that share the work

    def place(self, tree: Tree) -> Tree:
        """A copy on each of the engine's devices."""
        return Layout(mesh_of(self.devices)).place(tree)

    def arrange(self, tree: Tree, spec: PartitionSpec) -> Tree:
        """Has the compiler divide the making of `tree` between the devices as `spec` says."""
        if len(self.devices) == 1:
            return tree
        return jax.lax.with_sharding_constraint(tree, NamedSharding(mesh_of(self.devices), spec))

    @functools.partial(jax.jit, static_argnums=(0, 1))
    def logits(self, world: World, params: Params, states: State, previous: jax.Array) -> jax.Array:
        """[row, k, action], from states [row] and previous actions [row, k]."""
        network = PolicyNetwork(lowering=self.lowering)
        with jax.default_matmul_precision(self.precision):
            observations = jax.vmap(world.observe)(states)
            return jax.numpy.asarray(network.apply({"params": params}, observations, previous))


def default_engine(world: World, precision: str = "float32") -> Engine:
    """The fastest known engine for JAX's current back end."""
    devices = tuple(jax.local_devices())
    platform = devices[0].platform
    if platform == "cpu":
        # Work stays small enough for a core's cache. Every precision is float32 here.
        return Engine(
            Products(),
            "highest",
            capacity=256,
            chunk=128,
            min_batch=64,
            vmap_rows=0,
            devices=devices,
        )
    # Dense matrices grow as the side's fourth power, so large grids keep XLA's convolutions.
    dense = platform == "gpu" and world.size <= 17
    capacity = 2**23 // world.size**2 // 256 * 256  # About 4 GB of activations.
    return Engine(
        Dense() if dense else Native(),
        "tensorfloat32" if precision == "tf32" else "highest",
        capacity=capacity,
        chunk=capacity // 4,
        min_batch=2048,
        vmap_rows=capacity,
        devices=devices[:1],
    )
