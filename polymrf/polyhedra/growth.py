"""Appending to arrays in amortised time, so that a polyhedron can be built row by row."""

import numpy as np


class Spare:
    """Room at the end of some named arrays."""

    def __init__(self) -> None:
        self._buffers: dict[str, tuple[np.ndarray, int]] = {}

    def appended(self, name: str, array: np.ndarray, extra: np.ndarray) -> np.ndarray:
        """Return `array` followed by `extra`, without a copy if `array` is the last answer for this name."""
        used, size, dtype = len(array), len(array) + len(extra), np.result_type(array, extra)
        buffer, filled = self._buffers.get(name, (array, -1))
        current = filled == used and array.ctypes.data == buffer.ctypes.data and array.strides == buffer.strides
        if not current or size > len(buffer) or dtype != buffer.dtype:
            buffer = np.empty(max(size, used * 3 // 2), dtype)
            buffer[:used] = array
        buffer[used:size] = extra
        self._buffers[name] = buffer, size
        return buffer[:size]

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Spare, ()
