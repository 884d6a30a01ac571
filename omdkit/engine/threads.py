"""The machine's other cores. No result depends on how many there are."""

import os

_MOST = 8


def core_count() -> int:
    """Those that this process may use, up to a number past which Python's share is the limit."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    return min(len(allowed) or os.cpu_count() or 1, _MOST)
