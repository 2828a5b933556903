// What a migration would do to the recurring jobs.

import { html, nothing } from "lit-html";
import { load } from "../data.js";
import { badge, section, table, warnings, whenLoaded } from "../parts.js";
import { pathOf } from "../router.js";
import { count, many, memory } from "../words.js";
import { causes } from "./causes.js";

/** @typedef {import("../parts.js").Content} Content */

/** @typedef {{from: string, to: string, scope: api.Scope}} Target */

/**
 * A plan reads every recurring job, so it is made once for each visit and each change.
 * @type {(target: Target) => import("../data.js").Loaded<api.Plan>}
 */
export const loadPlan = ({ from, to, scope }) =>
  load(pathOf("migrations", from, to, "plan"), { body: scope, every: Infinity });

/** @param {api.Scope} scope */
export function scopeInWords({ users, queues, types }) {
  const parts = Object.entries({ user: users, queue: queues, type: types }).flatMap(([kind, patterns]) =>
    patterns ? `${kind} ${patterns.join(" or ")}` : [],
  );
  return parts.length ? `the jobs of ${parts.join(" and ")}` : "all jobs";
}

/** @type {(tone: import("../parts.js").Tone, title: string, group: api.PlanGroup) => Content} */
const group = (tone, title, { jobs, runs, causes: why }) =>
  jobs === 0
    ? nothing
    : html`<div><h3>${badge(tone, many(jobs, "recurring job"))} ${title} <span class="quiet">${many(runs, "run")}</span></h3>
        ${causes(why)}</div>`;

/** @type {(format: (n: number) => string, before: number, after: number) => string} */
const limits = (format, before, after) => [before, after].map((n) => (n ? format(n) : "not told")).join(" → ");

/** @type {(queues: api.PlanQueue[]) => Content} */
const queueTable = (queues) =>
  table(queues, (queue) => queue.to, [
    ["Queue", (queue) => queue.to, "lead"],
    ["Was", (queue) => queue.from?.join(", ")],
    ["Runs", (queue) => count(queue.runs), "number"],
    ["Peak memory", (queue) => memory(queue.peak_mb), "number"],
    ["Memory limit", (queue) => limits(memory, queue.from_max_mb, queue.to_max_mb)],
    ["Peak jobs", (queue) => count(queue.peak_jobs), "number"],
    ["Job limit", (queue) => limits(count, queue.from_max_jobs, queue.to_max_jobs)],
    ["Denies", (queue) => queue.denied?.join(", ") ?? "nobody"],
  ]);

/** @param {api.Plan} plan */
function planOf(plan) {
  const { from, to } = plan;
  const all = plan.as_is.jobs + plan.changed.jobs + plan.cannot.jobs + plan.bypass.jobs + plan.unknown.jobs;
  return html`
    <div class="card stack">
      <p>
        It rests on ${plan.days < 1 ? "less than a day" : many(Math.floor(plan.days), "day")} of runs, with
        ${many(all, "recurring job")} on ${from.name}. In its busiest hour, ${to.name} would use ${memory(to.peak_mb)}
        of its ${memory(to.memory_mb)}.
      </p>
      ${group("good", "can move unchanged", plan.as_is)}
      ${group("live", "can move with changes", plan.changed)}
      ${group("bad", "cannot move", plan.cannot)}
      ${group("warn", `go straight to ${from.name}, past the gateway`, plan.bypass)}
      ${group("quiet", "have needs that were not seen", plan.unknown)}
    </div>
    ${plan.queues?.length ? queueTable(plan.queues) : nothing}
    ${warnings(plan.warnings)}`;
}

/** @type {(target: Target) => Content} */
export const planSection = (target) =>
  section("The plan", whenLoaded(loadPlan(target), planOf, "Judging every recurring job…"));
