"""Drives probe_workload."""

import json
import os
import subprocess
from dataclasses import dataclass

from support import BUILD

PROBE = BUILD / "probe_workload"


@dataclass
class Workload:
    fixed: bool
    warnings: list
    sessions: list

    def column(self, key):
        """One field of each session's first turn."""
        return [session["turns"][0][key] for session in self.sessions]

    @property
    def starts_ms(self):
        return [session["start_ms"] for session in self.sessions]


def run(name, stdin=None, **flags):
    command = [PROBE, "--dataset-name", name]
    for flag, value in flags.items():
        command.append("--" + flag.replace("_", "-") + ("" if value is True else f"={value}"))
    return subprocess.run(command, input=stdin, capture_output=True, timeout=120)


def build(name, **flags):
    result = run(name, **flags)
    assert result.returncode == 0, result.stderr
    head, *sessions = map(json.loads, result.stdout.splitlines())
    return Workload(head["fixed"], head["warnings"], sessions)


def refusal(name, status=1, **flags):
    result = run(name, **flags)
    assert (result.returncode, result.stderr.count(b"\n")) == (status, 1), result.stderr
    return result.stderr.decode()


def shared_length(first, second):
    return len(os.path.commonprefix([first, second]))
