"""Timing and peak memory, the same way for every contestant."""

import ctypes
import os
import platform
import re
import statistics
import time
from pathlib import Path

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def samples(call, budget=0.1, most=50):
    """Seconds for each of as many calls as fit in the budget, and at least one."""
    times = []
    while not times or (sum(times) < budget and len(times) < most):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times


def medians(calls, rounds=7, **limits):
    """The median seconds of each call. They take turns, so a slow spell hits all of them."""
    times = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(0.03)  # the threads of the one before may still be spinning
            call()  # a virtual machine may have handed its free pages back, and is slow to get them
            times[name] += samples(call, **limits)
    return {name: statistics.median(values) for name, values in times.items()}


def peak_megabytes(call):
    """How far a call raises the resident memory. It needs Linux with glibc, and is else NaN."""
    if platform.libc_ver()[0] != "glibc":
        return float("nan")

    def high_water():
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024

    ctypes.CDLL(None).malloc_trim(0)  # memory that is reused would not show
    Path("/proc/self/clear_refs").write_text("5")
    before = high_water()
    call()
    return max(high_water() - before, 0)


def processor():
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{found[1] if found else platform.processor()}, {CORES} cores"


def print_table(header, rows):
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)


def ms(seconds):
    return f"{seconds * 1000:.3g}" if seconds < 1 else f"{seconds * 1000:.0f}"
