"""Named sets of settings."""

from citc_jax.config.settings import Settings
from citc_jax.errors import require_known

PRESETS = {
    "paper": Settings(),
    "demo": Settings.of(
        grid_size=8,
        alpha=0.4,
        gamma=0.95,
        steps=2000,
        num_envs=4800,
        learning_rate=2e-4,
        chains=4,
        published_steps=1000,
        burn_in_fraction=0.5,
        llc_num_envs=1200,
    ),
    "smoke": Settings.of(
        grid_size=5,
        alpha=0.4,
        gamma=0.9,
        horizon=16,
        steps=20,
        num_envs=128,
        learning_rate=1.5e-4,
        chains=2,
        published_steps=20,
        burn_in_fraction=0.5,
        llc_num_envs=64,
    ),
}


def preset_settings(name: str) -> Settings:
    require_known("preset", name, PRESETS)
    return PRESETS[name]
