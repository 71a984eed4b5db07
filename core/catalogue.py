"""Every diagnostic that Lanewise gives. A member's name, in lower case with hyphens, is its code."""

from enum import Enum, unique


@unique
class Problem(Enum):
    """A kind of mistake: the capability that the source would need, and the help to give when none fits better."""

    # Reading source
    UNREADABLE_SOURCE = "source.read", "Give the path of a UTF-8 source file."
    SOURCE_LIMIT = "source.limit", "Split the file, or move nested code into variables and device functions."
    SYNTAX = "source.syntax", "Fix the syntax at this place."
    UNRESOLVED_IMPORT = "source.import", "Import device functions and constants from a source file beside this one."
    BAD_CONFIGURATION = "source.configuration", "Each entry of a tensor provider needs a dtype and a rank."
    BAD_MARKER = "gpu.kernel.marker", "Mark a named function, and give each kernel its own name."

    # Constructs that a GPU thread cannot run
    UNSUPPORTED_SYNTAX = "gpu.syntax", "Rewrite this with assignments, conditions and loops."
    UNMARKED_CALL = "gpu.call.unmarked", "Mark the function as a device function."
    RECURSION = "gpu.call.recursion", "Rewrite the recursion as a loop."
    ALLOCATION = "gpu.memory.allocation", "Use gpu.local for a private array, or pass a tensor."
    EXCEPTION = "gpu.control.exception", "Use an assertion, or write a status to a tensor."
    STRING = "gpu.type.string", "Strings can only be printed, or be the message of an assertion."
    OBJECT = "gpu.type.object", "Pass each field as its own scalar or tensor."
    CLOSURE = "gpu.call.closure", "Move the function to the top level and mark it as a device function."
    ANY_TYPE = "gpu.type.any", "Name a scalar or tensor type."
    ASYNC = "gpu.control.async", "Kernels and device functions run to completion; remove the suspension."
    REFERENCE_TYPE = "gpu.type.reference", "Pass a tensor to share memory, or a scalar by value."
    ENDLESS_LOOP = "gpu.control.endless-loop", "Give the loop a condition that changes, a break or a return."

    # Blocks and warps
    BLOCK_LIMIT = "gpu.block.limit", "Use a smaller block, and give each thread more to do."
    SHARED_LIMIT = "gpu.memory.shared.limit", "Use smaller shared arrays or a narrower dtype, or use one array twice."
    BARRIER_DIVERGENCE = "gpu.block.divergence", "Let every thread reach it."

    # Signatures
    MISSING_TYPE = "gpu.type.missing", "Give the parameter a scalar or tensor type."
    BAD_TYPE = "gpu.type.unknown", "Name a scalar type, or a tensor of rank 1 to 6."
    BAD_PARAMETER = "gpu.kernel.parameter", "Use plain named parameters."
    RESERVED_PARAMETER = "gpu.kernel.reserved-name", "Rename it: grid, blocks and stream are launch options."
    MIXED_DEVICES = "gpu.device.mixed", "Give every tensor of a kernel the same device."
    KERNEL_RETURNS_VALUE = "gpu.kernel.return-value", "Write the result to an output tensor."
    NO_EFFECT = "gpu.kernel.effect", "Write a result to a tensor."

    # Names and types
    UNKNOWN_NAME = "gpu.name.unknown", "Define the name before it is used."
    UNSET_VARIABLE = "gpu.name.unset", "Set the variable before the branch or loop."
    MISSING_RETURN = "gpu.call.return", "Return a value on every path."
    BAD_ASSIGNMENT = "gpu.name.assignment", "Assign to a local variable or to an element."
    TYPE_MISMATCH = "gpu.type.mismatch", "Cast the value to the type that is needed."
    NEEDS_CAST = "gpu.type.cast", "Write the cast, as in int32(x)."
    BAD_CONSTANT = "gpu.constant.range", "Use a constant that the type can hold, or cast to a wider type."
    NOT_CONSTANT = "gpu.constant.required", "Use a literal, a named constant or gpu.meta."
    BAD_ARGUMENTS = "gpu.call.arguments", "Match the arguments to the function's parameters."
    BAD_INDEX = "gpu.tensor.index", "Give one integer from 0 up for each dimension."
    COMMA_INDEX = "gpu.tensor.comma-index", "Write t[i][j] or t.at(i, j)."
    BAD_LAUNCH_FORMULA = "gpu.launch.formula", "Use only extents, scalar parameters and constants, at the top level."
    MISSING_META = "gpu.meta", "Give gpu.meta a default, or set it when compiling."
    KERNEL_LIMIT = "gpu.kernel.limit", "Make the kernel smaller."

    # Negotiation
    UNSUPPORTED_BY_BACKEND = "gpu.backend", "Choose a backend that has this capability."

    def __init__(self, capability: str, help: str) -> None:
        self.capability = capability
        self.help = help

    @property
    def code(self) -> str:
        return self.name.lower().replace("_", "-")
