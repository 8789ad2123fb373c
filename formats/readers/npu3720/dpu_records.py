"""DPU records. Names are from `vpu_nce_hw_37xx.h` in intel/linux-npu-driver."""

from __future__ import annotations

import construct as c

from blobkit.formats.layout import Record, bits
from blobkit.formats.readers.dpu_fields import ARITHMETIC_FIELDS
from blobkit.formats.readers.npu3720.records import BARRIER_FIELDS

_WORD = c.Int32ul

INVARIANT = Record(
    "DPU invariant",
    304,
    "se_sp_addr" / _WORD[8],
    "se_sp_size_0" / bits(4, sp_seg_size=14, se_seg_size=18),
    "se_sp_size_rest" / _WORD[2],
    "z_config" / bits(4, se_z_split=4, num_ses_in_z_dir=9, cm_sp_pattern=16, z_reserved=2, addr_format_sel=1),
    "kernel_pad_cfg"
    / bits(
        4,
        mpe_assign=1,
        pad_enables=4,
        kernel_y=4,
        kernel_x=4,
        wt_plt_cfg=2,
        act_dense=1,
        wt_dense=1,
        stride_y_en=1,
        stride_y=3,
        dynamic_bw_en=1,
        dw_wt_sp_ins=1,
        layer1_wt_sp_ins=1,
        layer1_cmp_en=1,
        pool_opt_en=1,
        kernel_unused=3,
        sp_se_tbl_segment=1,
        rst_ctxt=1,
    ),
    "weight_size_placeholder" / _WORD,
    "weight_num_placeholder" / _WORD,
    "weight_start" / _WORD,
    "tensor_size0" / bits(4, tensor_size_x=14, tensor_size_y=14),
    "tensor_size1" / bits(4, tensor_size_z=14),
    "tensor_start" / _WORD,
    "tensor_mode"
    / bits(
        4, wmode=4, amode=4, stride=3, zm_input=1, dw_input=1, cm_input=1, workload_operation=2, pad_value=16
    ),
    "elop_sparsity_addr" / _WORD,
    "elop_se_addr" / _WORD,
    "elops_wload" / bits(4, elop_wload=1, wload_kinds=3, pool_wt_data=16, wload_unused=6, pool_wt_rd_dis=1),
    "act_offset" / _WORD[4],
    "base_offset_a" / _WORD,
    "base_offset_b" / _WORD,
    "wt_offset" / _WORD,
    "odu_cfg"
    / bits(
        4,
        odu_dtype=4,
        odu_reserved_0=1,
        sp_value=8,
        sp_out_en=1,
        odu_reserved_1=1,
        write_sp=1,
        write_pt=1,
        write_ac=1,
        odu_mode=2,
        odu_grid=1,
        odu_swizzle_key=3,
        odu_reserved_2=1,
        nthw=2,
        permutation=3,
    ),
    "odu_be_size" / _WORD,
    "odu_be_cnt" / _WORD,
    "se_size" / _WORD,
    "te_dim0" / bits(4, te_dim_y=13, te_dim_z=13),  # each one less than the length
    "te_dim1" / bits(4, te_dim_x=13),
    "pt_base" / _WORD,
    "sp_base" / _WORD,
    "base_ptr_a" / _WORD,
    "base_ptr_b" / _WORD,
    "base_adr" / _WORD[4],
    *(
        f"odu_cast_{k}" / bits(4, **{f"cast_enable_{k}": 1, f"cast_reserved_{k}": 3, f"cast_offset_{k}": 28})
        for k in range(3)
    ),
    *ARITHMETIC_FIELDS,
    "reserved_dc" / _WORD[2],
    "ppe_scale_hclamp" / _WORD,
    "ppe_scale_lclamp" / _WORD,
    "reserved_ec" / _WORD,
    "ppe_misc" / bits(4, misc_unused=6, ppe_fp16_ftz=1, ppe_fp16_clamp=1, ppe_i32_convert=2),
    "ppe_fp_bias" / c.Float32l,
    "ppe_fp_scale" / c.Float32l,
    "ppe_fp_prelu" / c.Float32l,
    "ppe_fp_cfg" / bits(4, ppe_fp_convert=3, ppe_fp_bypass=1, ppe_bf16_round=1, ppe_fp_prelu_en=1),
    "hwp_cmx_base_offset" / c.Int32sl,
    *BARRIER_FIELDS,
    "variant_count" / c.Int16ul,
    "cluster" / c.Int8ul,
    "is_cont_conv" / c.Int8ul,
    "dpu_prof_mode" / c.Int8ul,
    "pad" / c.Bytes(3),
)
VARIANT = Record(
    "DPU variant",
    64,
    "workload_size0" / bits(4, workload_size_x=14, workload_size_y=14),
    "workload_size1"
    / bits(4, workload_size_z=14, pad_count_up=3, pad_count_left=3, pad_count_down=3, pad_count_right=3),
    "workload_start0" / bits(4, workload_start_x=14, workload_start_y=14),
    "workload_start1" / bits(4, workload_start_z=14),
    "offset_addr"
    / bits(
        4,
        nthw_ntk=2,
        bin_cfg=1,
        conv_cond=1,
        dense_se=1,
        idx_quad=1,
        swizzle_key=3,
        clocks_and_statistics=18,
        wt_swizzle_key=3,
        wt_swizzle_sel=1,
    ),
    "te_end0" / bits(4, te_end_y=13, te_end_z=13),
    "te_end1" / bits(4, te_end_x=13),
    "te_beg0" / bits(4, te_beg_y=13, te_beg_z=13),
    "te_beg1" / bits(4, te_beg_x=13),
    "weight_size" / _WORD,
    "weight_num" / _WORD,
    "invariant" / _WORD,
    "invariant_index" / _WORD,
    "weight_table_offset" / _WORD,
    "wload_id" / c.Int32sl,
    "cluster" / c.Int8ul,
    "pad" / c.Bytes(3),
)
