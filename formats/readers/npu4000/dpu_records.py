"""DPU records. Names are from `vpu_nce_hw_40xx.h` and `vpu_nnrt_api_40xx.h` in intel/linux-npu-driver."""

from __future__ import annotations

import construct as c

from blobkit.formats.layout import Record, bits
from blobkit.formats.readers.dpu_fields import ARITHMETIC_FIELDS
from blobkit.formats.readers.npu4000.records import BARRIER_FIELDS

_WORD = c.Int32ul
HALO_REGIONS = 6

INVARIANT = Record(
    "DPU invariant",
    352,
    "cmx_slice_low_addr" / _WORD[4],
    "cmx_slice_size" / _WORD,
    "se_addr" / _WORD,
    "sparsity_addr" / _WORD,
    "se_size" / _WORD,
    "z_config"
    / bits(
        4,
        se_z_split=4,
        num_ses_in_z_dir=9,
        cm_sp_pattern=16,
        npo2_se_z_split_enable=1,
        z_reserved=1,
        addr_format_sel=1,
    ),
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
    "tensor_size0" / bits(4, tensor_size_x=14, tensor_size_y=14),
    "tensor_size1" / bits(4, tensor_size_z=14, npo2_se_size=9, tensor_cmp_size=4, tensor_cmp_offset=4),
    "tensor_start" / _WORD,
    "tensor_mode"
    / bits(
        4, wmode=4, amode=4, stride=3, zm_input=1, dw_input=1, cm_input=1, workload_operation=2, pad_value=16
    ),
    "elops_sparsity_addr" / _WORD,
    "elops_se_addr" / _WORD,
    "elops_wload"
    / bits(
        4,
        elop_wload=1,
        seed_wload=1,
        fifo_wr_wload=1,
        elop_wload_type=1,
        pool_wt_data=16,
        elops_unused=6,
        pool_wt_rd_dis=1,
        elop_operation=3,
        repeat_dis=1,
    ),
    "act_offset" / _WORD[4],
    "base_offset_a" / _WORD,
    "base_offset_b"
    / bits(
        4,
        base_offset2=9,
        base_offset3=9,
        dw_opt_offset=6,
        dw_opt_en=1,
        dw_3x3s1_opt_dis=1,
        wt_dense_opt_en=1,
        small_hw_opt_en=1,
        idu_cmx_mux_mode=2,
    ),
    "wt_offset" / _WORD,
    "odu_cfg"
    / bits(
        4,
        odu_dtype=3,
        wcb_ac_mode=1,
        wcb_sp_mode=1,
        sp_value=8,
        sp_out_en=1,
        cmx_port_muxing_disable=1,
        write_sp=1,
        write_pt=1,
        write_ac=1,
        odu_mode=2,
        odu_grid=1,
        odu_swizzle_key=3,
        wl_bp_on_start_en=1,
        nthw=2,
        permutation=3,
        wcb_stall_avoidance=1,
        wcb_bypass=1,
    ),
    "odu_be_size" / _WORD,
    "odu_be_cnt" / _WORD,
    "odu_se_size" / _WORD,
    "te_dim0" / bits(4, te_dim_y=13, te_dim_z=13),
    "te_dim1" / bits(4, te_dim_x=13),
    "pt_base" / _WORD,
    "sp_base" / _WORD,
    *ARITHMETIC_FIELDS,
    "ppe_scale_hclamp" / _WORD,
    "ppe_scale_lclamp" / _WORD,
    "ppe_misc"
    / bits(
        4,
        ppe_mode=2,
        ppe_rnd_fd=2,
        ppe_rnd_int=2,
        ppe_fp16_ftz=1,
        ppe_fp16_clamp=1,
        ppe_i32_convert=2,
        ppe_sb_dtype=2,
        ppe_mult2_mode=1,
    ),
    "ppe_fp_bias" / c.Float32l,
    "ppe_fp_scale" / c.Float32l,
    "ppe_fp_prelu" / c.Float32l,
    "ppe_fp_cfg" / bits(4, ppe_fp_convert=3, ppe_fp_bypass=1, ppe_bf16_round=1, ppe_fp_prelu_en=1),
    "odu_ac_base" / _WORD,
    "hwp_ctrl"
    / bits(4, hwp_en=1, hwp_stat_mode=3, local_timer_en=1, local_timer_rst=1, hwp_reserved=10, unique_id=16),
    "hwp_cmx_mem_addr" / _WORD,
    "odu_cast" / _WORD[3],
    "tensor2_start" / _WORD,
    "ppe_lut" / bits(4, ppe_lut_ptr=16, lut_unused=2, ppe_lut_ptr_force=1),
    "nvar_tag" / _WORD,
    "pallet" / c.Int16ul[16],
    "se_sp_addr" / _WORD[6],
    "se_sp_size" / _WORD[2],
    *BARRIER_FIELDS,
    "reserved_150" / c.Bytes(8),
    "variant_count" / c.Int16ul,
    "cluster" / c.Int8ul,
    "pad" / c.Bytes(5),
)


def _halo(n: int) -> tuple[object, ...]:
    words = {
        "a": {"sp_adr_offset": 22, "tile_select": 7, "reserved": 2, "enable": 1},
        "b": {"ac_adr_offset": 22, "target_width_lsb": 10},
        "c": {"begin_x": 13, "begin_y": 13, "target_width_msb": 4},
        "d": {"end_x": 13, "end_y": 13},
    }
    return tuple(
        f"halo_region_{n}{word}" / bits(4, **{f"halo_{name}_{n}": width for name, width in widths.items()})
        for word, widths in words.items()
    )


VARIANT = Record(
    "DPU variant",
    224,
    "invariant_tag" / bits(4, invar_ptr=16, var_tag=16),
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
        clocks_and_statistics=9,
        se_only_en=1,
        shave_l2_cache_en=1,
        idu_dbg_en=2,
        sb_read_en=1,
        tensor2_act_dense=1,
        offset_reserved=3,
        wt_swizzle_key=3,
        wt_swizzle_sel=1,
        gif_clk_en=1,
    ),
    "hwp_wload_id" / _WORD,
    "var_cfg"
    / bits(
        4,
        var_reserved=8,
        invar_lut_rd_en=1,
        invar_line_cnt_en=1,
        invar_line_cnt_cnt=4,
        invar_lptr_force=1,
        next_sram_job_valid=1,
        next_sram_job_addr=16,
    ),
    "wait_mask" / c.Int64ul,  # cbarrier
    "wait_mask_hi" / c.Int64ul,
    "post_mask" / c.Int64ul,  # pbarrier
    "post_mask_hi" / c.Int64ul,
    *(field for n in range(HALO_REGIONS) for field in _halo(n)),
    "dpu_cfg" / _WORD,
    "te_beg0" / bits(4, te_beg_y=13, te_beg_z=13),
    "te_beg1" / bits(4, te_beg_x=13),
    "te_end0" / bits(4, te_end_y=13, te_end_z=13),
    "te_end1" / bits(4, te_end_x=13),
    "weight_size" / _WORD,
    "weight_num" / _WORD,
    "weight_start" / _WORD,
    "invariant" / c.Int64ul,
    "invariant_index" / _WORD,
    "reserved_cc" / c.Bytes(13),
    "pad" / c.Bytes(7),
)
