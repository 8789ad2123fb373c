"""What each bit of a DPU record is taken for."""

from __future__ import annotations

from blobkit.formats.readers import dpu_fields as shared
from blobkit.formats.readers.accounts import Account
from blobkit.formats.readers.npu3720.dpu_records import INVARIANT, VARIANT

INVARIANT_ACCOUNT = Account(
    INVARIANT,
    modelled=f"""{shared.MODELLED}
        se_sp_addr sp_seg_size se_seg_size sp_se_tbl_segment weight_start base_adr
        wait_mask post_mask start_after
        cast_enable_0 cast_enable_1 cast_enable_2 cast_offset_0 cast_offset_1 cast_offset_2
    """,
    inert={
        **shared.INERT,
        "The sizes of later segments. The second is the last (`SetupInvariant_SOH`).": "se_sp_size_rest",
        "For a table of storage elements as output, which is refused (`Setup_Output_SOH`).": (
            "base_ptr_a base_ptr_b"
        ),
        "Profiling (`vpu_nnrt_api_37xx.h`).": "hwp_cmx_base_offset dpu_prof_mode",
        "The tile of its input. Addresses name their tiles, and variants the DPU (`dpu.cpp`).": "cluster",
    },
    limited={
        **shared.LIMITED,
        "base_offset_b": (0x602,),
        "amode": (0, 1, 2, 3, 6),
        "wmode": (0, 1, 2, 3, 6),
        "workload_operation": (0, 2),
    },
    features={**shared.FEATURES, "a continued convolution": "is_cont_conv", "a palette": "wt_plt_cfg"},
)
VARIANT_ACCOUNT = Account(
    VARIANT,
    modelled=f"{shared.VARIANT_MODELLED} weight_table_offset invariant_index cluster",
    inert={
        **shared.VARIANT_INERT,
        "The slot that the firmware copies the invariant to (`vpu_nnrt_api_37xx.h`).": "invariant",
        "Profiling (`vpu_nnrt_api_37xx.h`).": "wload_id",
    },
    limited=shared.VARIANT_LIMITED,
    features=shared.VARIANT_FEATURES,
)
