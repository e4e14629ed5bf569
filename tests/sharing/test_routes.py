"""Each way of reaching a daemon gives plans and artifacts, or the summary names what is missing."""

import time

import pytest
from compiling import evaluate

from support import run

TOKENS = {"reader": "r" * 16, "contributor": "c" * 16}


def restores(host, daemons, **env):
    """Whether a job on the second daemon gets the plan and artifact of one on the first."""
    first, second = ({**env, "ATDB_SERVER": daemon} for daemon in daemons)
    host.steps(["attention"], **first)
    evaluate(host, None, "compile_once('add')", **first)
    time.sleep(1 if first != second else 0)
    plans = host.steps(["attention"], "--json", **second).summary["plans_restored"]
    return (plans, evaluate(host, None, "compile_once('add')", **second).result) == (1, "restored")


@pytest.fixture
def central(host):
    tokens, key, certificate = (host.folder / name for name in ("tokens", "key", "certificate"))
    tokens.write_text("".join(f"{role} {token}\n" for role, token in TOKENS.items()))
    tokens.chmod(0o600)
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=it -addext subjectAltName=IP:127.0.0.1"
    run("openssl", *request.split(), "-keyout", key, "-out", certificate)
    flags = ("--token-file", tokens, "--tls-cert", certificate, "--tls-key", key)
    daemon = host.daemon("--gpus", "none", *flags, "--listen", "https://127.0.0.1:0")
    (secure,) = (word for word in daemon.log.read_text().split() if word.startswith("https://"))
    return {"https": secure.rstrip(",;"), "http": daemon.url, "authority": certificate}


def test_a_central_daemon_gives_code(host, central):
    env = {"ATDB_TOKEN": TOKENS["contributor"], "ATDB_CA_FILE": central["authority"]}
    assert restores(host, [central["https"]] * 2, **env)


@pytest.mark.parametrize(
    ("scheme", "role", "trusts", "step"),
    [
        ("http", "contributor", True, "https"),
        ("https", "reader", True, "contributor"),
        ("https", None, True, "ATDB_TOKEN"),
        ("https", "contributor", False, "ATDB_CA_FILE"),
    ],
)
def test_the_missing_step_to_a_central_daemon_is_named(host, central, scheme, role, trusts, step):
    env = {"ATDB_SERVER": central[scheme], "ATDB_TOKEN": TOKENS.get(role, "")}
    env["ATDB_CA_FILE"] = central["authority"] if trusts else ""
    assert step in host.steps(["attention"], **env).err.replace(central[scheme], "")


def test_a_fleet_gives_code_or_names_its_flag(host, redis):
    def member(*flags):
        return host.daemon("--gpus", "none", "--fleet", redis, *flags).socket

    assert "--fleet-plans on" in host.steps(["attention"], ATDB_SERVER=member()).err
    assert restores(host, [member("--fleet-plans", "on") for _ in range(2)])


def test_a_reader_is_told_that_a_deterministic_job_goes_unchecked(host, central):
    env = {"ATDB_TOKEN": TOKENS["reader"], "ATDB_CA_FILE": central["authority"]}
    flags = ("--server", central["https"])
    ran = host.steps(["linear"], *flags, CUBLAS_WORKSPACE_CONFIG=":4096:8", **env)
    assert "cannot check them" in ran.err and "contributor" in ran.err
