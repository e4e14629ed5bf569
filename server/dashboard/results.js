// The table of results. The daemon searches, sorts and pages; the page's address keeps the choices.
import { get, oneAtATime } from "./api.js";
import { setExportFilter } from "./export.js";
import { drawPlot } from "./plot.js";
import { showRecord } from "./record.js";
import {
  draw,
  drawError,
  el,
  factor,
  find,
  moment,
  nothing,
  time,
  whole,
  withProperties,
} from "./view.js";

const PAGE_ROWS = 15;
const TYPING_PAUSE_MS = 150;
const USUAL = { q: "", device: "", kind: "", sort: "speedup", order: "desc", on: "", hash: "" };
const TEXT_SORTS = ["subject", "device", "libraries"];

const section = find("#results");
const inputs = Object.fromEntries(
  [...section.querySelectorAll("[name]")].map((input) => [input.name, input]),
);
const headings = section.querySelectorAll("th");

let choices = { ...USUAL }; // `on` and `hash` are the device and key of the row that was picked
let trail = []; // the `after` of each page up to this one
let page = {};
let devices = [];

export const resultsAreStale = () => "staleMs" in page;

const shownRow = () => (choices.hash ? { device: choices.on, hash: choices.hash } : page.rows?.[0]);

function markShownRow() {
  const { device, hash } = shownRow() ?? {};
  section.querySelectorAll("tbody tr").forEach((line, at) => {
    line.ariaCurrent = page.rows[at].hash === hash && page.rows[at].device === device;
  });
  return showRecord(shownRow());
}

function remember(changes) {
  Object.assign(choices, changes);
  const unusual = Object.entries(choices).filter(([name, value]) => value !== USUAL[name]);
  history.replaceState(null, "", `#${new URLSearchParams(unusual)}`);
}

async function pick({ device, hash }) {
  remember({ on: device, hash });
  await markShownRow();
  const panel = find("#record");
  if (panel.offsetTop > section.offsetTop) panel.scrollIntoView();
}

function rowLine(row) {
  const clipped = (text) => withProperties(el("div.clipped", text), { title: text });
  const ban = row.banned && el("span.tag.bad", "a ban applies");
  const line = el(
    "tr",
    el("td", el("div", el("span.kind", row.kind), el("button", el("code", row.subject)), ban)),
    el("td.quiet.roomy.device", clipped(row.device)),
    el("td.quiet.roomy", row.libraries !== "-" && row.libraries.split(", ").map(clipped)),
    el("td.number.quiet.roomy", moment(row.unixMs).slice(0, 10)),
    el("td.number.quiet.spare", time(row.defaultTimeNs)),
    el("td.number", time(row.timeNs)),
    el(`td.number${row.speedup >= 1.005 ? ".gain" : ""}`, factor(row.speedup)),
  );
  return withProperties(line, { onclick: () => pick(row) });
}

function renderRemark({ total, narrowed }) {
  if (total) return [];
  if (narrowed) return nothing("No record matches.");
  return nothing(
    "No results yet. ",
    el("code", "atdb tune"),
    " and ",
    el("code", "atdb import"),
    " add some.",
  );
}

function drawPage() {
  const { rows = [], total, offset = 0, next, staleMs, speedups } = page;
  const narrowed = choices.q.trim() || choices.device || choices.kind;
  draw(find("#results tbody"), rows, () => rows.map(rowLine));
  draw(find("#results .body"), { total, narrowed }, renderRemark);
  find("#range").textContent =
    (rows.length
      ? `${whole(+offset + 1)}–${whole(+offset + rows.length)} of ${whole(total)}`
      : "") + (staleMs ? ` (as of ${whole(staleMs / 1000)} s ago)` : "");
  find("#previous").disabled = !trail.length;
  find("#next").disabled = !next;
  drawPlot(speedups);
  markShownRow();
}

export const refreshResults = oneAtATime(async (overtaken) => {
  const { q, device, kind, sort, order } = choices;
  if (!page.speedups) find("#range").textContent = "Reading the store…";
  section.ariaBusy = true;
  const reply = await get("v1/results", {
    q,
    device,
    kind,
    sort,
    order,
    limit: PAGE_ROWS,
    after: trail.at(-1),
  }).catch((error) => ({ error }));
  if (overtaken()) return;
  if (!reply.error && !reply.rows && trail.length) return turnTo(trail.slice(0, -1)); // they were deleted
  page = reply;
  drawPage();
  if (reply.error) drawError(find("#results .body"), reply.error);
  section.ariaBusy = false;
});

function turnTo(pages) {
  trail = pages;
  find("#next").disabled = true; // until this page says what follows it
  return refreshResults();
}

export function setDevices(names) {
  devices = names;
  const all = [...new Set(["", ...names, choices.device])];
  draw(inputs.device, all, () => all.map((name) => new Option(name || "All devices", name)));
  inputs.device.value = choices.device;
  section.classList.toggle("one-device", names.length < 2 || choices.device !== "");
}

function drawChoices() {
  setDevices(devices);
  inputs.kind.value = choices.kind;
  for (const heading of headings)
    heading.ariaSort = heading.dataset.sort === choices.sort ? `${choices.order}ending` : null;
  setExportFilter(choices, inputs.kind.selectedOptions[0]?.text ?? choices.kind);
}

function choose(changes) {
  remember({ ...changes, on: "", hash: "" });
  drawChoices();
  turnTo([]);
}

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  choices = Object.fromEntries(
    Object.entries(USUAL).map(([name, usual]) => [name, given.get(name) ?? usual]),
  );
  inputs.q.value = choices.q;
  drawChoices();
}

function sortBy(sort) {
  const ascending = sort === choices.sort ? choices.order === "desc" : TEXT_SORTS.includes(sort);
  choose({ sort, order: ascending ? "asc" : "desc" });
}

let typing;
inputs.q.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => choose({ q: inputs.q.value }), TYPING_PAUSE_MS);
});
for (const name of ["device", "kind"])
  inputs[name].addEventListener("change", () => choose({ [name]: inputs[name].value }));
for (const heading of headings)
  heading.addEventListener("click", () => sortBy(heading.dataset.sort));
find("#previous").addEventListener("click", () => turnTo(trail.slice(0, -1)));
find("#next").addEventListener("click", () => turnTo([...trail, page.next]));
addEventListener("hashchange", () => {
  readAddress();
  turnTo([]);
});
readAddress();
