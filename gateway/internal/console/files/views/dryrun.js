// Where a job would go, and why.

import { html, nothing } from "lit-html";
import { load } from "../data.js";
import { badge, bullets, field, heading, notice, warnings, whenLoaded } from "../parts.js";
import { parameters } from "../router.js";
import { sentence } from "../words.js";
import { question, resourcesOf } from "./question.js";

/** @typedef {import("../parts.js").Content} Content */

/** @param {api.Explanation} explanation */
function outcome({ outcome, cluster, error }) {
  if (outcome === "placed") return notice("good", html`<b>The job would go to ${cluster}.</b>`);
  if (outcome === "refused") return notice("bad", html`<b>The job would be refused.</b> ${sentence(error ?? "")}`);
  return notice("warn", html`<b>The job would wait in the gateway's queue.</b> No cluster can take it now.`);
}

/**
 * @param {api.Verdict} verdict
 * @param {boolean} isChosen
 * @returns {[Content, string]}
 */
function standing({ standing, up, score, reason = "" }, isChosen) {
  if (isChosen) return [badge("good", "chosen"), `It suits the job, and comes first with a score of ${score}.`];
  if (standing === "out") return [badge("bad", "ruled out"), sentence(reason)];
  if (standing === "waits") return [badge("warn", "not yet"), sentence(reason)];
  if (!up) return [badge("warn", "down"), "It would suit the job, but it does not answer."];
  return [badge("quiet", "suits"), `It could run the job, and has a score of ${score}.`];
}

/**
 * @param {api.Verdict} verdict
 * @param {boolean} isChosen
 */
function verdictOf(verdict, isChosen) {
  const [mark, words] = standing(verdict, isChosen);
  const doubt = verdict.queue_known ? "" : ", unless a rule of its scheduler moves it";
  return html`<article class="card stack">
    <div class="heading"><h2>${verdict.cluster}</h2>${mark}</div>
    <p>${words} ${verdict.queue && verdict.standing !== "out" ? `Its queue would be ${verdict.queue}${doubt}.` : ""}</p>
    ${bullets(verdict.notes)}
    ${warnings(verdict.warnings)}
  </article>`;
}

/** @param {Record<string, string | undefined>} given */
function explanation({ memory, vcores, user, queue, name, type, label, client, constraint }) {
  const body = {
    user: user?.trim(),
    queue: queue?.trim(),
    name,
    type: type?.trim(),
    label: label?.trim(),
    client: client?.trim(),
    resources: resourcesOf(memory || "1024", vcores || "1"),
    env: constraint ? { YARNGATE_CONSTRAINT: constraint } : undefined,
  };
  const show = (/** @type {api.Explanation} */ answer) => [
    outcome(answer),
    bullets(answer.migrations),
    answer.clusters?.map((verdict) => verdictOf(verdict, verdict.cluster === answer.cluster)),
  ];
  return whenLoaded(load("explain", { body, every: Infinity }), show);
}

/** @returns {import("../parts.js").View} */
export function dryRunView() {
  const given = parameters();
  const fields = [
    field("User", "user", given.user),
    field("Queue", "queue", given.queue, "default"),
    field("Name", "name", given.name),
    field("Type", "type", given.type, "YARN"),
    field("AM memory", "memory", given.memory, "1024"),
    field("AM vcores", "vcores", given.vcores, "1"),
    field("Node label", "label", given.label),
    field("Client's release", "client", given.client, "the newest"),
    field("Constraint", "constraint", given.constraint, "such as disks >= 8"),
  ];
  return {
    title: "Dry run",
    body: html`${heading("Where would a job go?")}
      <p class="quiet">This places a job as the gateway would now, and submits nothing.</p>
      ${question(fields, "Dry run", location.search ? explanation(given) : nothing)}`,
  };
}
