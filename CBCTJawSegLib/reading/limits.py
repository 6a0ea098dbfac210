"""How large a scan may be, judged from its header before any voxel is read."""

import ctypes
import math
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from ..core.errors import InputError

MAX_SIDE = 1200
"""A scan may have as many voxels as a cube of this side, in any shape."""

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_bytes() -> int:
    """This computer's memory, or its container's if that is less. Slicer has no psutil to ask."""
    if sys.platform == "win32":
        # This value stays if the call fails, as it may in a virtual machine.
        kilobytes = ctypes.c_ulonglong(2**40)
        ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
        return kilobytes.value * 1024
    limits = [Path(name).read_text().strip() for name in _CONTAINER_LIMITS if os.access(name, os.R_OK)]
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([installed, *(int(limit) for limit in limits if limit.isdigit())])


def check_volume(size: Sequence[int], voxel_bytes: int) -> None:
    """Refuse a header's size, as x, y, z and so on, unless it is that of one volume within the limits."""
    if len(size) < 3:
        raise InputError("The image is 2D; a 3D volume is needed.")
    if min(size) < 1:
        raise InputError("The image is empty: it has no voxels.")
    if (volumes := math.prod(size[3:])) > 1:
        raise InputError(f"The file is 4D, with {volumes} volumes or channels; one 3D volume is needed.")
    check_size(size[:3], voxel_bytes)


def check_size(size: Sequence[int], voxel_bytes: int) -> None:
    """Refuse a grid that is past the size limit, or that could not be segmented in the memory there is."""
    voxels = math.prod(int(side) for side in size)
    shape = " x ".join(map(str, size))
    if voxels > MAX_SIDE**3:
        raise InputError(
            f"The image is too large: {shape} voxels, and the limit is {MAX_SIDE}^3 in all. "
            "Crop it, or export it with larger voxels."
        )
    # Reading holds two copies of the scan. Then come the labels, and working grids of up to 2 GB.
    needed = voxels * (2 * voxel_bytes + 4) + min(40 * voxels, 2e9)
    if needed > (available := memory_bytes()):
        raise InputError(
            f"The image is too large for this computer's memory: {shape} voxels need about "
            f"{needed / 1e9:.1f} GB, and there are {available / 1e9:.1f} GB. "
            "Crop it, or export it with larger voxels."
        )
