"""The parameters of the function under check, and the values that they give its body."""

from collections.abc import Mapping

from lanewise.core import facts, ir
from lanewise.core.catalogue import Problem
from lanewise.core.check.annotations import Annotation, TensorOf, TupleOf
from lanewise.core.check.calls import allowed, bind_dimensions
from lanewise.core.check.context import Site
from lanewise.core.check.conversions import widened
from lanewise.core.check.expressions import Evaluator
from lanewise.core.check.syntax import Key
from lanewise.core.check.values import POISON, Items, Scalar, Value, View
from lanewise.core.dtypes import DType

_LAUNCH_OPTIONS = ("grid", "blocks", "stream")


class Signature:
    """`dtypes` is None in a survey, which leaves every type parameter open."""

    def __init__(self, evaluator: Evaluator, function: facts.Function, dtypes: Mapping[str, DType] | None) -> None:
        self.values: dict[Key, Value] = {}
        self.parameters: list[ir.Array | ir.Scalar] = []
        self.passed: list[str] = []
        self.generic: dict[str, str] = {}
        self._evaluator, self._context, self._dtypes = evaluator, evaluator.context, dtypes
        self._is_kernel = function.marker == "kernel"
        self._context.has_open_constants = not self._is_kernel
        self._axes = 0
        self._device: ir.Array | None = None
        for parameter in function.parameters:
            self._add(evaluator.at(parameter), parameter)
        if self._is_kernel:
            self._check_kernel(function)
        for name in evaluator.generics.dtypes.keys() & evaluator.generics.dimensions.keys():
            message = f"`{name}` stands for both a dtype and a dimension"
            evaluator.at(function).report(Problem.BAD_TYPE, message, "Use a type parameter for each.")

    def _check_kernel(self, function: facts.Function) -> None:
        if function.returns and not isinstance(function.returns, facts.Invalid):
            self._evaluator.at(function.returns).report(Problem.KERNEL_RETURNS_VALUE, "a kernel has no return type")

    def _add(self, at: Site, parameter: facts.Parameter) -> None:
        name, evaluator = parameter.name, self._evaluator
        annotation = evaluator.types.read(evaluator.unit, parameter.type) if parameter.type else None
        is_index = self._is_kernel and isinstance(annotation, facts.IndexType)
        if not is_index:
            self.passed.append(name)
        if (name, 0) in self.values:
            at.report(Problem.BAD_PARAMETER, f"there are two parameters called `{name}`", "Rename one.")
        self.values[name, 0] = POISON
        self._context.array_names[name] = 1
        if not self._is_kernel:
            self._context.has_open_types |= parameter.type is None
        elif parameter.type is None:
            at.report(Problem.MISSING_TYPE, f"`{name}` has no type")
        elif parameter.default:
            help = "Pass it at each launch, or use gpu.meta for a setting with a default."
            evaluator.at(parameter.default).report(Problem.BAD_PARAMETER, "a kernel's parameter has no default", help)
        if self._is_kernel and not is_index and name in _LAUNCH_OPTIONS:
            at.report(Problem.RESERVED_PARAMETER, f"a kernel's parameter cannot be called `{name}`")
        with self._context.reporting():
            self.values[name, 0] = self._index(at) if is_index else self._value(at, name, annotation)

    def _index(self, at: Site) -> Scalar:
        if self._axes == ir.GRID_AXES:
            message = f"the grid has only {ir.GRID_AXES} axes"
            raise at.refusal(Problem.BAD_PARAMETER, message, "Compute this index from the others.")
        self._context.use_axis(self._axes)
        self._axes += 1
        return Scalar(at.builder.position("global_id", self._axes - 1, at.span))

    def _value(self, at: Site, name: str, annotation: Annotation) -> Value:
        if isinstance(annotation, TensorOf):
            return self._tensor(at, name, annotation)
        if isinstance(annotation, TupleOf):
            if self._is_kernel:
                raise at.refusal(Problem.BAD_TYPE, f"`{name}` is a tuple", "Pass each item as its own parameter.")
            return Items(tuple(self._value(at, name, item) for item in annotation.items))
        dtype = DType.INT32 if isinstance(annotation, facts.IndexType) else self._dtype(at, name, annotation)
        if dtype is None:
            return POISON
        var = at.builder.var(dtype)
        self.parameters.append(ir.Scalar(name, var, at.span))
        self._context.scalars.add(var)
        at.builder.name(var, name)
        return widened(at, var)

    def _tensor(self, at: Site, name: str, tensor: TensorOf) -> View:
        dtype = self._dtype(at, name, tensor.element)
        array = ir.Array(
            name, dtype or DType.FLOAT32, tensor.dimensions, at.span, device=tensor.device, contiguous=tensor.contiguous
        )
        if array.device:
            first = self._device = self._device or array
            if first.device != array.device:
                at.report(
                    Problem.MIXED_DEVICES, f"`{name}` is on {array.device}, but `{first.name}` is on {first.device}"
                )
        self.parameters.append(array)
        view = View(array, generic=dtype is None)
        bind_dimensions(self._evaluator.generics, tensor, view)
        return view

    def _dtype(self, at: Site, name: str, written: DType | facts.TypeVariable | None) -> DType | None:
        if not isinstance(written, facts.TypeVariable):
            return written
        self.generic[name] = written.name
        bound = self._evaluator.generics.dtypes
        if written.name not in bound:
            if self._dtypes is None:
                self._context.has_open_types = True
            elif written.name not in self._dtypes:
                help = "Call the kernel with arguments that have a dtype."
                at.report(Problem.MISSING_TYPE, f"no dtype was given for `{written.name}`", help)
            bound[written.name] = allowed(at, written, (self._dtypes or {}).get(written.name))
        return bound[written.name]
