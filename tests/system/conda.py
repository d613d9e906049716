"""Programs that Debian does not package, installed from conda-forge on first use."""

import shutil
from pathlib import Path

import pytest
from cache import install_once, run_installer


def conda_program(package: str, program: str) -> Path:
    """The path of `program` from `package`. Skips the test where it cannot be had."""

    def install(directory: Path) -> None:
        if not shutil.which("micromamba"):
            pytest.skip(f"{package} comes from conda-forge, and micromamba is not installed")
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(directory)]
        run_installer(package, [*create, "--override-channels", "-c", "conda-forge", package])

    return install_once(package, install) / "bin" / program
