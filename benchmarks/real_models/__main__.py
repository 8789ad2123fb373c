"""Run real models on the emulator for each chip, beside OpenVINO on the CPU, and write the manual's table.

Whatever is already in the folder is kept, so a run that was stopped goes on where it was.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.real_models.catalogue import CHIPS, FORMS, MODELS, Row
from benchmarks.real_models.table import describe, is_within_targets, table, write_page
from blobkit._base.files import write_atomic

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "wiki" / "real-models.md"
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def child(python, module, *arguments):
    command = [python, "-m", f"benchmarks.real_models.{module}", *map(str, arguments)]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | _ONE_THREAD, capture_output=True, text=True, check=False
    )
    if done.returncode:
        sys.exit(f"{done.stderr[-3000:]}\n`{' '.join(command)}` failed.")
    return done.stdout


def step(name, row):
    output = child(sys.executable, "measure", name, row.folder, row.model, row.form, row.chip)
    return json.loads(output.splitlines()[-1])


def export(row, python):
    for form in ("fp16", row.form):  # the other forms are made from FP16
        if not Row(row.folder, row.model, form).ir.exists():
            child(python, "export", row.folder, row.model, form)


def is_done(row, again):
    if again == "all" or not row.result.exists():
        return False
    return again is None or is_within_targets(row, json.loads(row.result.read_text()))


def measure(rows, options):
    """Rows of one model and form, which share a run on the CPU."""
    export(rows[0], options.export_with)
    cpu = step("cpu", rows[0])
    for row in rows:
        result = {} if row.blob.exists() else step("compile", row)
        if not result and options.compile_only:
            print(f"{row}: compiled", flush=True)
            continue
        result = cpu | (result or step("emulate", row))
        write_atomic(row.result, json.dumps(result).encode())
        print(f"{row}: {describe(result)}", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.real_models", description=__doc__)
    parser.add_argument("folder", type=Path, help="for the models, blobs and results: about 12 GB")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--chips", nargs="+", choices=CHIPS, default=CHIPS)
    parser.add_argument("--again", choices=("missed", "all"), help="measure these rows anew")
    parser.add_argument("--compile-only", action="store_true")
    parser.add_argument(
        "--export-with",
        default=sys.executable,
        metavar="PYTHON",
        help="an interpreter that has torch, transformers, nncf and scikit-image",
    )
    parser.add_argument("--write", action="store_true", help="put the table into wiki/real-models.md")
    options = parser.parse_args()
    folder = options.folder.absolute()
    for form in options.forms:
        for model in (name for name in options.models if form in MODELS[name].forms):
            rows = [Row(folder, model, form, chip) for chip in options.chips]
            if rows := [row for row in rows if not is_done(row, options.again)]:
                measure(rows, options)
    print(f"\n{table(folder)}")
    if options.write:
        write_page(PAGE, table(folder, PAGE))


if __name__ == "__main__":
    main()
