// The search for jobs.

import { html, nothing } from "lit-html";
import { load, loadStatus } from "../data.js";
import { isInUse } from "../frame.js";
import { age, badge, choice, empty, field, heading, pager, table, whenLoaded } from "../parts.js";
import { fieldsOf, go, parameters, pathOf, urlOf } from "../router.js";
import { count, many, shorten } from "../words.js";

const PAGE = "25";
const TYPING_MS = 300;
const FILTERS = ["q", "user", "queue", "cluster", "type", "outcome", "since", "until"];

/** @type {Record<string, import("../parts.js").Tone>} */
const tones = {
  queued: "warn",
  accepted: "warn",
  running: "live",
  succeeded: "good",
  failed: "bad",
  killed: "bad",
  ended: "quiet",
  unknown: "quiet",
};

/** @type {(job: api.Job) => import("../parts.js").Content} */
export const outcomeBadge = (job) => badge(tones[job.outcome], job.stage === "held" ? "held" : job.outcome);

/** @type {(job: api.Job) => string} */
export const nameOf = (job) => job.name.trim() || "(no name)";

/** @param {api.Job[]} jobs */
export function jobTable(jobs) {
  const link = (/** @type {api.Job} */ job) =>
    html`<a class="job" href="/jobs/${pathOf(job.id)}"><bdi>${shorten(nameOf(job), 120)}</bdi><code>${job.id}</code></a>`;
  return table(jobs, (job) => job.id, [
    ["Job", link, "lead"],
    ["Outcome", outcomeBadge, "bare"],
    ["User", (job) => shorten(job.user, 60)],
    ["Queue", (job) => shorten(job.queue, 60)],
    ["Cluster", (job) => job.cluster ?? "none"],
    ["Submitted", (job) => age(job.submitted), "short"],
    ["What happened", (job) => shorten(job.summary, 220), "prose"],
  ]);
}

/** @type {number | undefined} */
let typing;

/**
 * Typing adds one entry to the history, however many letters it has.
 * @param {Event} event
 */
function applyFilters(event) {
  event.preventDefault();
  clearTimeout(typing);
  const form = /** @type {HTMLFormElement} */ (event.currentTarget);
  const from = location.href;
  const typed = event.type === "input" && event.target instanceof HTMLInputElement ? event.target.name : undefined;
  const apply = () => {
    if (location.href !== from) return;
    const replace = Boolean(typed) && history.state.typed === typed;
    go(urlOf("/jobs", fieldsOf(form)), { replace, stay: true });
    history.replaceState({ ...history.state, typed }, "");
  };
  if (typed) {
    typing = setTimeout(apply, TYPING_MS);
  } else {
    apply();
  }
}

/** @type {(words: string[]) => [string, string][]} */
const anyOf = (words) => [["", "any"], ...words.map((word) => /** @type {[string, string]} */ ([word, word]))];

/** @type {[string, string][]} */
const ages = [
  ["1h", "an hour ago"],
  ["6h", "6 hours ago"],
  ["24h", "a day ago"],
  ["3d", "3 days ago"],
  ["7d", "a week ago"],
];

/** @param {Record<string, string | undefined>} given */
function filters(given) {
  const clusters = loadStatus().data?.clusters?.map((cluster) => cluster.name) ?? [];
  return html`<form class="fields filters" role="search" @input=${applyFilters} @submit=${applyFilters}>
    <label class="wide">Id or name
      <input name="q" type="search" .value=${given.q ?? ""} maxlength="300" autocapitalize="off" spellcheck="false">
    </label>
    ${choice("Outcome", "outcome", given.outcome, anyOf(Object.keys(tones)))}
    ${field("User", "user", given.user)}
    ${field("Queue", "queue", given.queue)}
    ${choice("Cluster", "cluster", given.cluster, anyOf(clusters))}
    ${field("Type", "type", given.type)}
    ${choice("Since", "since", given.since, [["", "ever"], ...ages])}
    ${choice("Until", "until", given.until, [["", "now"], ...ages])}
    <button hidden>Search</button>
  </form>`;
}

/** @type {{url: string, jobs: api.Job[]}} */
let drawn = { url: "", jobs: [] };

/**
 * Keeps the same rows while the user is in the list, so that a new job pushes none away from under them. A row that
 * has left the page is kept fresh by itself.
 * @param {api.Job[]} fresh
 */
function holdRows(fresh) {
  const isHeld = drawn.url === location.href && isInUse(document.querySelector("#results tbody"));
  const latest = (/** @type {api.Job} */ job) =>
    fresh.find(({ id }) => id === job.id) ??
    /** @type {api.Job | undefined} */ (load(pathOf("jobs", job.id)).data) ??
    job;
  const jobs = isHeld ? drawn.jobs.map(latest) : fresh;
  drawn = { url: location.href, jobs };
  return { jobs, isBehind: jobs.length !== fresh.length || jobs.some((job, i) => job !== fresh[i]) };
}

/**
 * @param {api.Jobs} page
 * @param {api.Job[]} jobs
 * @param {boolean} isFiltered
 */
function results(page, jobs, isFiltered) {
  if (jobs.length > 0) return jobTable(jobs);
  if (page.total > 0) return empty("There are no older jobs.");
  if (isFiltered) return empty(html`No job on record matches. <a href="/jobs">Show all jobs</a>`);
  return empty(html`No jobs yet. Set a client's <code>yarn.resourcemanager.address</code> to ${location.host}.`);
}

/** @returns {import("../parts.js").View} */
export function jobsView() {
  const given = parameters();
  const chosen = Object.fromEntries(FILTERS.map((name) => [name, given[name]]));
  /** @type {import("../data.js").Loaded<api.Jobs>} */
  const loaded = load(urlOf("jobs", { ...chosen, before: given.before, limit: PAGE }));
  const page = loaded.data;
  const { jobs, isBehind } = holdRows(page?.jobs ?? []);
  const shown = page?.jobs?.length ?? 0;
  const range = page && shown ? `${count(page.newer + 1)}–${count(page.newer + shown)} of ${count(page.total)}` : "";
  const pages = pager("Pages of jobs", range, [
    ["Newer", given.before && (page || loaded.error) && urlOf("/jobs", { ...chosen, before: page?.previous })],
    ["Older", page?.next && urlOf("/jobs", { ...chosen, before: jobs.at(-1)?.id })],
  ]);
  const total = html`<span class="quiet" id="total">${page ? many(page.total, "job") : ""}</span>`;
  return {
    title: given.q ? `${given.q} · Jobs` : "Jobs",
    body: html`${heading("Jobs", total, isBehind ? badge("warn", "held while you are in the list") : nothing)}
      ${filters(given)}
      <div id="results">${whenLoaded(loaded, (page) => results(page, jobs, Object.values(chosen).some(Boolean)))}</div>
      ${page?.total === 0 && !given.before ? nothing : pages}`,
  };
}
