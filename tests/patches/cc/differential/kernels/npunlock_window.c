// f16[-4,4] f16[-4,4] -> f16 within 1e-3
#define MLIBM_DEFINE_LINK_COMPAT 1
#include <npunlock/npu3720_kernel.h>

ACT_ABI_ALWAYS_INLINE unsigned clamped(int index, unsigned count) {
    return index < 0 ? 0 : (unsigned)index >= count ? count - 1 : (unsigned)index;
}

void controlled_act(unsigned layerParams) {
    act_abi_invocation call;
    ACT_ABI_LOAD_OUTPUT_INVOCATION32_OR_RETURN(layerParams, 2, call);
    const __fp16 *x = ACT_ABI_INPUT_PTR32(const __fp16, call, 0), *gate = ACT_ABI_INPUT_PTR32(const __fp16, call, 1);
    __fp16 *y = ACT_ABI_OUTPUT_PTR32(__fp16, call, 2);
    for (unsigned i = 0; i < call.element_count; i++) {
        float sum = 0;
        for (int tap = -2; tap <= 2; tap++) sum += x[clamped((int)i + tap, act_abi_dimension(&call, 0))];
        y[i] = sum * 0.2f * tanhf(gate[i]);
    }
}
