"""The arguments of a generated function, and the pointers that are made from them."""

import math
from collections.abc import Sequence
from functools import reduce

from msgspec.structs import replace

from lanewise.backends.triton.writer import Dimensions, Tile, Writer, constant
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.launch.manifest import Argument, Origin
from lanewise.core.launch.specialisation import ROUND, Assumptions
from lanewise.core.launch.views import ALIGNMENT


class Signature:
    """The kernel's own parameters come first. Other arguments are added when the body first needs them."""

    def __init__(self, writer: Writer, kernel: ir.Kernel, assumptions: Assumptions) -> None:
        self._writer = writer
        self._assumptions = assumptions
        self._kernel = kernel
        self._tensors = {tensor.name: (place, tensor) for place, tensor in enumerate(kernel.tensors)}
        self._arguments: dict[object, Argument] = {}
        # Triton has no use for a divisor past a vector's length, and telling such launches apart would cost compiling.
        self._longest_vector = ALIGNMENT // min((tensor.dtype.itemsize for tensor in kernel.tensors), default=1)
        for place, (tensor, hints) in enumerate(zip(kernel.tensors, assumptions.tensors, strict=True)):
            divisor = ALIGNMENT if hints.aligned else 1
            self._add(("parameter", tensor.name), tensor.name, tensor.dtype, "tensor", place, divisor=divisor)
        for place, scalar in enumerate(kernel.scalars):
            dtype = DType.INT32 if scalar.var.dtype is DType.BOOL else scalar.var.dtype.computed
            divisor = ROUND if scalar.name in assumptions.round_scalars else 1
            self._add(("parameter", scalar.name), scalar.name, dtype, "scalar", place, divisor=divisor)

    @property
    def arguments(self) -> tuple[Argument, ...]:
        return tuple(self._arguments.values())

    def parameter(self, name: str) -> Tile:
        argument = self._arguments["parameter", name]
        return Tile(argument.name, argument.dtype)

    def pointer(self, array: str, index: Sequence[Tile], axes: Dimensions) -> str:
        """Points to a tensor's elements, in a tile of these axes."""
        writer, hints, offsets = self._writer, self._assumptions.tensors[self._tensors[array][0]], []
        for dimension, position in enumerate(index):
            # A signed offset that is in bounds fits its width, whatever the index's own dtype.
            position = position.to(DType.INT64 if hints.wide else DType.INT32)
            stride = self._stride(array, dimension)
            offsets.append(writer.apply("mul", position, stride) if stride else position)
        offset = writer.broadcast(reduce(lambda a, b: writer.apply("add", a, b), offsets), axes)
        base = self.parameter(array).text
        if len(axes) < 2 or not writer.tiling.steers:
            return f"{base} + {offset.literal or offset.atom}"
        # Triton fails if it can fold a hinted pointer to a scalar. These zeros stop that, and cost no instruction.
        fastest = next((index[dimension].axes for dimension in hints.order if index[dimension].axes), axes)[-1]
        zeros = Tile(f"hidden_zeros({writer.tiling.sizes[fastest]})", DType.INT32, (fastest,)).to(offset.dtype)
        hint = [2 if axis == fastest else 1 for axis in axes]
        return f"tl.max_contiguous({base} + {writer.apply('add', offset, zeros).atom}, {hint})"

    def extent(self, array: str, dimension: int) -> Tile:
        place, tensor = self._tensors[array]
        declared = tensor.dimensions[dimension]
        if isinstance(declared, int):
            return constant(DType.INT32, declared)
        divisors = self._assumptions.tensors[place].extent_divisors
        key, name = ("extent", declared or (place, dimension)), declared or f"{array}_size{dimension}"
        return self._add(key, name, DType.INT32, "extent", place, dimension, divisors[dimension] if divisors else 1)

    def _stride(self, array: str, dimension: int) -> Tile | None:
        """None for a stride of one."""
        place = self._tensors[array][0]
        hints = self._assumptions.tensors[place]
        if dimension in hints.unit_strides:
            return None
        dtype = DType.INT64 if hints.wide else DType.INT32
        divisor = hints.stride_divisors[dimension] if hints.stride_divisors else 1
        name = f"{array}_stride{dimension}"
        return self._add(("stride", place, dimension), name, dtype, "stride", place, dimension, divisor=divisor)

    def grid_size(self, axis: int) -> Tile:
        unit = self._kernel.team[axis] if self._kernel.cooperative else self._assumptions.axes[axis].multiple_of or 1
        return self._add(("grid", axis), f"grid{axis}", DType.INT32, "grid", axis, divisor=unit)

    def log(self) -> Tile:
        return self._add("log", "log", DType.INT64, "log")

    def token(self) -> Tile:
        return self._add("token", "token", DType.INT32, "token")

    def scratch(self) -> Tile:
        return self._add("scratch", "scratch", DType.UINT8, "scratch", divisor=ALIGNMENT)

    def phase(self) -> Tile:
        return self._add("phase", "phase", DType.INT32, "phase")

    def _add(
        self,
        key: object,
        name: str,
        dtype: DType,
        origin: Origin,
        position: int = 0,
        dimension: int = 0,
        divisor: int = 1,
    ) -> Tile:
        if key not in self._arguments:
            argument = Argument(self._writer.names.claim(name), dtype, origin, position, dimension)
            useful = ALIGNMENT if argument.is_pointer else self._longest_vector
            self._arguments[key] = replace(
                argument, divisor=math.gcd(divisor, useful) if self._writer.tiling.vectors else 1
            )
        return Tile(self._arguments[key].name, dtype)
