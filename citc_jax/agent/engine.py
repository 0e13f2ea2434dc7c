"""How the network is run on a kind of hardware. No choice here changes a result beyond rounding."""

from dataclasses import dataclass

import jax

from citc_jax.agent.lowering import Lowering, Native, Products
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
    devices: tuple[jax.Device, ...]  # those that share the work

    def place(self, tree: Tree) -> Tree:
        """A copy on each of the engine's devices."""
        return Layout(mesh_of(self.devices)).place(tree)

    def logits(self, world: World, params: Params, states: State, previous: jax.Array) -> jax.Array:
        """[row, action], from states [row] and previous actions [row]."""
        network = PolicyNetwork(lowering=self.lowering)
        with jax.default_matmul_precision(self.precision):
            observations = jax.vmap(world.observe)(states)
            return jax.numpy.asarray(network.apply({"params": params}, observations, previous))


def default_engine(world: World, precision: str = "default") -> Engine:
    """The fastest known engine for JAX's current back end."""
    devices = tuple(jax.local_devices())
    platform = devices[0].platform
    if platform == "cpu":
        # Chunks small enough for a core's cache. Every precision is float32 here.
        lowering: Lowering = Products(dense_up_to=2)
        return Engine(lowering, "highest", capacity=512, chunk=128, min_batch=64, devices=devices)
    # Dense matrices grow as the side's fourth power, so large grids keep XLA's convolutions.
    lowering = Products(dense_up_to=17) if platform == "gpu" and world.size <= 17 else Native()
    precision = "highest" if precision == "highest" else "tensorfloat32"
    chunk = 2**23 // world.size**2 // 256 * 64  # Four of these hold about 4 GB of activations.
    return Engine(lowering, precision, 4 * chunk, chunk, min_batch=2048, devices=devices[:1])
