"""One-line kernels for the tests of the host build."""

import numpy as np

from blobkit._base.clang import CSource
from blobkit.oracle.host import build_host_kernel
from blobkit.oracle.staging import stage

C_TYPES = {np.float32: "float", np.float64: "double", np.int32: "int"}


def elementwise(body, prelude="", kind="float"):
    """`body` runs for each i below n, with the input in x and the output in y."""
    return CSource(f"""{prelude}
        #include <blobkit/kernel.h>
        BLOBKIT_KERNEL(args) {{
            {kind} *x = bk_data(args, 0), *y = bk_data(args, 1);
            for (int i = 0, n = bk_count(args, 1); i < n; i++) {{ {body} }}
        }}""")


def evaluate(body, x, prelude="", kind=None):
    staged = stage([x], [x])
    build_host_kernel(elementwise(body, prelude, kind or C_TYPES[x.dtype.type])).run(
        staged.memory, staged.call
    )
    return staged.outputs[0]
