"""What a thread can ask of the GPU. The compiler gives these names their meaning, and the stub gives their types."""

from lanewise.core.errors import Error as _Error
from lanewise.core.intrinsics import GPU as _GPU
from lanewise.driver.meta import meta as meta


def _member(name):
    def member(*arguments, **keywords):
        raise _Error(f"gpu.{name} can only be called inside a kernel or a device function")

    member.__name__ = member.__qualname__ = name
    return member


globals().update({name: _member(name) for name in _GPU if name != "meta"})
