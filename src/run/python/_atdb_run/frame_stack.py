"""Room for a compiler's Python frames, so that its speed does not depend on how deep it is called.

CPython 3.11 and 3.12 keep frames in chunks of 16 KiB. A call that crosses the end of one maps
another, and its return unmaps that, which a compilation does some 100,000 times. Each wrapper of
ours moves those crossings, and so could slow a job by far more than the wrapper's own time.
"""

from __future__ import annotations

from typing import Any

# In pointers. A chunk's size is the next power of two above its first frame's, so a frame of this
# size leaves nearly as much again for its callees: over a thousand frames.
FRAME_SIZE = 1 << 15


def reserve_room_below(function: Any) -> None:
    """The function claims stack that it never touches, so this costs address space alone."""
    function.__code__ = function.__code__.replace(co_stacksize=FRAME_SIZE)
