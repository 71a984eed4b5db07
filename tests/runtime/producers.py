"""Small tensor libraries over NumPy memory, which speak only one exchange protocol."""

import ctypes

import numpy as np

_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)

# Byte offsets in DLManagedTensorVersioned, from dlpack.h.
FIELDS = {
    "major": (0, ctypes.c_uint32),
    "flags": (24, ctypes.c_uint64),
    "data": (32, ctypes.c_uint64),
    "device_type": (40, ctypes.c_int32),
    "device_id": (44, ctypes.c_int32),
    "code": (52, ctypes.c_uint8),
    "lanes": (54, ctypes.c_uint16),
    "strides": (64, ctypes.c_uint64),
    "byte_offset": (72, ctypes.c_uint64),
}


class Capsules:
    """NumPy's own versioned capsules, with some fields overwritten. `on_stream` sees each consumer's stream."""

    def __init__(self, array, on_stream=lambda stream: None, **fields):
        self.array, self.on_stream, self.fields = array, on_stream, fields

    def __dlpack_device__(self):
        return self.fields.get("device_type", 1), self.fields.get("device_id", 0)

    def __dlpack__(self, *, stream=None, max_version=None):
        self.on_stream(stream)
        capsule = self.array.__dlpack__(max_version=max_version)
        address = _pointer_of(capsule, b"dltensor_versioned")
        for name, value in self.fields.items():
            offset, ctype = FIELDS[name]
            ctype.from_address(address + offset).value = value
        return capsule


class OldCapsules:
    """A producer from before DLPack 1.0."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class Interface:
    def __init__(self, array, **entries):
        self.array = array
        self.__cuda_array_interface__ = {**array.__array_interface__, "stream": None, **entries}


def floats(*values):
    return np.array(values, np.float32)
