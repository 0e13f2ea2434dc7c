"""The public ways to sample any loss of any pytree."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from citc_jax.errors import UserError
from citc_jax.pacing import quiet_pacer
from citc_jax.slt.annealing import anneal_chains
from citc_jax.slt.chains import Chains
from citc_jax.slt.driver import MAX_BLOCK
from citc_jax.slt.preparation import set_up, stopping_for
from citc_jax.slt.samplers import check_sampler, with_options
from citc_jax.slt.samplers.corrected import CorrectedLangevin
from citc_jax.slt.saving.files import subfolder
from citc_jax.slt.saving.runner import bar_label
from citc_jax.slt.target import Pytree, Sampler

if TYPE_CHECKING:
    import pandas as pd


def sample(
    loss: Callable[..., Any],
    params: Pytree,
    sampler: Sampler,
    *,
    steps: int | None = None,
    tolerance: float | None = None,
    save_to: str | Path | None = None,
    progress: bool | str | None = None,
    **options: Any,
) -> Chains:
    """Samples exp(−nβ L(w) − localization ‖w − params‖² / 2).

    Chains run in the precision of `params`, and in float32 at least. Turn `jax_enable_x64` on when
    nβ × L(w*) passes about a million. They are spread over JAX's local devices. Later calls with
    equal functions and shapes compile nothing, whatever the weights, the mask and the sampler's
    settings. Arrays that a loss closes over are compiled in, so pass large ones as `data`.

    A chain's state is one copy of the weights for `SGLD`, two for `PSGLD` and `CorrectedLangevin`,
    and three for `Metropolis`. Each chain holds up to three states, and each that is taking a step
    about eight more copies. Chains that would pass 70% of the memory take turns, and wait in the
    folder for temporary files. The limits are 2³¹ − 1 weights, and 2³⁰ numbers in traces that are
    not saved to disk.

    Ctrl-C raises `Interrupted`, which holds the draws so far.

    Args:
        loss: `loss(params)` gives a scalar. With `data` it is `loss(params, batch)`, and may give
            a loss for each example, of which the mean is taken. With `takes_key`, a fresh random
            key comes last. It may return a pair of that and a dictionary of auxiliary values,
            which become traces. Those of `CorrectedLangevin` come from the exact loss.
        params: w*: a pytree of floating-point arrays, or a whole Equinox or Flax NNX model, of
            which the trainable arrays are sampled. The loss gets it in the same form.
        sampler: `CorrectedLangevin`, `Metropolis`, `SGLD` or `PSGLD`.
        steps: The length of each chain. Give it if you need many draws of an observable, since
            chains stay short where Gaussian draws meet a tolerance.
        tolerance: In place of `steps`, the standard error to reach, as a share of the estimate.
            With neither, `CorrectedLangevin` reaches 0.1, and the others take 2,000 steps.
        save_to: A new or empty folder, to which traces stream. The chains are saved there every
            45 s, on Ctrl-C or SIGTERM, and at the end. The same call resumes them, and one with
            more steps extends them. Other weights, data, settings, functions or versions of JAX
            are refused. A memory map over 256 MiB is compared by a sample of its rows, and a
            function of the step by its first batch.
        progress: Whether to show a bar, or its label. By default a terminal or notebook has one.
        chains: Their number, by default 4. More chains leave the first ones as they were.
        seed: By default 0.
        data: A pytree of arrays with examples on the first axis. For `SGLD` and `PSGLD`, memory
            maps and NumPy arrays over a quarter of the device's memory stay on the host. For them
            it may also be a function `data(step)` or `data(step, chain)` that returns a batch,
            always the same one for the same arguments.
        batch_size: Examples to a gradient, drawn with replacement. By default, all.
        piece_size: The most examples that the loss gets at once. The results for a larger batch
            or for all the data are averaged over pieces, so the loss must be a mean.
        takes_key: Whether the loss takes a key, as for dropout or a simulator. An NNX model's own
            random streams then start afresh at each step.
        exact_loss: For `CorrectedLangevin`, what `loss` estimates. It gets all data and no key.
        mask: True for the weights to sample, which gives a weight-refined LLC. It has the form of
            `params`, or is plain dictionaries with the same names. One boolean may stand for a
            whole subtree. A leaf that is marked False may be anything.
        localization_scale: With `relative`, each tensor's distance from w* is measured in its own
            root mean square there, and a tensor of zeros is held still. By default, `absolute`.
        observables: Functions of the weights by name, each of which returns an array to record.
        example_losses: Sets of data by name, of which to record each example's loss.
        observe_every: Observables and examples' losses are recorded at steps 0, this, twice this
            and so on. By default, 1.
        generic_loss: The loss of a model that knows nothing, such as the logarithm of the number
            of classes. It enables the verdict `escapes`.
    """
    stopping, setup = (
        stopping_for(sampler, steps, tolerance),
        set_up(loss, params, sampler, **options),
    )
    return setup.runner(bar_label(progress, "sample"), save_to)(setup.chains, stopping)


def anneal(
    loss: Callable[..., Any],
    params: Pytree,
    nbetas: Iterable[float],
    localization: float,
    *,
    steps: int | None = None,
    tolerance: float | None = None,
    sampler_options: Mapping[str, float] | None = None,
    save_to: str | Path | None = None,
    progress: bool | None = None,
    **options: Any,
) -> "pd.DataFrame":
    """The LLC and the local free energy over a range of nβ, from one set of chains that cools.

    The free energy is −log E exp(−nβ (L − L(w*))), under the localization's Gaussian.

    It returns a frame with `nbeta`, `localization`, `llc`, `llc_stderr`, `free_energy`,
    `free_energy_stderr`, `verdict` and `note`.

    Args:
        loss: As for `sample`.
        params: As for `sample`.
        nbetas: The values of nβ that get a row.
        localization: The precision of the Gaussian that holds chains near w*.
        steps: The length of the chains at each nβ.
        tolerance: In place of `steps`, as for `sample`.
        sampler_options: Further settings of `CorrectedLangevin`.
        save_to: A folder, which gets a folder of chains for each nβ. The same call resumes them.
        progress: Whether to show a bar for each nβ.
        options: The other keywords of `sample`.
    """
    import pandas as pd

    if isinstance(nbetas, str) or not isinstance(nbetas, Iterable) or not (nbetas := list(nbetas)):
        raise UserError(f"nbetas must be a list of one or more numbers, not {nbetas!r}")
    sampler = with_options(CorrectedLangevin(1.0, localization), sampler_options or {})
    for nbeta in nbetas:
        check_sampler(sampler._replace(nbeta=nbeta))
    stopping, setup = (
        stopping_for(sampler, steps, tolerance),
        set_up(loss, params, sampler, **options),
    )
    wanted = sorted(set(map(float, nbetas)))

    def run(chains: Chains) -> Chains:
        name = f"nbeta={chains.scale.nbeta:.9g}"
        # Each rung starts where the last one ended, so it depends on the ladder and its lengths.
        ladder = {"nbetas": wanted, "steps": stopping.steps, "tolerance": stopping.tolerance}
        runner = setup.runner(bar_label(progress, name), subfolder(save_to, name), **ladder)
        return runner(chains, stopping)

    rungs = anneal_chains(setup.chains.opened(quiet_pacer(MAX_BLOCK)), wanted, run)
    return pd.DataFrame(
        {
            "nbeta": rung.chains.scale.nbeta,
            "localization": float(localization),
            "llc": rung.result.llc,
            "llc_stderr": rung.result.stderr,
            "free_energy": rung.free_energy,
            "free_energy_stderr": rung.free_energy_stderr,
            "verdict": rung.result.verdict,
            "note": rung.result.note,
        }
        for rung in rungs
    )
