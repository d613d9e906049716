"""What `meson install` lays down, and the package made of it, used without the checkout."""

import os
import re
import subprocess

import pytest
from harness import BUILD, ROOT, Daemon, run

pytestmark = pytest.mark.release_only


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def install(tree):
    output_of("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", tree)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    directory = tmp_path_factory.mktemp("installed")
    install(directory)
    return directory


def find(tree, name):
    (path,) = (path for path in tree.rglob(name) if not path.is_dir())
    return path


def test_installing_again_keeps_the_configuration(tmp_path):
    install(tmp_path)
    find(tmp_path, "ratelimitd.json").write_text("mine")
    install(tmp_path)
    assert find(tmp_path, "ratelimitd.json").read_text() == "mine"


def test_the_package_does_its_job(tmp_path):
    package = output_of(ROOT / "dev", "package").splitlines()[0]
    output_of("dpkg-deb", "--extract", package, tmp_path)
    config = tmp_path / "etc/ratelimitd/ratelimitd.json"
    command = [tmp_path / "usr/bin/ratelimitd", "--config", config, "--listen", "127.0.0.1:0"]
    daemon = Daemon(command, cwd="/")
    try:
        daemon.wait_until_ready()
        assert daemon.allows("u") and b"<h1>" in daemon.get("/").body
    finally:
        assert daemon.stop() == 0
    assert "libevent" in output_of("dpkg-deb", "--field", package, "Depends")


def test_the_units_are_valid_and_locked_down(tree, tmp_path):
    for path in tree.rglob("systemd/system/*"):
        (tmp_path / path.name).write_text(
            re.sub(r"/usr/\S*bin/", rf"{tree}\g<0>", path.read_text())
        )
    assert output_of("systemd-analyze", "verify", "--man=no", *tmp_path.iterdir()) == ""
    service = tmp_path / "ratelimitd.service"
    output_of("systemd-analyze", "security", "--offline=true", "--threshold=20", service)


def test_the_manual_pages_are_valid_and_name_every_flag(tree):
    pages = [find(tree, "ratelimitd.8"), find(tree, "ratelimitd.json.5")]
    assert output_of("mandoc", "-T", "lint", "-W", "warning", *pages) == ""
    text = re.sub(".\b", "", output_of("mandoc", "-T", "ascii", pages[0]))
    flags = set(re.findall(r"--[a-z-]+", run("--help").stdout))
    assert flags and flags <= set(re.findall(r"--[a-z-]+", text))


def test_the_library_exports_only_its_own_names(tree):
    library = find(tree, "libratelimit.so")
    names = [
        line.split()[-1] for line in output_of("nm", "-D", "--defined-only", library).splitlines()
    ]
    assert names and all(name.startswith("rl_") for name in names)
    assert not re.search("event|cjson", output_of("readelf", "--dynamic", library))


@pytest.mark.parametrize("compiler, suffix", [("gcc", "c"), ("g++", "cpp")])
def test_the_documented_example_builds_against_the_installed_library(
    tree, tmp_path, compiler, suffix
):
    page = (ROOT / "docs/library.md").read_text()
    code, expected = re.search(r"```c\n(.*?)```.*?```text\n(.*?)```", page, re.DOTALL).groups()
    source = tmp_path / f"example.{suffix}"
    source.write_text(code)
    environment = os.environ | {
        "PKG_CONFIG_PATH": str(find(tree, "ratelimit.pc").parent),
        "PKG_CONFIG_SYSROOT_DIR": str(tree),
        "LD_LIBRARY_PATH": str(find(tree, "libratelimit.so").parent),
    }
    flags = output_of("pkg-config", "--cflags", "--libs", "ratelimit", env=environment).split()
    output_of(compiler, "-Wall", "-Wextra", "-Werror", source, *flags, "-o", tmp_path / "example")
    assert output_of(tmp_path / "example", env=environment) == expected
