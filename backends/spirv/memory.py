"""A device's memory. Allocations are slow, and there may be only 4,096, so small regions share them."""

import weakref
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any

import vulkan as vk

from lanewise.backends.spirv.devices import Device
from lanewise.core.errors import LaunchError
from lanewise.core.sizes import power_of_two_above

SLAB_BYTES = 4 << 20

_LOCAL, _CACHED = vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT
_MAPPABLE = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
_USAGE = (
    vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
)
_ALIGNMENT = 256  # the most that a device may ask of a binding's offset
_MOST_SHARED_BYTES = 256 << 10

_serials = count()


class Slab:
    """A buffer with memory of its own, whose type has the first of the `wishes` that any has."""

    def __init__(self, device: Device, size: int, wishes: Sequence[int]) -> None:
        # Past this limit a driver need not fail, and may do anything.
        if len(device.allocations) >= (most := device.limits.maxMemoryAllocationCount):
            raise LaunchError(f"{device.name} allows only {most:,} allocations: keep fewer large tensors on it")
        device.allocations.add(self)
        self.serial = next(_serials)
        created = vk.vkCreateBuffer(device.handle, vk.VkBufferCreateInfo(size=size, usage=_USAGE), None)
        self.buffer = device.owned(self, created, vk.vkDestroyBuffer)
        needs = vk.vkGetBufferMemoryRequirements(device.handle, self.buffer)
        allowed = {
            number: flags for number, flags in enumerate(device.memory_types) if needs.memoryTypeBits >> number & 1
        }
        number, wish = next((number, wish) for wish in wishes for number in allowed if allowed[number] & wish == wish)
        request = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=number)
        memory = device.owned(self, vk.vkAllocateMemory(device.handle, request, None), vk.vkFreeMemory)
        vk.vkBindBufferMemory(device.handle, self.buffer, memory, 0)
        self.view = memoryview(vk.vkMapMemory(device.handle, memory, 0, size, 0)) if wish & _MAPPABLE else None


class Region:
    """Part of a slab. Two with one `key` are the same part, though they may live at different times."""

    def __init__(self, slab: Slab, start: int, size: int) -> None:
        self._slab = slab
        self.buffer: Any = slab.buffer
        self.start, self.size, self.key = start, size, (slab.serial, start)
        self.view = slab.view[start : start + size] if slab.view else None


class Heap:
    """A slab that is shared is cut into regions of one size, and is kept for later ones."""

    def __init__(self, device: Device, wishes: Sequence[int], most_shared: int) -> None:
        self._device, self._wishes, self._most_shared = device, wishes, most_shared
        self._spare: defaultdict[int, list[tuple[Slab, int]]] = defaultdict(list)

    def allocate(self, size: int) -> Region:
        """At least so many bytes, which are free again once the region has gone."""
        if size > self._most_shared:
            return Region(Slab(self._device, size, self._wishes), 0, size)
        if not (spare := self._spare[size := power_of_two_above(max(size, _ALIGNMENT))]):
            slab = Slab(self._device, SLAB_BYTES, self._wishes)
            spare += ((slab, start) for start in range(0, SLAB_BYTES, size))
        region = Region(*(place := spare.pop()), size)
        weakref.finalize(region, spare.append, place).atexit = False
        return region


def device_heap(device: Device) -> Heap:
    """Its regions have a `view` only where memory is unified. The host reads a GPU's own memory very slowly."""
    return Heap(device, (_LOCAL | _MAPPABLE | _CACHED, _LOCAL, 0), _MOST_SHARED_BYTES)


def host_heap(device: Device) -> Heap:
    """For copies to and from a device whose memory is not unified. Its regions have a `view`."""
    return Heap(device, (_MAPPABLE | _CACHED, _MAPPABLE), SLAB_BYTES)
