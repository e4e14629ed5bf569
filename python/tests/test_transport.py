"""Addresses, tokens, TLS, and servers that misbehave. Each server is the test's own."""

import contextlib
import http.server
import re
import signal
import ssl
import threading
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

import atdb
from support import GEMM, connect, run, suspend

TOKEN = "0123456789abcdef0123"


@contextlib.contextmanager
def serving(respond, tls=None):
    """Yields the port. `respond` takes the request's path and body, and gives the raw reply."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.wfile.write(
                respond(self.path, self.rfile.read(int(self.headers["Content-Length"])))
            )

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
            thread.join()


def reply(content, type="application/json", status=200, missing=0):
    head = (
        f"HTTP/1.0 {status} X\r\nContent-Type: {type}\r\nContent-Length: {len(content) + missing}"
    )
    return head.encode() + b"\r\n\r\n" + content


def forwarding(daemon, prefix):
    def respond(path, body):
        assert path.startswith(prefix)
        with contextlib.closing(HTTPConnection(urlsplit(daemon.url).netloc)) as connection:
            connection.request("POST", path.removeprefix(prefix), body)
            return reply(connection.getresponse().read())

    return respond


def test_default_server_follows_libatdb(monkeypatch, tmp_path):
    """Making a client connects to nothing."""
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    assert atdb.Client().server == "http://127.0.0.1:7733"
    folder = tmp_path / "autotuned"
    folder.mkdir(mode=0o700)
    (folder / "socket").touch()
    assert atdb.Client().server == f"unix:{folder}/socket"
    folder.chmod(0o755)
    assert atdb.Client().server == "http://127.0.0.1:7733"
    monkeypatch.setenv("ATDB_SERVER", "localhost:9/")
    assert atdb.Client().server == "http://localhost:9"
    monkeypatch.setenv("ATDB_SERVER", "nonsense")
    with pytest.raises(atdb.InvalidError, match="ATDB_SERVER: the server 'nonsense'"):
        atdb.Client()


@pytest.mark.parametrize(
    "server",
    ["", "unix:", "/tmp/x:1", "ftp://x:1", "x:port", "http://x:1?a", "http://u:secret@x:1"],
)
def test_bad_server_is_refused(server):
    with pytest.raises(atdb.InvalidError, match="server") as raised:
        atdb.Client(server)
    assert "secret" not in str(raised.value)


def test_token_comes_from_the_caller_or_the_environment(
    start_daemon, tuned_map, tmp_path, monkeypatch
):
    tokens = tmp_path / "tokens"
    tokens.touch(mode=0o600)
    tokens.write_text(f"contributor {TOKEN}\n")
    url = start_daemon("--token-file", str(tokens)).url
    (tmp_path / "large").write_bytes(bytes(32 << 20))
    for path in (tuned_map, tmp_path / "large"):
        with pytest.raises(atdb.DeniedError, match="token"):
            connect(url).import_map(path)
    monkeypatch.setenv("ATDB_TOKEN", TOKEN)
    assert connect(url).import_map(tuned_map).added == 2
    with pytest.raises(atdb.DeniedError):
        connect(url, token=TOKEN[::-1]).import_map(tuned_map)
    with pytest.raises(atdb.InvalidError, match="token has a space"):
        connect(url, token="two\nlines")


def test_https_checks_the_certificate(tuned, start_daemon, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    run(
        *request.split(),
        "-addext",
        "subjectAltName=IP:127.0.0.1",
        "-keyout",
        key,
        "-out",
        certificate,
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with serving(forwarding(tuned, "/atdb"), tls) as port:
        url = f"https://127.0.0.1:{port}/atdb"
        assert connect(url, tls=ssl.create_default_context(cafile=certificate)).lookup(GEMM)
        with pytest.raises(atdb.UnavailableError, match="certificate verify failed"):
            connect(url).lookup(GEMM)

    daemon = start_daemon("--listen", "127.0.0.1:0", "--tls-cert", certificate, "--tls-key", key)
    url = re.findall(r"listening on (https://\S+)", daemon.log.read_text())[0]
    with pytest.raises(atdb.UnavailableError, match="certificate verify failed"):
        connect(url).lookup(GEMM)
    monkeypatch.setenv("ATDB_CA_FILE", str(certificate))
    assert not connect(url).lookup(GEMM)
    monkeypatch.setenv("ATDB_CA_FILE", str(tmp_path / "absent"))
    with pytest.raises(atdb.UnavailableError, match="the CA file"):
        connect(url).lookup(GEMM)


def test_proxy_serves_only_other_hosts(tuned, monkeypatch):
    remote = "http://daemon.invalid:7733"
    with serving(forwarding(tuned, remote)) as port:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{port}")
        assert connect(remote).lookup(GEMM)
        assert connect(tuned.url).lookup(GEMM)


def test_stopped_daemon_times_out(start_daemon):
    daemon = start_daemon()
    suspend(daemon.process)
    try:
        with pytest.raises(atdb.TimedOutError, match="did not answer in time"):
            connect(daemon.socket, timeout_s=0.1).lookup(GEMM)
    finally:
        daemon.process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize(
    ("raw", "kind", "message"),
    [
        (b"", atdb.UnavailableError, "talking to the daemon"),
        (
            reply(b"<html>", "text/html", 502),
            atdb.UnavailableError,
            "status 502, and not as autotuned",
        ),
        (reply(b'{"answers":', missing=9), atdb.UnavailableError, "talking to the daemon"),
        (reply(b"[]"), atdb.DamagedError, "not a JSON object"),
        (reply(b'{"answers":[],"device":"d"}'), atdb.DamagedError, "not what was asked for"),
        (reply(b'{"code":"busy","message":"full"}', status=429), atdb.BusyError, "full"),
        (reply(b'{"code":"timeout","message":"slow"}', status=408), atdb.TimedOutError, "slow"),
        (reply(b'{"code":"new","message":"odd"}', status=500), atdb.Error, "odd"),
    ],
    ids=["silent", "other server", "cut", "no object", "no answers", "busy", "slow", "later code"],
)
def test_bad_reply_raises_a_clear_error(raw, kind, message):
    with serving(lambda *_: raw) as port, pytest.raises(kind, match=message):
        connect(f"127.0.0.1:{port}").lookup(GEMM)
