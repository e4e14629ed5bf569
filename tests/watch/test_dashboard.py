"""The dashboard, in headless Chromium."""
# ruff: noqa: RUF001

import json
import os
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from support import PATIENCE_S, ROOT
from watched import (
    ADMIN,
    FAIL,
    GPU,
    HOLD,
    OTHER_GPU,
    PLAIN,
    READER,
    SCRIPTED,
    VERSIONS,
    conv,
    find_chromium,
    gemm,
    miss,
    recipe,
    result,
    with_wrong_default,
)

MANY = int(os.environ.get("ATDB_TEST_RECORDS", "10000"))
MARKUP = "<script>alert(1)</script><img src=x onerror=alert(1)>&amp;\"'/?#%"

# A name that is not loopback's own gets none of its rights. Chromium resolves no other name.
ELSEWHERE = "tuning.test"
RESOLVER = f"--host-resolver-rules=MAP {ELSEWHERE} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"

LOG_IN = f"if (location.hostname === '127.0.0.1') sessionStorage.token ??= '{READER}'"

PROBLEMS = "#results tbody code"


@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        pytest.skip("there is no chromium, or only Ubuntu's snap")
    expect.set_options(timeout=1000 * PATIENCE_S)
    with sync_playwright() as playwright:
        flags = [RESOLVER, "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=find_chromium(), args=flags)


@pytest.fixture
def page(browser):
    """The test fails on a script's error, a dialog, a breach of the policy or an outside request."""
    faults, asked = [], []
    page = browser.new_page(viewport={"width": 1440, "height": 1000})
    page.add_init_script(LOG_IN)
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda line: "Failed to load" in line.text or faults.append(line.text))
    page.on("request", lambda request: asked.append(request.url))
    yield page
    page.close()
    assert not faults
    assert len({url.removeprefix("blob:").split("/")[2] for url in asked}) <= 1


def contest():
    """Its fastest candidate is less exact than the library's pick, so the second wins."""
    record = result(gemm(500), 50_000, 200_000)
    winner, pick = record["result"]["candidates"]
    winner["spreadNs"] = 10_000
    loose = {"recipe": recipe(gemm(1), 9), "timeNs": 40_000, "notes": ["NONDETERMINISTIC"]}
    record["result"]["candidates"] = [loose, winner, pick]
    record["result"]["rejected"] = [
        {"recipe": recipe(gemm(1), 3), "reason": "WRONG_RESULT", "detail": "off by 0.5 at row 9"},
        {"recipe": recipe(gemm(1), 4), "reason": "HUNG"},
    ]
    return record


@pytest.fixture(scope="module")
def stocked(start_shared):
    daemon = start_shared()
    older = {**VERSIONS, "cudnn": 91400}
    products = [result(gemm(m), 10_000, 10_000 + 100 * m) for m in range(1, 31)]
    convolutions = [result(conv(n), 5000, 5000, OTHER_GPU, older) for n in range(1, 5)]
    daemon.store([contest(), *products, *convolutions])
    return daemon


def test_an_empty_store_says_what_to_do(page, start):
    reply = page.goto(start().url)
    for part, text in {
        "#health": "0 records · no GPU",
        "#devices": "nothing is stored yet",
        "#plot": "No speed-ups",
        "#queue": "Nothing is queued",
        "#results": "No results yet",
        "#misses": "No misses",
    }.items():
        expect(page.locator(part)).to_contain_text(text)
    expect(page.locator("#next")).to_be_disabled()
    policy = reply.headers["content-security-policy"]
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy


def test_devices_have_their_versions_and_the_plot_counts_every_result(page, stocked):
    page.goto(stocked.url)
    older, newer = page.locator("#devices li").nth(0), page.locator("#devices li").nth(1)
    expect(older).to_contain_text(re.compile(f"{OTHER_GPU}4 records.*cuDNN 9.14.0"))
    expect(newer).to_contain_text(re.compile(f"{GPU}31 records.*cuBLASLt 13.1.0"))
    counts = ["", "4", "1", "3", "5", "10", "11", "", "", "1"]
    expect(page.locator("#plot .amount")).to_have_text(counts)
    heights = [stack.bounding_box()["height"] for stack in page.locator("#plot .stack").all()]
    assert heights[5] == pytest.approx(2 * heights[4], abs=1) and heights[4] > 20
    expect(page.locator("#plot .figure").nth(1)).to_have_text("4.00×best")


def test_the_hosts_own_gpu_heads_the_devices_and_a_frameworks_name_ends_them(page, start):
    daemon = start(*SCRIPTED)
    daemon.store([result(gemm(1), device=OTHER_GPU)])
    daemon.atdb("import", ROOT / "tests/data/h100/jax_0.11.2.pb")
    page.goto(daemon.url)
    expect(page.locator("#devices li").first).to_contain_text("here")
    expect(page.locator("#devices strong")).to_have_text([GPU, OTHER_GPU, "699b92c0fb30cb16"])


def test_results_are_paged_sorted_and_searched(page, stocked):
    page.goto(stocked.url)
    rows, shown = page.locator(PROBLEMS), page.locator("#range")
    expect(rows).to_have_text([f"bf16 NN {m}x64x64" for m in (500, *range(30, 16, -1))])
    for button, text in (("#next", "16–30"), ("#next", "31–35"), ("#previous", "16–30")):
        page.click(button)
        expect(shown).to_have_text(f"{text} of 35")
    expect(rows.first).to_have_text("bf16 NN 16x64x64")

    page.get_by_role("button", name="Problem").click()
    expect(rows.nth(9)).to_have_text("bf16 NN 10x64x64")
    page.get_by_role("button", name="Problem").click()
    expect(rows.first).to_contain_text("fwd nchw 4x8x16x16")
    page.get_by_label("Search").press_sequentially("nn 0x64")
    expect(rows).to_have_text([f"bf16 NN {m}x64x64" for m in (500, 30, 20, 10)])
    expect(page.locator("#plot .figure").nth(2)).to_have_text("4compared")

    page.reload()
    expect(rows).to_have_text([f"bf16 NN {m}x64x64" for m in (500, 30, 20, 10)])
    page.get_by_label("Device").select_option(OTHER_GPU)
    expect(page.locator("#results")).to_contain_text("No record matches")
    page.get_by_label("Search").fill("a " * 17)
    expect(page.locator("#results")).to_contain_text("past the limit of 16 words")


def test_candidates_are_bars_with_their_spread_and_rejections_have_reasons(page, stocked):
    page.goto(stocked.url)
    candidates = page.locator(".candidate")
    texts = ["40.0 µsless exact", "50.0 µs± 10.00 µswinner", "200.0 µslibrary’s pick"]
    expect(candidates).to_contain_text(texts)
    fast, winner, slow = (bar.bounding_box() for bar in page.locator(".bar").all())
    whisker = page.locator(".whisker").bounding_box()
    lengths = fast["width"], winner["width"], whisker["x"] - slow["x"], whisker["width"]
    assert [200 * length / slow["width"] for length in lengths] == pytest.approx(
        [40, 50, 40, 20], abs=1
    )
    expect(page.locator(".rejection")).to_have_text(
        ["algorithm=3wrong resultoff by 0.5 at row 9", "algorithm=4hung"]
    )
    page.get_by_role("button", name="bf16 NN 20x64x64").press("Enter")
    expect(page.locator("#record .subject")).to_have_text("bf16 NN 20x64x641.20×")
    expect(page.locator("tr[aria-current=true]")).to_contain_text("20x64x64")


def test_every_kind_of_record_can_be_opened(page, start):
    daemon = start()
    daemon.store([result(gemm(1)), {**result(gemm(2), unixMs=str(2**64 - 1)), "result": {}}])
    daemon.atdb("import", ROOT / "tests/data/h100/tunableop_results_gpt2.csv")
    daemon.ask("/v1/deny", {"device": GPU, "versions": VERSIONS, "recipe": recipe(gemm(1), 7)})
    daemon.ask("/v1/alias", {"device": "Twin", "aliasOf": GPU, "force": True})
    for address, text in {
        "q=1x64x64": "algorithm=7banned",
        "q=2x64x64": "No candidate can be served",
        "kind=foreign": "kept as it came",
        "kind=deny": "A ban",
        "kind=alias": f"another name for {GPU}",
        f"on=Twin&hash={'0' * 32}": "has no record",
    }.items():
        page.goto(f"{daemon.url}/#{address}")
        expect(page.locator("#record")).to_contain_text(text)
        assert not re.search("NaN|undefined|null", page.inner_text("main"))


def test_the_queue_and_its_results_show_without_reloading(page, start):
    daemon = start(*SCRIPTED)
    page.goto(daemon.url)
    queue = page.locator("#queue")
    expect(queue).to_contain_text("Nothing is queued")
    (daemon.folder / "hold").touch()
    daemon.tune(PLAIN, HOLD, FAIL)
    expect(queue.locator(".task")).to_contain_text("GPU 0bf16 NN 2x64x65")
    expect(queue).to_contain_text(re.compile("1 running, 1 waiting.*1 of 3", re.S))
    expect(queue.locator("progress")).to_have_js_property("position", 1 / 3)
    (daemon.folder / "hold").unlink()
    expect(queue).to_contain_text(re.compile("idle.*3 of 3.*1 failed: .", re.S))
    expect(page.locator(PROBLEMS)).to_have_count(2)
    expect(page.locator("#devices")).to_contain_text("1 GPU here")

    daemon.stop()
    expect(page.locator("#trouble")).to_contain_text("does not answer")
    daemon.command = [daemon.url if word.endswith(":0") else word for word in daemon.command]
    daemon.start()
    expect(page.locator("#trouble")).to_be_hidden()


def test_a_job_shows_its_time_left_and_can_be_cancelled(page, start):
    daemon = start(*SCRIPTED)
    (daemon.folder / "hold").touch()
    daemon.tune(HOLD, PLAIN)
    page.goto(daemon.url)
    queue = page.locator("#queue")
    expect(queue).to_contain_text(re.compile(r"About \d s left"))
    queue.get_by_role("button").click()
    expect(queue.get_by_role("alert")).to_contain_text("contributor role")
    page.evaluate(f"sessionStorage.token = '{ADMIN}'")
    page.reload()
    queue.get_by_role("button").press("Enter")
    expect(queue).to_contain_text(re.compile("idle.*cancelled.*0 of 2", re.S))


def test_the_costliest_misses_come_first(page, start):
    daemon = start()
    problems = {sms: {"gemm": {**gemm(64)["gemm"], "smTarget": sms}} for sms in range(1, 13)}
    daemon.ask("/v1/misses", {"misses": [miss(one, 1000 * sms) for sms, one in problems.items()]})
    page.goto(daemon.url)
    expect(page.locator("#misses code")).to_have_text(
        [f"bf16 NN 64x64x64 sm_target={sms}" for sms in range(12, 2, -1)]
    )
    expect(page.locator("#misses")).to_contain_text(re.compile(r"10 of 12.*12,00015\.4%", re.S))


def download(page):
    with page.expect_download() as started:
        page.get_by_role("button", name="Download").click()
    return started.value.suggested_filename, Path(started.value.path()).read_bytes()


def test_export_follows_the_device_and_the_format(page, stocked, tmp_path):
    page.goto(stocked.url)
    stocked.atdb("export", tmp_path / "all.atdb")
    assert download(page) == ("export.atdb", (tmp_path / "all.atdb").read_bytes())
    page.get_by_label("Device").select_option(OTHER_GPU)
    page.get_by_label("Format").select_option("json")
    assert [json.loads(line)["device"] for line in download(page)[1].splitlines()] == 4 * [
        OTHER_GPU
    ]
    expect(page.locator("#export")).to_contain_text("Saved 4 records as export.jsonl")


def test_a_token_is_asked_for_kept_and_forgotten(page, stocked):
    page.goto(stocked.url.replace("127.0.0.1", ELSEWHERE))
    token = page.get_by_label("Token")
    expect(token).to_be_focused()
    expect(page.locator("main")).to_be_hidden()
    token.fill("not the tökén…")
    token.press("Enter")
    expect(page.locator("#refusal")).to_contain_text("does not know this token")
    token.fill(f" reader {READER} ")
    token.press("Enter")
    expect(page.locator(PROBLEMS)).to_have_count(15)
    page.reload()
    expect(page.locator(".candidate")).to_have_count(3)
    assert download(page)[1] and READER not in page.url
    page.get_by_role("button", name="Forget token").click()
    expect(token).to_be_visible()
    assert GPU not in page.content()


def test_markup_in_any_name_shows_as_text(page, start):
    daemon = start()
    record = result(gemm(1), device=MARKUP, host=f"host {MARKUP}", driver=MARKUP)
    record["result"]["rejected"] = [{"reason": "CRASHED", "detail": MARKUP}]
    daemon.store([record, result(gemm(2), 2000)])
    target = {"device": MARKUP, "versions": VERSIONS}
    daemon.ask("/v1/deny", {**target, "recipe": recipe(gemm(1), 5), "reason": MARKUP})
    daemon.ask("/v1/tune", {**target, "problem": gemm(1)})
    daemon.ask("/v1/misses", {"misses": [miss(gemm(3), device=MARKUP)]})
    page.goto(daemon.url)
    page.get_by_label("Device").select_option(MARKUP)
    page.get_by_label("Search").fill("<script>")
    expect(page.locator(PROBLEMS)).to_have_text(["bf16 NN 1x64x64", f"algorithm=5: {MARKUP}"])
    for part in ("#devices", "#queue", "#record .rejection", "#misses", "#export"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    expect(page.locator("#record")).to_contain_text(f"host {MARKUP}")
    expect(page.locator("main script, main img")).to_have_count(0)


def test_no_width_needs_scrolling_sideways(page, start):
    daemon = start()
    daemon.store([contest(), result(conv(1), 10**10, 10**11, "W" * 400, host="W" * 400)])
    daemon.ask("/v1/misses", {"misses": [miss(conv(2), 2**53, "W" * 400)]})
    page.goto(daemon.url)
    expect(page.locator(".candidate")).to_have_count(2)
    expect(page.locator("#misses code")).to_have_count(1)
    spills = "[document.documentElement, ...document.querySelectorAll('.card')]"
    spills += ".filter((part) => part.scrollWidth > part.clientWidth).map((part) => part.id)"
    for width in (340, 621, 800, 920, 1201, 1380, 1920):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(spills) == [], width


def heap_mib(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) / 1024


def cpu_seconds(daemon):
    fields = Path(f"/proc/{daemon.process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def test_a_large_store_is_searched_whole_while_lookups_go_on(page, start):
    """docs/reference/benchmarks.md has the figures that this prints."""
    daemon = start(ASAN_OPTIONS="quarantine_size_mb=1")
    needle = MANY // 3
    daemon.store(result(gemm(m), 10 if m == needle else 1000) for m in range(1, MANY + 1))
    for query in ({}, {"sort": "speedup"}, {"q": "bf16 777x"}):
        began = time.monotonic(), cpu_seconds(daemon)
        daemon.ask("/v1/results", **query)
        print(
            f"{query}: {time.monotonic() - began[0]:.2f} s, CPU {cpu_seconds(daemon) - began[1]:.2f} s"
        )
    daemon.stop()
    daemon.start()
    asked = {"device": GPU, "versions": VERSIONS, "problem": gemm(needle)}
    heaps, waits = [heap_mib(daemon)], []
    with ThreadPoolExecutor() as pool:
        first = pool.submit(daemon.ask, "/v1/results", sort="speedup")
        while not waits or not first.done():
            sent = time.monotonic()
            assert daemon.ask("/v1/lookup", asked)["answers"][0]["candidates"]
            waits.append(time.monotonic() - sent)
            heaps.append(heap_mib(daemon))
    assert int(first.result()["total"]) == MANY and max(heaps) - heaps[0] < 32
    print(f"heap {max(heaps):.0f} MiB; median lookup {1000 * statistics.median(waits):.1f} ms")

    page.goto(daemon.url)
    expect(page.locator("#range")).to_have_text(f"1–15 of {MANY:,}")
    expect(page.locator(PROBLEMS).first).to_have_text(f"bf16 NN {needle}x64x64")
    page.get_by_label("Search").fill(f"{MANY}x")
    expect(page.locator(PROBLEMS)).to_have_text([f"bf16 NN {MANY}x64x64"])


def test_runs_show_what_they_saved_and_what_would_help(page, start):
    daemon = start()
    advice = "50,257 is misaligned: 50,304 would be faster still"
    costliest = [{"subject": "bf16 TN 50257x8192x768", "calls": 30, "timeNs": 10**9, "hit": True}]
    saved = {"unixMs": int(1000 * time.time()) - 1000}
    saved |= {"startupSavedMs": 14_000, "callsHit": 95, "callsMissed": 5, "costliest": costliest}
    daemon.ask("/v1/runs", {"command": "python gpt2.py", "advice": [advice], **saved})
    daemon.ask("/v1/runs", {"command": MARKUP, "host": MARKUP, "callsMissed": 1})
    page.goto(daemon.url)
    latest, earlier = (page.locator("#runs tbody tr").nth(index) for index in range(2))
    expect(latest).to_contain_text(MARKUP)
    expect(earlier).to_contain_text(re.compile("95.0%.*14 s"))
    earlier.click()
    expect(page.locator("#run")).to_contain_text(re.compile(f"50257x8192x768.*{advice}"))
    expect(page.locator("#fleet")).to_be_hidden()


def test_wrong_defaults_come_first_and_only_when_there_are_any(page, start):
    daemon = start()
    daemon.store([result(gemm(1))])
    page.goto(daemon.url)
    expect(page.locator(PROBLEMS)).to_have_count(1)
    expect(page.locator("#wrong")).to_be_hidden()
    daemon.store([with_wrong_default(result(gemm(128, 128, 11528)), MARKUP)])
    card = page.locator("#wrong")
    expect(card).to_contain_text(re.compile("were affected.*128x128x11528.*replaced"))
    expect(card).to_contain_text(f"cuBLAS's GEMM with 32 MiB of workspace: {MARKUP}")
    assert card.bounding_box()["y"] < page.locator("#runs").bounding_box()["y"]


def test_the_address_of_atdb_dashboard_opens_it_and_leaves_no_secret_in_sight(page, start):
    daemon = start()
    daemon.store([result(gemm(1))])
    address = daemon.atdb("dashboard").strip()
    page.goto(address)
    expect(page.locator(PROBLEMS)).to_have_count(1)
    assert page.url == address.split("#")[0]
