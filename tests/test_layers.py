import re
from pathlib import Path

import pytest

import citc_jax

LAYERS = [
    "errors",
    "timing",
    "pacing",
    "parallel",
    "slt",
    "world",
    "agent",
    "runs",
    "analysis",
    "bench",
    "cli",
]
PACKAGE = Path(citc_jax.__file__).parent


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_only_to_earlier_layers(layer):
    files = [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]
    assert files
    used = set(
        re.findall(r"(?:from|import) citc_jax\.(\w+)", "".join(f.read_text() for f in files))
    )
    assert used <= set(LAYERS[: LAYERS.index(layer) + 1])
