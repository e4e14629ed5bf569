// Downloading the store. A plain link could carry no token, and would show an error as a page.
import { request } from "./api.js";
import { bytes, count, draw, drawError, el, find, whole, withProperties } from "./view.js";

const form = find("#export");
const outcome = find("#export .body");
let filter = {};

// `kinds` is the name of the kind as the page shows it.
export function setExportFilter({ device, kind }, kinds) {
  filter = { device, kind };
  find("#export .scope").textContent =
    `${kind ? kinds : "All records"} of ${device || "every device"}, whatever the search.`;
}

function save(name, blob) {
  const href = URL.createObjectURL(blob);
  withProperties(el("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

function render({ name, size, records, leftOut = [] }) {
  return [
    el("p", `Saved ${count(records, "record")} as ${name}, ${bytes(size)}.`),
    ...leftOut.map((cause) => el("p.quiet", `Left out ${whole(cause.count)}: ${cause.what}`)),
  ];
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const button = form.querySelector("button");
  button.disabled = true;
  draw(outcome, "Exporting…", (text) => el("p.quiet", text));
  try {
    const reply = await request("v1/export", { ...filter, format: form.elements.format.value });
    const [, name] = reply.headers.get("Content-Disposition").match(/"(.*)"/);
    const blob = await reply.blob();
    save(name, blob);
    draw(
      outcome,
      { name, size: blob.size, ...JSON.parse(reply.headers.get("Atdb-Summary")) },
      render,
    );
  } catch (error) {
    drawError(outcome, error);
  }
  button.disabled = false;
});
