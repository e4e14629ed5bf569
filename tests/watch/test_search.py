"""GET /v1/results, against what Python makes of the same records."""

import math
import random
import re

import pytest

from watched import GPU, OTHER_GPU, VERSIONS, conv, gemm, recipe, result

OLDER = {**VERSIONS, "cudnn": 91400}


def naturally(text):
    """As strverscmp() orders text without leading zeroes."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text)


VALUES = {
    "subject": lambda row: naturally(row["subject"]),
    "kind": lambda row: row["kind"],
    "device": lambda row: naturally(row["device"]),
    "libraries": lambda row: naturally(row["libraries"]),
    "time": lambda row: int(row.get("timeNs", 0)),
    "default_time": lambda row: int(row.get("defaultTimeNs", 0)),
    "speedup": lambda row: row.get("speedup", 0),
    "measured": lambda row: int(row.get("unixMs", 0)),
}


def make_records():
    """Many tie on each value, and the two devices have the same keys."""
    dice = random.Random(1)
    for device in (GPU, OTHER_GPU):
        for size in range(1, 41):
            for problem, versions in ((gemm(size), VERSIONS), (conv(size), OLDER)):
                times = dice.choice([900, 1000, 1500]), dice.choice([1500, 2000, 9000])
                yield result(problem, *times, device, versions, unixMs=dice.randrange(4))
    yield {**result(gemm(777), host="Node-é7"), "result": {}}


@pytest.fixture(scope="module")
def daemon(start_shared):
    daemon = start_shared()
    daemon.store(make_records())
    return daemon


def search(daemon, **query):
    return daemon.ask("/v1/results", **{"limit": 1000, **query}).get("rows", [])


@pytest.mark.parametrize("order", ["asc", "desc"])
@pytest.mark.parametrize("sort", VALUES)
def test_pages_hold_each_record_once_and_in_order(daemon, sort, order):
    rows, page = [], {"next": ""}
    while "next" in page:
        page = daemon.ask("/v1/results", sort=sort, order=order, limit=23, after=page["next"])
        assert (int(page.get("offset", 0)), page["total"]) == (len(rows), "161")
        rows += page["rows"]
    assert len({(row["device"], row["hash"]) for row in rows}) == len(rows) == 161
    values = list(map(VALUES[sort], rows))
    known = sorted(filter(None, values), reverse=order == "desc")
    assert values == known + [0] * (len(rows) - len(known))


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ({"q": "  "}, 161),
        ({"q": "NN 37x64"}, 2),
        ({"q": "older\tFWD"}, 40),
        ({"q": "9.14.0"}, 80),
        ({"q": "conv"}, 80),
        ({"q": "node-é"}, 1),
        ({"q": "132"}, 0),
        ({"q": "132sm"}, 81),
        ({"q": "%s .*"}, 0),
        ({"device": OTHER_GPU, "kind": "conv,plan"}, 40),
        ({"device": "Test GPU"}, 0),
    ],
)
def test_a_record_must_have_every_word(daemon, query, count):
    assert len(search(daemon, **query)) == count


def test_a_hash_is_found_by_its_start(daemon):
    whole = search(daemon, q="777")[0]["hash"]
    for text in (whole, whole[:8].upper()):
        assert [row["hash"] for row in search(daemon, q=text)] == [whole]


def test_speedups_sum_up_every_match_and_not_just_the_page(daemon):
    gains = [
        (row["speedup"], row["kind"]) for row in search(daemon, device=GPU) if "speedup" in row
    ]
    summary = daemon.ask("/v1/results", device=GPU, limit=1)["speedups"]
    assert (summary["count"], summary["best"]) == ("80", 10)
    mean = math.exp(sum(math.log(gain) for gain, _ in gains) / len(gains))
    assert summary["geometricMean"] == pytest.approx(mean)
    edges = [*(one.get("from", 0) for one in summary["bins"]), math.inf]
    for at, one in enumerate(summary["bins"]):
        kinds = [kind for gain, kind in gains if edges[at] <= gain < edges[at + 1]]
        assert [int(one.get(f"{kind}s", 0)) for kind in ("gemm", "conv")] == [
            kinds.count("gemm"),
            kinds.count("conv"),
        ]


def test_rows_follow_imports_bans_and_deletions(start):
    daemon = start()
    assert search(daemon) == []
    daemon.store([result(gemm(1)), result(gemm(2))])
    first = daemon.ask("/v1/results", limit=1)
    assert first["rows"][0]["speedup"] == 2

    daemon.ask("/v1/deny", {"device": GPU, "versions": VERSIONS, "recipe": recipe(gemm(1), 7)})
    daemon.ask("/v1/delete", {"hashes": [first["rows"][0]["hash"]]})
    (row,) = search(daemon, kind="gemm", after=first["next"])
    assert (row["subject"], row["timeNs"], row["banned"]) == ("bf16 NN 2x64x64", "2000", True)
    assert [row["kind"] for row in search(daemon, sort="kind")] == ["deny", "gemm"]
    assert not list((daemon.folder / "db/spool").iterdir())


def test_a_long_host_is_cut_to_valid_text(start):
    daemon = start()
    daemon.store([result(gemm(size), host="x" + "é" * 5000) for size in (1, 2)])
    assert [row["host"] for row in search(daemon)] == ["x" + "é" * 199 + "?"] * 2


def test_wrong_queries_name_the_cause(daemon):
    of_another_order = daemon.ask("/v1/results", sort="time", limit=1)["next"]
    for query, status, cause in [
        ({"sort": "size"}, 400, "one of subject, kind"),
        ({"order": "up"}, 400, "asc, desc"),
        ({"after": "?"}, 400, "'next'"),
        ({"after": of_another_order}, 400, "same order"),
        ({"limit": 1001}, 400, "1 to 1000"),
        ({"q": b"\xff"}, 400, "UTF-8"),
        ({"q": "a " * 17}, 413, "16 words"),
    ]:
        reply = daemon.call("/v1/results", **query)
        assert reply[0] == status and cause in reply[1]
