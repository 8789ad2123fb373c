"""Run the benchmarks, each in its own process: `python -m benchmarks [NAME ...]`.

They need `blobkit setup`, and some of them MiniLM's path in BLOBKIT_TEST_MINILM.
"""

import os
import subprocess
import sys
from pathlib import Path

MINILM = os.environ.get("BLOBKIT_TEST_MINILM")
BENCHMARKS = {
    "main_job": [],
    "kernel_cycles": [],
    "tuned_kernels": [],
    "data_movement": [],
    "emulator_speed": [],
    "large_blob": [MINILM],
    "model_checks": ["--minilm", MINILM],
    "planted_faults": [MINILM, "--shape", "1,32"],
    "device_overhead": [],
    "probe_rate": ["--examples", "150"],
    "model_probe_rate": [],
}

names = sys.argv[1:] or BENCHMARKS
failed = False
if unknown := [name for name in names if name not in BENCHMARKS]:
    sys.exit(f"Unknown benchmark {unknown[0]}. Choose from {', '.join(BENCHMARKS)}.")
for name in names:
    print(f"\n## {name}\n", flush=True)
    if None in BENCHMARKS[name]:
        print("Left out: BLOBKIT_TEST_MINILM is not set.")
        continue
    command = [sys.executable, "-m", f"benchmarks.{name}", *BENCHMARKS[name]]
    failed |= bool(subprocess.run(command, cwd=Path(__file__).parent.parent, check=False).returncode)
sys.exit(failed)
