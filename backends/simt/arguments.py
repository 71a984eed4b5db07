"""The parameters of thread code, each made when it is first asked for."""

from collections.abc import Hashable

from lanewise.backends.simt import code
from lanewise.backends.simt.builder import Builder
from lanewise.backends.simt.code import Memory, Parameter
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ir import Const, Operand, Var
from lanewise.core.launch.manifest import Argument, Origin
from lanewise.core.launch.specialisation import Assumptions

_ALWAYS_PASSED = ("tensor", "scalar", "grid")


class Arguments:
    """`hints` are those of the code at hand, and may say more than holds for every launch."""

    def __init__(self, b: Builder, kernel: ir.Kernel, assumptions: Assumptions) -> None:
        self._b, self._general, self.hints = b, assumptions.tensors, assumptions.tensors
        self._tensors = {tensor.name: (place, tensor) for place, tensor in enumerate(kernel.tensors)}
        self._pointers: list[Parameter] = []
        self._values: dict[Hashable, tuple[Argument, Var]] = {}
        self.scalars = {each.var: self._scalar(place, each) for place, each in enumerate(kernel.scalars)}
        self.grid = [self._value(Argument(f"grid_{axis}", DType.INT32, "grid", axis)) for axis in range(ir.GRID_AXES)]
        self.log = Memory("log", DType.UINT32, "global", atomic=True)

    def _scalar(self, place: int, scalar: ir.Scalar) -> Operand:
        dtype = scalar.var.dtype.computed
        passed = self._value(Argument(scalar.name, DType.INT32 if dtype is DType.BOOL else dtype, "scalar", place))
        return self._b("cast", passed, to=dtype)

    def _value(self, argument: Argument, key: Hashable = None) -> Var:
        if (key := key or argument) not in self._values:
            self._values[key] = argument, self._b.fresh(argument.dtype, argument.name)
        return self._values[key][1]

    def add_tensor(self, memory: Memory) -> None:
        place, tensor = self._tensors[memory.name]
        self._pointers.append(Parameter(Argument(tensor.name, tensor.dtype, "tensor", place), memory))

    def extent(self, name: str, dimension: int) -> Operand:
        """Dimensions of one name share an argument."""
        declared = self._tensors[name][1].dimensions[dimension]
        if isinstance(declared, int):
            return Const.of(DType.INT32, declared)
        return self._value(self._describing("extent", name, dimension, DType.INT32), declared)

    def stride(self, name: str, dimension: int) -> Operand:
        """Its dtype is that of the tensor's offsets."""
        place = self._tensors[name][0]
        passed, used = (
            DType.INT64 if hints[place].wide and self._b.target.wide_offsets else DType.INT32
            for hints in (self._general, self.hints)
        )
        if dimension in self.hints[place].unit_strides:
            return Const.of(used, 1)
        return self._b("cast", self._value(self._describing("stride", name, dimension, passed)), to=used)

    def _describing(self, origin: Origin, name: str, dimension: int, dtype: DType) -> Argument:
        return Argument(f"{name}_{origin}_{dimension}", dtype, origin, self._tensors[name][0], dimension)

    def token(self) -> Operand:
        return self._value(Argument("token", DType.INT32, "token"))

    def parameters(self, body: code.Body) -> tuple[Parameter, ...]:
        """Those that every launch passes, and then the others that this body uses."""
        used = set(code.uses(body))
        log = Parameter(Argument("log", DType.UINT32, "log"), self.log)
        every = (*self._pointers, *(Parameter(*pair) for pair in self._values.values()), log)
        return tuple(each for each in every if each.argument.origin in _ALWAYS_PASSED or each.value in used)
