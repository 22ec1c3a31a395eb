"""The hardware, and which of its cores a process may use."""

import os
import platform
import re
from pathlib import Path

CAN_PIN = hasattr(os, "sched_setaffinity")


def usable_cores():
    return len(os.sched_getaffinity(0)) if CAN_PIN else os.cpu_count()


def pin(cores):
    """Call before importing a library, as thread pools are sized once."""
    if CAN_PIN:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])


def description():
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{model[1] if model else platform.processor()}, {usable_cores()} cores, {memory:.0f} GiB, "
        f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
    )
