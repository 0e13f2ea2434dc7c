"""`python -m citc_jax`."""

import sys

from citc_jax.cli.main import main

sys.exit(main())
