"""The ACT-SHAVE core: machine code is translated into steps, which run as native code.

`operations` and the modules named after the units say what each instruction means, once. `issue`
combines the slots of a packet, `translate` lays packets out in time, `codegen` and `jit` make the
steps native, and `core` runs a call.
"""
