// The devices that have records or are here, with their library versions.
import { get } from "./api.js";
import {
  bytes,
  count,
  draw,
  drawError,
  el,
  facts,
  find,
  nothing,
  number,
  version,
  whole,
} from "./view.js";

const naturally = new Intl.Collator("en", { numeric: true }).compare;

function libraries(sets) {
  const names = sets.flatMap(({ cublaslt, cudnn, cudaMajor }) => [
    cublaslt && `cuBLASLt ${version(cublaslt)}`,
    cudnn && `cuDNN ${version(cudnn)}`,
    cudaMajor && `CUDA ${cudaMajor}`,
  ]);
  const sorted = [...new Set(names.filter(Boolean))].sort(naturally);
  return el(
    "div.tags",
    sorted.map((name) => el("span.tag", name)),
  );
}

function deviceItem(device) {
  const { memoryBytes, l2Bytes, clockKhz } = device.details ?? {};
  const holdings = [
    count(device.records, "record"),
    number(device.bans) && count(device.bans, "ban"),
    device.localGpus && `${count(device.localGpus, "GPU")} here`,
    device.aliasOf && `another name for ${device.aliasOf}`,
  ];
  return el(
    "li",
    el("strong", device.device),
    facts(holdings),
    facts([
      memoryBytes && bytes(memoryBytes),
      l2Bytes && `${bytes(l2Bytes)} L2`,
      clockKhz && `${whole(clockKhz / 1000)} MHz`,
    ]),
    libraries(device.versions ?? []),
  );
}

// The card scrolls, so this host's GPUs lead, and devices without results of our own come last.
const interest = (device) => (device.localGpus ? 2 : device.versions?.length ? 1 : 0);
const byInterest = (a, b) => interest(b) - interest(a);

function render({ devices = [], librarySets = [] }) {
  if (!devices.length) return nothing("There is no GPU here, and nothing is stored yet.");
  const tuning = librarySets.map((set) =>
    el("li", el("div.quiet", "Tunes with"), libraries([set])),
  );
  return el("ul.items", [...devices].sort(byInterest).map(deviceItem), tuning);
}

// Gives the devices' names, or nothing if they cannot be had.
export async function refreshDevices() {
  try {
    const list = await get("v1/devices");
    const names = (list.devices ?? []).map(({ device }) => device);
    find("#devices small").textContent = names.length > 1 ? whole(names.length) : "";
    draw(find("#devices .body"), list, render);
    return names;
  } catch (error) {
    drawError(find("#devices .body"), error);
  }
}
