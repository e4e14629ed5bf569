// The problems that jobs ran untuned, costliest first.
import { get } from "./api.js";
import { brief, draw, drawError, el, find, nothing, percent, sized, whole } from "./view.js";

const SHOWN = 10;

function row({ subject, device, count, cost, failure }, totalCost) {
  return el(
    "tr",
    el("td", el("code", subject), failure && el("div.bad", `Tuning failed: ${failure}`)),
    el("td.quiet.spare", device),
    el("td.number", count < 1e9 ? whole(count) : brief(count)),
    el(
      "td.number",
      sized(el("span.meter.spare"), { width: cost / totalCost }),
      el("span.share", percent(cost / totalCost)),
    ),
  );
}

function render({ misses = [], totalCost }) {
  if (!misses.length)
    return nothing(
      "No misses. Jobs under ",
      el("code", "atdb run"),
      " report what they ran untuned.",
    );
  const head = el(
    "tr",
    el("th", "Problem"),
    el("th.spare", "Device"),
    el("th.number", "Calls"),
    el("th.number", "Share"),
  );
  return el(
    "table",
    el("thead", head),
    el(
      "tbody",
      misses.map((miss) => row(miss, totalCost)),
    ),
  );
}

export async function refreshMisses() {
  try {
    const list = await get("v1/misses", { limit: SHOWN });
    find("#misses small").textContent =
      list.total > SHOWN ? `${SHOWN} of ${whole(list.total)}` : "";
    draw(find("#misses .body"), list, render);
  } catch (error) {
    drawError(find("#misses .body"), error);
  }
}
