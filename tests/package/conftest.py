"""Two installations, each under a folder of its own and with its source and build gone: one by
`make install` from a clone of a local git URL, and one by dpkg from the clone's `make deb`."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from installation import Installation, dpkg, make, run

from support import BUILD, ROOT


def commit_the_checkout(repository: Path) -> None:
    """As it is on disk, without asking its own repository, which may be shallow or absent."""
    git = ("git", f"--git-dir={repository}", "-c", "user.name=test", "-c", "user.email=test")
    run(*git, "init", "--bare")
    with (repository / "info/exclude").open("a") as ignored:
        if BUILD.is_relative_to(ROOT):
            print(f"/{BUILD.relative_to(ROOT).parts[0]}/", file=ignored)
    run(*git, "--work-tree=.", "add", "--all", cwd=ROOT)
    run(*git, "--work-tree=.", "commit", "--message=The checkout", cwd=ROOT)


@pytest.fixture(scope="session")
def top():
    """pytest's own folders can be too long for a socket's name."""
    with tempfile.TemporaryDirectory(prefix="atdb-") as name:
        yield Path(name).resolve()


@pytest.fixture(scope="session")
def made(top):
    """The folder that holds "a prefix" and the package."""
    clone = top / "a clone"
    commit_the_checkout(top / "origin.git")
    run("git", "clone", f"file://{top}/origin.git", clone)
    jobs = f"-j{len(os.sched_getaffinity(0))}"
    # One unoptimised build serves both. A packager's flags must not displace the build's own.
    make(
        jobs, "deb", "DEB_BUILD=build", "CPPFLAGS=-Wdate-time", cwd=clone, DEB_BUILD_OPTIONS="noopt"
    )
    make(jobs, "install", f"PREFIX={top}/a prefix", cwd=clone)
    assert run("git", "status", "--porcelain", cwd=clone) == ""
    (package,) = clone.glob("build/autotuned_*.deb")
    package.rename(top / "autotuned.deb")
    shutil.rmtree(clone)
    return top


@pytest.fixture(scope="session")
def deb(made):
    return made / "autotuned.deb"


@pytest.fixture(scope="session")
def from_git(made):
    return Installation(made / "a prefix")


@pytest.fixture(scope="session")
def from_deb(made, deb):
    dpkg(made / "root", "--install", deb)
    return Installation(made / "root/usr", made / "root")


@pytest.fixture(params=["from_git", "from_deb"])
def installed(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def home(top):
    return Path(tempfile.mkdtemp(dir=top))
