// What each GPU is tuning, and how far each job has got.
import { count, draw, el, find, nothing, number, whole, withProperties, word } from "./view.js";

function taskItem({ gpu = 0, subject, runningMs }) {
  return el(
    "li.task.line",
    el("span.tag.good", `GPU ${gpu}`),
    el("code", subject),
    el("span.quiet.number", `${whole(number(runningMs) / 1000)} s`),
  );
}

function jobItem({ id, device, state = "QUEUED", total, finished = 0, failed, waiting, error }) {
  const tone = { RUNNING: ".good", FAILED: ".bad" }[state] ?? "";
  return el(
    "li.job",
    el(
      "div.line",
      el(`span.tag${tone}`, word(state)),
      withProperties(el("span.quiet.clipped", device), { title: `Job ${id} for ${device}` }),
      el("span.number", `${whole(finished)} of ${whole(total)}`),
    ),
    withProperties(el(finished < total ? "progress" : "progress.ended"), {
      max: total,
      value: finished,
      ariaLabel: `Job ${id}`,
    }),
    waiting && el("div.quiet", `Waiting: ${waiting}`),
    failed && el("div.bad", `${whole(failed)} failed: ${error}`),
  );
}

function render({ running = [], jobs = [], openJobs = 0 }) {
  if (!jobs.length && !running.length)
    return nothing("Nothing is queued. ", el("code", "atdb tune FILE"), " starts a job.");
  const open = jobs.filter(({ total, finished = 0 }) => finished < total);
  return el(
    "ul.items",
    running.map(taskItem),
    open.map(jobItem),
    openJobs > open.length && el("li.quiet", `And ${count(openJobs - open.length, "more job")}`),
    jobs.slice(open.length).map(jobItem),
  );
}

export function drawQueue(queue) {
  const { running = [], queued = 0 } = queue;
  find("#queue small").textContent =
    running.length || queued ? `${running.length} running, ${whole(queued)} waiting` : "idle";
  draw(find("#queue .body"), queue, render);
}
