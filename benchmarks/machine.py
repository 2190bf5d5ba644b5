"""Where the benchmarks keep their files, and what they run on."""

import argparse
import os
import platform
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "onset"
ONSET = Path(os.environ.get("ONSET_BUILD_DIR", ROOT / "build")) / "onset"


class BenchmarkError(Exception):
    """A failure whose message is all that the user needs."""


def cpu_name() -> str:
    """With the family and model numbers, because virtual machines often give only a brand."""
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    if "model name" not in fields:
        return platform.machine()
    return f"{fields['model name']} (family {fields.get('cpu family')}, model {fields.get('model')})"


def usable_cores() -> int:
    """Physical cores within this process's affinity mask and cgroup quota."""
    siblings = set()
    for cpu in os.sched_getaffinity(0):
        path = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        siblings.add(path.read_text() if path.exists() else str(cpu))
    limit = Path("/sys/fs/cgroup/cpu.max")
    quota, period = limit.read_text().split() if limit.exists() else ("max", "1")
    return len(siblings) if quota == "max" else max(1, min(len(siblings), int(quota) // int(period)))


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number, at least 1")
    return int(text)
