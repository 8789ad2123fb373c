"""The C library through ctypes. Each prototype is read from the header, so the header is under test too."""

import ctypes
import re
from ctypes import byref, c_char_p, c_int32, c_size_t, c_uint32, c_void_p

import numpy as np

RESULTS = {"void": None, "blobkit_status": c_int32, "uint32_t": c_uint32, "size_t": c_size_t}


def c_type(declaration):
    if "*" in declaration:
        return c_char_p if declaration.strip().startswith("const char") else c_void_p
    return RESULTS[declaration.split()[0]]


def prototypes(header):
    return re.findall(r"^BLOBKIT_API ([\w *]+?)blobkit_(\w+)\((.*?)\);", header, re.M | re.S)


class Library:
    def __init__(self, files):
        self.files, self.header = files, files["header"].read_text()
        self.dll = ctypes.CDLL(str(files["library"]))
        for result, name, parameters in prototypes(self.header):
            function = getattr(self.dll, f"blobkit_{name}")
            function.restype = c_type(result)
            function.argtypes = [c_type(one) for one in parameters.split(",") if one != "void"]
            setattr(self, name, function)


class Failure(Exception):
    """Its text is the status's name and the session's message."""


class Session:
    def __init__(self, library, python=None):
        self.c, self.handle = library, c_void_p()
        assert library.session_create(python and str(python).encode(), byref(self.handle)) == 0

    def close(self):
        self.c.session_release(self.handle)

    @property
    def message(self):
        return self.c.session_message(self.handle).decode()

    def check(self, status):
        if status:
            raise Failure(f"{self.c.status_name(status).decode()}: {self.message}")

    def handle_from(self, name, /, *buffers, custom=(), **named):
        options, result = c_void_p(), c_void_p(1)
        assert self.c.options_create(byref(options)) == 0
        for key, values in named.items():
            for value in values if isinstance(values, list) else [values]:
                assert self.c.options_add(options, key.encode(), str(value).encode()) == 0
        for selector, source in custom:
            assert self.c.options_add_custom(options, selector.encode(), source, len(source)) == 0
        pairs = [part for buffer in buffers for part in (buffer, len(buffer or b""))]
        status = getattr(self.c, name)(self.handle, *pairs, options, byref(result))
        self.c.options_release(options)
        assert (result.value is None) == bool(status)
        self.check(status)
        return result

    def call(self, name, /, *buffers, **options):
        buffer = self.handle_from(name, *buffers, **options)
        data = ctypes.string_at(self.c.buffer_data(buffer), self.c.buffer_size(buffer) + 1)
        self.c.buffer_release(buffer)
        assert data[-1] == 0
        return data[:-1]

    def load(self, blob, **options):
        return self.handle_from("program_load", blob, **{"backend": "emulator", **options})

    def run(self, program, inputs, outputs):
        arguments = []
        for arrays in (inputs, outputs):
            pointers = (c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
            arguments += [
                pointers,
                (c_size_t * len(arrays))(*(array.nbytes for array in arrays)),
                len(arrays),
            ]
        self.check(self.c.program_run(program, *arguments))
        return outputs

    def run_once(self, blob, x):
        program = self.load(blob)
        try:
            return self.run(program, [x], [np.zeros_like(x)])[0]
        finally:
            self.c.program_release(program)
