// One job: first what it is doing or why it ended, and then the evidence.

import { html, nothing } from "lit-html";
import { confirmAction } from "../actions.js";
import { load } from "../data.js";
import { bullets, button, facts, heading, moment, notice, outLink, section, whenLoaded } from "../parts.js";
import { request } from "../request.js";
import { pathOf, urlOf } from "../router.js";
import { signIn } from "../signin.js";
import { list, sentence, shorten } from "../words.js";
import { jobTable, nameOf, outcomeBadge } from "./jobs.js";

/** @type {(id: string) => import("../data.js").Loaded<api.Job>} */
const loadJob = (id) => load(pathOf("jobs", id));

/** @param {api.Job} job */
function effectOfKill(job) {
  if (job.finished) return "It has ended meanwhile, so nothing will change.";
  if (job.stage === "queued") return "It is still in the gateway's queue, and will never start.";
  if (job.outcome === "running") return `It is running on ${job.cluster}. All its containers will be stopped.`;
  return "It has not been seen running. It will be killed as soon as its cluster has it.";
}

/** @param {api.Job} job */
function askToKill(job) {
  confirmAction({
    title: `Kill ${job.id}?`,
    verb: "Kill the job",
    isGrave: true,
    effect: () => html`
      <p><b><bdi>${shorten(nameOf(job), 200)}</bdi></b> of user <bdi>${job.user}</bdi></p>
      <p>${effectOfKill(loadJob(job.id).data ?? job)} This cannot be undone, and it goes into the audit log.</p>`,
    run: async () => {
      /** @type {api.Job} */
      const after = await request(pathOf("jobs", job.id, "kill"), { body: {} });
      return after.finished ? `${job.id} has ended.` : `${job.id} will end once its cluster has stopped it.`;
    },
  });
}

/** @param {api.Job} job */
function links(job) {
  return html`
    <div class="buttons">
      ${outLink(job.links?.logs, "Logs", "button primary")}
      ${outLink(job.links?.tracking, "Its own page", "button")}
      ${outLink(job.links?.resource_manager, "The ResourceManager's page", "button")}
      ${job.may_kill ? button("Kill…", () => askToKill(job), "danger") : nothing}
    </div>`;
}

/** @param {api.Job} job */
function diagnostics(job) {
  if (job.restricted) {
    const why = "Its cluster's rules do not let you view this job, so its diagnostics and links are left out.";
    return notice("warn", html`${why} ${button("Sign in", signIn)}`);
  }
  if (!job.diagnostics?.trim()) return nothing;
  const when = job.diagnosed
    ? html`<p class="quiet">As its cluster gave them at ${moment(job.diagnosed)}.</p>`
    : nothing;
  return section("Diagnostics", html`<pre class="card" id="diagnostics">${job.diagnostics.trim()}</pre>${when}`);
}

/** @param {api.Job} job */
function timeline(job) {
  const steps = job.timeline?.map((step) => html`<li>${moment(step.time)}<span>${step.text}</span></li>`);
  return section("Timeline", html`<ol class="card timeline">${steps}</ol>`);
}

/** @type {(name: string, value: string) => import("../parts.js").Content} */
const filterLink = (name, value) => value && html`<a href=${urlOf("/jobs", { [name]: value })}><bdi>${value}</bdi></a>`;

/** @param {api.Job} job */
function details(job) {
  const rows = facts([
    ["Id", html`<code>${job.id}</code>`],
    ["Name", job.name.length > 200 ? html`<bdi>${job.name}</bdi>` : undefined],
    ["User", filterLink("user", job.user)],
    ["Queue", filterLink("queue", job.queue)],
    ["Type", filterLink("type", job.type)],
    ["Tags", job.tags?.join(", ")],
    ["YARN state", [job.state, job.final_status && `final status ${job.final_status}`].filter(Boolean).join(", ")],
    ["AM host", job.host],
    ["Trace id", job.trace_id && html`<code>${job.trace_id}</code>`],
    ["Recurring job", job.recurring && html`<code>${job.recurring}</code>`],
    ["All logs", job.links?.logs && html`<code>yarn logs -applicationId ${job.id}</code>`],
  ]);
  return section("Details", html`<div class="card">${rows}</div>`);
}

/** @param {api.Job} job */
function placement(job) {
  const cluster = html`<a href="/clusters/${pathOf(job.cluster ?? "")}">${job.cluster}</a>`;
  let where = html`It went to no cluster.`;
  if (job.cluster && job.placed) {
    where = html`It went to ${cluster}. ${sentence(job.placed)}`;
  } else if (job.cluster) {
    where = html`It was submitted straight to ${cluster}.`;
  } else if (!job.finished) {
    where = html`It has no cluster yet. ${job.eligible ? `It may go to ${list(job.eligible)}.` : ""}`;
  }
  const edits = job.edits ? html`<h3>What the gateway changed in it</h3>${bullets(job.edits)}` : nothing;
  return section("Where it went, and why", html`<div class="card stack"><p>${where}</p>${edits}</div>`);
}

/** @type {(job: api.Job) => import("../parts.js").Content} */
const story = (job) => html`
  <p class="lede" id="summary">${job.summary}</p>
  ${job.warning ? notice("warn", sentence(job.warning)) : nothing}
  ${links(job)}
  ${diagnostics(job)}
  <div class="columns"><div>${timeline(job)}${placement(job)}</div>${details(job)}</div>
  ${job.other_runs ? section("Other runs of this recurring job", jobTable(job.other_runs)) : nothing}`;

/**
 * @param {string} id
 * @returns {import("../parts.js").View}
 */
export function jobView(id) {
  const loaded = loadJob(id);
  const job = loaded.data;
  const title = shorten(job ? nameOf(job) : id, 200);
  const isUnknown = loaded.error?.status === 404 || loaded.error?.status === 400;
  const advice = html`<p>A record is kept for a limited time after its job ends. <a href="/jobs">Search the jobs</a></p>`;
  return {
    title,
    body: html`${heading(html`<bdi>${title}</bdi>`, job && outcomeBadge(job))}
      ${whenLoaded(loaded, story)}
      ${isUnknown ? advice : nothing}`,
  };
}
