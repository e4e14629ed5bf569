"""What programs compile and link against: the headers, the soname and the exported symbols."""

import re

import pytest
from installation import CUDA_INCLUDE, run

import atdb
from support import ROOT

HEADERS = sorted((ROOT / "include/atdb").glob("*.h"))
STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Werror")
LANGUAGES = {"c": ("cc", "-xc", "-std=c11"), "c++": ("g++", "-xc++", "-std=c++11")}


def declared_in(header):
    return re.findall(r"^ATDB_API\b[^(;]*?(\w+)\(", header.read_text(), re.M)


def exports_of(library):
    listing = run("nm", "--dynamic", "--defined-only", library)
    return sorted(re.findall(r"^\w+ [^A] (\S+)", listing, re.M))


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("header", HEADERS, ids=lambda header: header.name)
def test_a_header_compiles_alone_and_its_functions_link(header, language, from_git, home):
    uses = "".join(f"    used = (void (*)(void)){name};\n" for name in declared_in(header))
    (home / "main").write_text(
        2 * f"#include <atdb/{header.name}>\n"
        + f"void (*volatile used)(void);\nint main(void)\n{{\n{uses}    return 0;\n}}\n"
    )
    vendor = ("-isystem", CUDA_INCLUDE) if header.stem in ("cublaslt", "cudnn") else ()
    flags = from_git.pkg_config("--cflags", "--libs")
    run(*LANGUAGES[language], *STRICT, *vendor, "main", *flags, cwd=home)
    run("./a.out", cwd=home)


def test_the_exports_are_the_listed_ones_and_the_declared_ones(installed):
    script = (ROOT / "src/client/libatdb.map").read_text()
    listed = [
        f"{name}@@{version}"
        for version, body in re.findall(r"^(ATDB_[\d.]+) \{(.*?)\}", script, re.S | re.M)
        for name in re.findall(r"(atdb_\S+);", body)
    ]
    assert exports_of(installed.prefix / "lib/libatdb.so") == sorted(listed)
    declared = [name for header in HEADERS for name in declared_in(header)]
    assert sorted(name.split("@")[0] for name in listed) == sorted(declared)


def test_the_library_is_installed_under_its_release_and_soname(installed):
    library = (installed.prefix / "lib/libatdb.so").resolve()
    assert library == installed.prefix / f"lib/libatdb.so.{atdb.__version__}"
    assert (installed.prefix / "lib/libatdb.so.0").resolve() == library
    assert "soname: [libatdb.so.0]" in run("readelf", "--dynamic", library)
    assert installed.pkg_config("--modversion") == [atdb.__version__]


def test_the_preloaded_library_brings_nothing_of_its_own_into_a_job(installed):
    library = installed.prefix / "lib/libatdb_preload.so"
    exports = set(exports_of(library))
    ours = {name for name in exports if name.startswith("atdb_preload_")}
    attention = {name for name in exports if name.startswith("_ZN3sdp")}  # PyTorch's choice
    others = {"_exit", "_Exit", "__asan_default_options"}
    assert {name[:4] for name in exports - ours - attention - others} == {"cubl", "cudn"}
    needed = re.findall(r"NEEDED.*\[(.*?)\.so", run("readelf", "--dynamic", library))
    assert needed == ["libc"]
