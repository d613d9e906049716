"""Downloaded test dependencies, kept between runs and shared by parallel test processes."""

import fcntl
import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ratelimitd"


def install_once(name: str, install: Callable[[Path], None]) -> Path:
    """The cache directory `name`, which `install` creates unless an earlier call finished it."""
    CACHE.mkdir(parents=True, exist_ok=True)
    directory = CACHE / name
    finished = directory / ".installed"
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            shutil.rmtree(directory, ignore_errors=True)
            install(directory)
            finished.touch()
    return directory


def run_installer(what: str, command: list[str]) -> None:
    """Skips the test if the installer fails: being offline is no fault of the daemon's."""
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=180)
    except subprocess.TimeoutExpired:
        pytest.skip(f"{command[0]} took too long to install {what}")
    if result.returncode != 0:
        pytest.skip(f"{command[0]} could not install {what}: {result.stderr.strip()[-300:]}")
