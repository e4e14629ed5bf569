// One record: its candidates as bars with their spread, and why any were rejected.
import { get, oneAtATime } from "./api.js";
import {
  bytes,
  count,
  draw,
  drawError,
  el,
  factor,
  facts,
  find,
  moment,
  nothing,
  number,
  sized,
  time,
  word,
} from "./view.js";

const REASONS = {
  WRONG_RESULT: "wrong result",
  OUTPUT_UNWRITTEN: "left output unwritten",
  OUT_OF_BOUNDS: "wrote out of bounds",
  LAUNCH_FAILED: "did not launch",
};

const WITHOUT_CANDIDATES = {
  plan: "A plan, or a block of plans, as cuDNN compiled it. It is not timed or verified.",
  artifact: "An entry of a compile cache. It goes only to jobs that trust its writer.",
  attention: "What a job saw of its attention. Later jobs choose a backend by it.",
  foreign: "A framework’s own entry, kept as it came.",
  deny: "A ban: no lookup gets what it covers.",
  alias: "This device also gets the other’s results and bans.",
};

// Fastest first, with the library's own pick among them once.
function contenders({ candidates = [], defaultPick }, wording) {
  const all = candidates.map((candidate, at) => ({
    ...candidate,
    name: wording.candidates[at],
    wins: at + 1 === wording.winner,
    lessExact: at + 1 < (wording.winner ?? Infinity),
  }));
  const same = all.find(
    ({ recipe }) => JSON.stringify(recipe) === JSON.stringify(defaultPick?.recipe),
  );
  if (same && same.timeNs === defaultPick?.timeNs) same.isDefault = true;
  else if (defaultPick?.timeNs)
    all.push({ ...defaultPick, name: wording.defaultPick, isDefault: true });
  return all.sort((a, b) => number(a.timeNs) - number(b.timeNs));
}

function candidateItem(candidate, longest) {
  const [ns, spread] = [number(candidate.timeNs), number(candidate.spreadNs)];
  const remarks = [
    candidate.workspaceBytes ? `${bytes(candidate.workspaceBytes)} workspace` : "no workspace",
    candidate.scratchBytes && `${bytes(candidate.scratchBytes)} scratch`,
    ...(candidate.notes ?? []).map(word),
  ];
  const tags = [
    candidate.wins && el("span.tag.good", "winner"),
    candidate.isDefault && el("span.tag.warm", "library’s pick"),
    candidate.lessExact && el("span.tag", "less exact; only on request"),
  ];
  const whisker = sized(el("div.whisker"), {
    left: Math.max(ns - spread, 0) / longest,
    width: (spread + Math.min(spread, ns)) / longest,
  });
  return el(
    `li.candidate${candidate.wins ? ".winner" : candidate.isDefault ? ".default" : ""}`,
    el(
      "div.line",
      el("strong", time(ns)),
      spread && el("span.quiet", `± ${time(spread, 2)}`),
      el("span.tags", tags),
    ),
    el("div.track", sized(el("div.bar"), { width: ns / longest }), spread && whisker),
    el("div.note", el("code", candidate.name)),
    facts(remarks),
  );
}

function rejectionItem({ reason = "no reason given", detail }, name) {
  return el(
    "li.rejection",
    el("div.line", el("code", name), el("span.tag.bad", REASONS[reason] ?? word(reason))),
    el("div.quiet", detail),
  );
}

function renderResult(result, wording) {
  const { rejected = [], method = {} } = result;
  const all = contenders(result, wording);
  const longest = Math.max(...all.map((one) => number(one.timeNs) + number(one.spreadNs)));
  const tried = method.candidatesTried
    ? `Kept from ${count(method.candidatesTried, "candidate")} tried. `
    : "";
  return [
    all.length &&
      el(
        "ul.items.bars",
        all.map((one) => candidateItem(one, longest)),
      ),
    result.candidates
      ? el(
          "p.quiet.note",
          `${tried}Bars are median times; whiskers, their median absolute deviation.`,
        )
      : nothing("No candidate can be served for this problem."),
    rejected.length && el("h3", `Rejected: ${rejected.length}`),
    rejected.length &&
      el(
        "ul.items",
        rejected.map((one, at) => rejectionItem(one, wording.rejected[at])),
      ),
  ];
}

function renderPiece({ result = {}, samples }, wording) {
  const all = contenders(result, wording);
  const longest = Math.max(...all.map((one) => number(one.timeNs) + number(one.spreadNs)));
  return [
    el("h3", wording.subject),
    result.candidates &&
      el(
        "ul.items.bars",
        all.map((one) => candidateItem(one, longest)),
      ),
    el(
      "p.quiet.note",
      result.candidates
        ? `Times are geometric means over ${count(samples, "size")}.`
        : "The library’s own pick is served here.",
    ),
  ];
}

function renderBody({ result, range }, kind, wording, pieceWordings) {
  if (range) return (range.pieces ?? []).flatMap((one, at) => renderPiece(one, pieceWordings[at]));
  return result ? renderResult(result, wording) : [nothing(WITHOUT_CANDIDATES[kind])];
}

function render({ hash, kind, record, wording, pieceWordings }) {
  const { result, origin = {} } = record;
  const gain = result?.defaultPick?.timeNs / result?.candidates?.[wording.winner - 1]?.timeNs;
  const provenance = [
    record.device,
    wording.libraries !== "-" && wording.libraries,
    origin.unixMs && `${moment(origin.unixMs)} UTC`,
    origin.host,
    origin.driver && `driver ${origin.driver}`,
    el("code", hash),
  ];
  return [
    el("div.line.subject", el("code", wording.subject), gain && el("strong.number", factor(gain))),
    facts(provenance),
    ...renderBody(record, kind, wording, pieceWordings),
  ];
}

let chosen;

const load = oneAtATime(async (overtaken) => {
  const body = find("#record .body");
  if (!chosen) return draw(body, null, () => nothing("A result’s candidates show here."));
  try {
    const [device, hash] = [chosen.device, chosen.hash].map(encodeURIComponent);
    const listed = await get(`v1/devices/${device}/results/${hash}`);
    if (!overtaken()) draw(body, listed, render);
  } catch (error) {
    drawError(body, error);
  }
});

// `row` has a device and a hash, or is missing.
export function showRecord(row) {
  chosen = row;
  return load();
}
