"""Running make, dpkg and the installed programs, in an environment that names no build."""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

CUDA_INCLUDE = os.environ.get("ATDB_TEST_CUDA_INCLUDE", "/usr/local/cuda/include")
BUILD_PATIENCE_S = 280


def run(*command: object, cwd: Path = Path("/"), status: int = 0, **env: object) -> str:
    """Both outputs of a command, which must end with that status."""
    plain = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin", "LC_ALL": "C.UTF-8"}
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env={**plain, **{name: str(value) for name, value in env.items()}},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=BUILD_PATIENCE_S,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


def make(*arguments: str, cwd: Path, status: int = 0, **env: object) -> str:
    return run("make", "-s", *arguments, cwd=cwd, status=status, CUDA_INCLUDE=CUDA_INCLUDE, **env)


def dpkg(root: Path, *arguments: object) -> str:
    """On an empty system under `root`. The package's dependencies are the machine's."""
    for name in ("etc", "var/lib/dpkg/info", "var/lib/dpkg/updates"):
        (root / name).mkdir(parents=True, exist_ok=True)
    (root / "var/lib/dpkg/status").touch()
    fake = ["fakeroot"] if os.geteuid() else []
    force = ["--force-script-chrootless", "--force-depends", "--path-include=*", "--log=/dev/null"]
    return run(*fake, "dpkg", f"--root={root}", *force, *arguments)


def files_under(folder: Path) -> set[str]:
    return {
        str(path.relative_to(folder))
        for path in folder.rglob("*")
        if path.is_symlink() or not path.is_dir()
    }


@dataclass(frozen=True)
class Installation:
    prefix: Path
    root: Path | None = None  # where it is not the machine's

    def run(self, *command: object, home: Path, **env: object) -> str:
        """As a user who has its programs on their path."""
        settings = {
            "PATH": f"{self.prefix}/bin:{os.environ['PATH']}",
            **dict.fromkeys(("HOME", "TMPDIR", "XDG_RUNTIME_DIR"), home),
            "ATDB_CACHE_DIR": home.parent / "cache",
            "CUDA_VISIBLE_DEVICES": "",
        }
        return run(*command, cwd=home, **{**settings, **env})

    def pkg_config(self, *arguments: str) -> list[str]:
        env = {"PKG_CONFIG_LIBDIR": self.prefix / "lib/pkgconfig"}
        if self.root:
            env["PKG_CONFIG_SYSROOT_DIR"] = self.root
        return shlex.split(run("pkg-config", *arguments, "atdb", **env))

    def help(self, *command: str) -> str:
        return run(self.prefix / "bin" / command[0], *command[1:], "--help")

    def commands(self) -> list[tuple[str, ...]]:
        """Each way to ask for help."""
        listed = self.help("atdb").split("Commands:\n")[1].split("\n\n")[0]
        names = re.findall(r"^  (\S+)", listed, re.M)
        return [("autotuned",), ("atdb-demo",), ("atdb",), *(("atdb", name) for name in names)]
