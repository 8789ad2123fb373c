"""A few of Intel's NPU3720 kernels that between them use every form and packet shape that all 380 use.

Slow checks run on these; `pytest --every-kernel` runs them on all. `python -m tests.kernel_sample` chooses
the sample again, for a new release of Intel's compiler or a new table of forms.
"""

from pathlib import Path

NAMES = Path(__file__).with_suffix(".txt")


def features(kernel):
    from blobkit.formats.shave.flow import code_packets
    from blobkit.formats.shave.isa import instruction_set

    found = set()
    for packet in code_packets(kernel, instruction_set("3720")):
        found |= {id(slot.form) for slot in packet.slots}
        found |= {("padding", packet.padding), ("cycles", packet.cycles, bool(packet.slots))}
    return found


def choose(kernels):
    """A greedy cover that prefers short kernels, since the checks take time by the byte."""
    has = {name: features(kernel) for name, kernel in kernels.items()}
    wanted = set().union(*has.values())
    chosen = []
    while wanted:
        best = max(has, key=lambda name: len(has[name] & wanted) / len(kernels[name].text) ** 0.7)
        chosen.append(best)
        wanted -= has[best]
    for name in sorted(chosen, key=lambda name: -len(kernels[name].text)):
        if has[name] <= set().union(*(has[other] for other in chosen if other != name)):
            chosen.remove(name)
    return sorted(chosen)


def main():
    from blobkit.formats.kernels.kernel_elf import read_kernel_elf
    from blobkit.formats.kernels.library import extract_kernels
    from blobkit.intel.install import DEFAULT_VERSION, find_installation

    installation = find_installation(DEFAULT_VERSION)
    if installation is None:
        raise SystemExit("Run `blobkit setup` first.")
    images = extract_kernels(installation.compiler_library)
    names = choose({name: read_kernel_elf(image) for name, image in images.items() if "_3720xx" in name})
    NAMES.write_text("".join(f"{name}\n" for name in names), encoding="ascii", newline="\n")


if __name__ == "__main__":
    main()
