// The latest runs, what each saved by estimate, and the costliest problems of the one chosen.
import { get } from "./api.js";
import {
  count,
  draw,
  drawError,
  duration,
  el,
  find,
  moment,
  nothing,
  number,
  percent,
  sized,
  whole,
} from "./view.js";

const SHOWN = 50;
let runs = [];
let chosenMs = null; // when the chosen run ended; null follows the latest

const savedMs = (run) => number(run.startupSavedMs) + number(run.kernelsSavedMs);
const seconds = (ms) => (ms < 50 ? "–" : ms < 9950 ? `${(ms / 1000).toFixed(1)} s` : duration(ms));

function row(run, isChosen) {
  const calls = number(run.callsHit) + number(run.callsMissed);
  const built = number(run.restored) + number(run.compiled);
  const line = el(
    "tr",
    el("td", el("button", el("code", run.command))),
    el("td.quiet.spare", [run.user, run.host].filter(Boolean).join("@")),
    el("td.number.quiet.spare", moment(run.unixMs)),
    el("td.number.spare", duration(run.durationMs)),
    el("td.number", calls ? percent(number(run.callsHit) / calls) : "–"),
    el("td.number.spare", built ? `${whole(run.restored)} of ${whole(built)}` : "–"),
    el("td.number.spare", run.gemmSavedPermille ? percent(run.gemmSavedPermille / 1000) : "–"),
    el("td.number.gain", seconds(savedMs(run))),
  );
  line.setAttribute("aria-current", isChosen);
  line.addEventListener("click", () => {
    chosenMs = run.unixMs;
    drawRuns();
  });
  return line;
}

function renderList({ chosen }) {
  if (!runs.length) return nothing("No runs yet. Put ", el("code", "atdb run --"), " before a job.");
  const head = el(
    "tr",
    el("th", "Job"),
    el("th.spare", "By"),
    el("th.number.spare", "Ended (UTC)"),
    el("th.number.spare", "Took"),
    el("th.number", "Calls tuned"),
    el("th.number.spare", "Restored"),
    el("th.number.spare", "GEMM time saved"),
    el("th.number", "Saved"),
  );
  const rows = runs.map((run) => row(run, run === chosen));
  return el("table", el("thead", head), el("tbody", rows));
}

function renderProblems({ costliest = [], advice = [] }) {
  if (!costliest.length) return nothing("No call of cuBLAS or cuDNN to show.");
  const items = costliest.map(({ subject, calls, timeNs, hit }) =>
    el(
      "li.line",
      el("code.clipped", subject),
      !hit && el("span.tag.warm", "untuned"),
      el(
        "span.quiet.note",
        `${count(calls, "call")} `,
        sized(el("span.meter"), { width: timeNs / costliest[0].timeNs }),
      ),
    ),
  );
  return [el("ul.items", items), ...advice.map((text) => el("p.advice", text))];
}

function drawRuns() {
  const chosen = runs.find((run) => run.unixMs === chosenMs) ?? runs[0];
  const totalMs = runs.reduce((sum, run) => sum + savedMs(run), 0);
  find("#runs small").textContent =
    totalMs >= 50 ? `saved about ${seconds(totalMs)} against empty caches, by estimate` : "";
  find("#run small").textContent = chosen?.command ?? "";
  draw(find("#runs .body"), { runs, chosen }, renderList);
  draw(find("#run .body"), chosen ?? {}, renderProblems);
}

export async function refreshRuns() {
  try {
    ({ runs = [] } = await get("v1/runs", { limit: SHOWN }));
    drawRuns();
  } catch (error) {
    drawError(find("#runs .body"), error);
  }
}
