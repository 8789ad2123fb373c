import json
from pathlib import Path

from blobkit import probes
from blobkit.cli import main

KERNELS = Path(__file__).parent / "kernels"
SAMPLE_REPORT = Path(__file__).parent / "report_v1.json"


def reference(name):
    return f"{KERNELS / 'references.py'}:{name}"


def subject(name, bug=False, **settings):
    defaults = {"against": reference(name), "backend": "emulator", "max_elements": 600}
    return probes.Subject(KERNELS / f"{name}.c", definitions=["BUG"] * bug, **defaults | settings)


def run_json(capsys, *arguments):
    code = main([*map(str, arguments), "--json"])
    return code, json.loads(capsys.readouterr().out)
