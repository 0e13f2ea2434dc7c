#!/usr/bin/env bash
# The sweep behind docs/findings/demo.md. Run it again to resume.
set -euo pipefail
sweep() { citc sweep --run_dir="${RUN_DIR:-runs/demo_sweep}" "$@"; }
estimate() { sweep --stages=estimate --alphas=0.4 --gammas=0.95 "$@"; }

sweep --stages=train --preset=demo --protocol=published --chains=2 --alphas=0.3,0.4 --gammas=0.93,0.95,0.97 --seeds=0-3
estimate
estimate --llc_alpha=0 --llc_gamma=0.98
estimate --llc_alpha=0.5 --llc_gamma=0.98
estimate --seeds=0-1 --checkpoints=10,20,40,100,220,320,400,450,630,710,890,1000,1120,2000
sweep --stages=report
