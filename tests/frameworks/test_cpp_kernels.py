"""The libraries that real Inductor builds from its C++, under `atdb run`."""

import subprocess

import pytest
from containers import listed
from frameworks import seconds_to_build

# It notes each library that it links. FLAGS stand for another compiler or another processor.
COMPILER = """#!/bin/sh
case "$FAILS_VECTORS $*" in 1*CPU_CAPABILITY_AVX*) exit 137 ;; esac
case " $* " in *" -shared "*) echo "$*" >> "$HOME/../linked" ;; esac
exec g++ "$@" $FLAGS $(case " $* " in *" -shared "*) echo "$LIBRARY" ;; esac)
"""


@pytest.fixture
def build(job, host):
    """Runs a job with two C++ kernels. `linked` also counts PyTorch's trials of the compiler."""
    compiler, log = host.folder / "g++", host.folder / "linked"
    compiler.write_text(COMPILER)
    compiler.chmod(0o755)

    def run(**how):
        log.write_text("")
        ran = job("compiled_job.py", 8, CXX=compiler, **how)
        lines = log.read_text().splitlines()
        return {
            "compiled": ran.result["compiled"] > 0,
            "linked": len(lines),
            "kernels": sum(".main.so" in line for line in lines),
            "values": ran.result["values"],
            "saved_s": ran.summary["startup_seconds_saved"] if how.get("steered", True) else 0,
        }

    return run


@pytest.mark.parametrize("threads", [1, 2])
def test_a_second_job_builds_nothing(build, threads):
    first, second = (build(TORCHINDUCTOR_COMPILE_THREADS=threads) for _ in range(2))
    assert (first["kernels"], second["linked"]) == (2, 0)
    assert second["values"] == first["values"]


def test_another_processor_or_other_flags_get_their_own(build, job):
    build()
    other = build(FLAGS="-mno-bmi2")
    assert other["kernels"] == 2
    assert other["saved_s"] < seconds_to_build(job.daemon) - 1
    assert build(TORCHINDUCTOR_DEBUG_SYMBOL=1)["kernels"] == 2
    assert build(FLAGS="-ffp-contract=fast")["kernels"] == 2


def test_loops_are_written_anew_for_another_vector_width(build):
    first, narrow, again = build(), build(FLAGS="-DOTHER", FAILS_VECTORS=1), build(FLAGS="-DOTHER")
    assert narrow["compiled"]
    for later in (narrow, again):
        assert later["values"] == pytest.approx(first["values"], rel=1e-5)


@pytest.mark.parametrize("vectors", [{}, {"ATEN_CPU_CAPABILITY": "default"}], ids=len)
def test_each_number_of_threads_keeps_loops_of_its_own(build, vectors):
    compiled = [build(OMP_NUM_THREADS=count, **vectors)["compiled"] for count in (1, 2, 2, 1)]
    assert compiled == [True, True, False, False]


def test_a_job_that_builds_nothing_still_asks_for_amx(job):
    first, second = (job("amx_job.py") for _ in range(2))
    assert second.summary["artifacts_saved"] == 0
    if not first.result:
        pytest.skip("PyTorch considers AMX only with AVX-512")
    assert second.result == first.result


def test_a_library_that_does_not_load_is_built_again(build, host):
    needed = host.folder / "libneeded.so"
    subprocess.run(["cc", "-shared", "-xc", "/dev/null", "-o", needed], check=True)
    first = build(LIBRARY=f"-Wl,--no-as-needed {needed}")
    needed.unlink()
    second = build()
    assert (second["kernels"], second["values"]) == (2, first["values"])
    assert build()["linked"] == 0


def test_loops_and_libraries_from_pytorchs_folder_are_not_shared(build, host):
    warm = {"TORCHINDUCTOR_CACHE_DIR": host.new_folder()}
    build(steered=False, **warm)
    assert build(**warm)["kernels"] == 0
    fresh = build()
    assert (fresh["compiled"], fresh["kernels"]) == (True, 2)


def test_a_library_built_with_the_jobs_own_flags_is_not_shared(job):
    probe = "from torch._inductor import config; config.cpp.extra_cflags"
    if subprocess.run([job.python, "-c", probe], capture_output=True).returncode:
        pytest.skip("this PyTorch takes no flags from a job")
    job("compiled_job.py", 8, "own-flags")
    assert listed(job.daemon)
    assert "inductor_cpp" not in str(listed(job.daemon))
