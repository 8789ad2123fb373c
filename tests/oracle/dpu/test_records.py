"""DPU records that ask for the impossible."""

import pytest

import blobkit
from blobkit.formats.blob import BlobFile
from blobkit.formats.readers.npu4000.dpu_records import VARIANT
from blobkit.oracle.emulator import emulate
from tests.data.later_chips import BLOBS
from tests.device.kernels import inputs_for
from tests.formats.readers.support import changed


def test_a_halo_without_width_is_a_fault():
    blob = BlobFile(BLOBS["4000"].read_bytes())
    variants = (site for site in blob.schedule.sites() if site.layout is VARIANT)
    site = next(s for s in variants if VARIANT.at(blob.elf.sections[s.section].data, s.offset).halo_enable_0)
    damaged = BlobFile(changed(blob, site, halo_ac_adr_offset_0=1, halo_target_width_lsb_0=0))
    with pytest.raises(blobkit.KernelFault, match=r"DPU task.*rows of no width"):
        emulate(damaged, inputs_for(damaged))
