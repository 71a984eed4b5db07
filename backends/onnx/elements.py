"""Each dtype as ONNX and NumPy know it."""

import ml_dtypes
import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from lanewise.core.dtypes import DType


def numpy_dtype(dtype: DType) -> np.dtype[np.generic]:
    return np.dtype(ml_dtypes.bfloat16 if dtype is DType.BFLOAT16 else dtype.value)


ELEMENT_TYPES: dict[DType, int] = {dtype: np_dtype_to_tensor_dtype(numpy_dtype(dtype)) for dtype in DType}
