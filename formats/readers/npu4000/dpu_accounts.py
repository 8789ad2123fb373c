"""What each bit of a DPU record is taken for."""

from __future__ import annotations

from blobkit.formats.readers import dpu_fields as shared
from blobkit.formats.readers.accounts import Account
from blobkit.formats.readers.npu4000.dpu_records import HALO_REGIONS, INVARIANT, VARIANT

_HALO = (
    "enable tile_select sp_adr_offset ac_adr_offset target_width_lsb target_width_msb "
    "begin_x begin_y end_x end_y"
)
_HALOS = " ".join(f"halo_{name}_{n}" for name in _HALO.split() for n in range(HALO_REGIONS))

INVARIANT_ACCOUNT = Account(
    INVARIANT,
    modelled=f"""{shared.MODELLED}
        se_addr sparsity_addr npo2_se_z_split_enable npo2_se_size tensor_cmp_size tensor2_start elop_operation
        wt_plt_cfg pallet odu_ac_base ppe_mode ppe_sb_dtype ppe_lut_ptr
    """,
    inert={
        **shared.INERT,
        "The same in every task (`dpu_invariant_rewriter.cpp`).": ("cmx_slice_low_addr cmx_slice_size"),
        "Its own address and number, for preemption (`NPUReg40XX/ops/dpu.cpp`).": "pad_value nvar_tag",
        "Turns a faster way of doing the same off (`ops.td` of the VPUIPDPU dialect).": "dw_3x3s1_opt_dis",
        "Which memory ports fetch operands (`setup_idu_cmx_mux_mode.cpp`).": "idu_cmx_mux_mode",
        "A faster fetch of weights. Observed: the table's offsets still lead to them.": "wt_dense_opt_en",
        "Loads the function table again, which the emulator always does.": "ppe_lut_ptr_force",
        "Profiling (`vpu_nce_hw_40xx.h`).": "hwp_en hwp_stat_mode hwp_cmx_mem_addr unique_id",
        "Its variants' barriers count (`lower_to_registers.hpp`).": "wait_mask post_mask start_after",
    },
    limited={
        **shared.LIMITED,
        "amode": (0, 1, 2, 3, 6, 8, 9),
        "wmode": (0, 1, 2, 3, 6, 8, 9),
        "workload_operation": (0, 2, 3),
        "elop_operation": (0, 1, 2),
        "ppe_mode": (0, 1, 2),
        "ppe_sb_dtype": (0, 2),  # 2: the table's scales and biases are FP32
    },
    features={
        **shared.FEATURES,
        "an unknown elementwise operation": "elop_operation",
        "an unknown post-processing mode": "ppe_mode",
    },
)
VARIANT_ACCOUNT = Account(
    VARIANT,
    modelled=f"""{shared.VARIANT_MODELLED} {_HALOS}
        weight_start se_only_en sb_read_en tensor2_act_dense invariant
        wait_mask post_mask next_sram_job_valid next_sram_job_addr
    """,
    inert={
        **shared.VARIANT_INERT,
        "Its invariant again, and when to load that (`dpu_variant_rewriter.cpp`).": (
            "invar_ptr invariant_index invar_lptr_force invar_lut_rd_en"
        ),
        "Start bits, and its own address and number (`dpu_variant_rewriter.cpp`).": "dpu_cfg var_tag",
        "Profiling (`vpu_nce_hw_40xx.h`).": "hwp_wload_id",
    },
    limited=shared.VARIANT_LIMITED,
    features=shared.VARIANT_FEATURES,
)
