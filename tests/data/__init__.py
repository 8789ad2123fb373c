"""Small blobs from Intel's compiler, which make_blobs.py makes."""

from pathlib import Path

from blobkit import samples
from blobkit.formats.kernels.kernel_elf import write_kernel_elf
from blobkit.formats.shave.assembler import assemble

BLOBS = {
    path.stem: path for folder in (Path(__file__).parent, samples.FOLDER) for path in folder.glob("*.blob")
}
RETURN_AT_ONCE = write_kernel_elf(assemble("BRU.JMP i30\nNOP 6"))
