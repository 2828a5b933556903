// Pausing, draining and resuming a cluster.

import { html, nothing } from "lit-html";
import { confirmAction } from "../actions.js";
import { load, loadStatus } from "../data.js";
import { bullets, button, whenLoaded } from "../parts.js";
import { request } from "../request.js";
import { pathOf } from "../router.js";
import { mayChange } from "../signin.js";
import { count, many } from "../words.js";
import { causes } from "./causes.js";

/** @typedef {import("../parts.js").Content} Content */

/**
 * @param {string} name
 * @param {string} fate of the jobs that only this cluster can run
 */
function onlyHere(name, fate) {
  /** @type {import("../data.js").Loaded<api.Stranded>} */
  const loaded = load("stranded", { body: { without: [name] }, every: Infinity });
  const show = (/** @type {api.Stranded} */ { routes, jobs, causes: why, error }) => {
    if (error) return html`<p>The recurring jobs could not be judged: ${error}</p>`;
    if (!routes?.length && jobs === 0) return html`<p>Every route and recurring job has another cluster.</p>`;
    // The gateway's own causes speak as if the cluster were drained already.
    const jobsOfAll = why?.flatMap((cause) => cause.jobs ?? []) ?? [];
    const runs = why?.reduce((sum, cause) => sum + cause.runs, 0) ?? 0;
    const listed = jobs > 0 ? [{ cause: "which jobs?", owners: [], jobs: jobsOfAll, runs }] : [];
    return html`<p><b>${many(routes?.length ?? 0, "route")} and ${many(jobs, "recurring job")} have no other cluster.
      Their jobs ${fate}.</b></p>${bullets(routes)}${causes(listed)}`;
  };
  return whenLoaded(loaded, show, "Finding the jobs that have no other cluster…");
}

/** @type {(cluster: api.Cluster) => Content} */
const goesOn = ({ name, unfinished, queued }) =>
  html`<p>${name} will be sent no new jobs. Those that it has go on: ${count(unfinished)} now.
    Those in the gateway's queue go elsewhere if they can, and otherwise wait: ${count(queued)} now.</p>`;

/** @type {Record<string, {state: string, effect: (cluster: api.Cluster) => Content}>} */
const changes = {
  Resume: {
    state: "active",
    effect: ({ name, queued, up }) =>
      html`<p>${name} will be sent jobs again${up ? "" : ", once it answers"}.
        In the gateway's queue, it has ${many(queued, "job")} to take.</p>`,
  },
  Pause: { state: "paused", effect: (cluster) => [goesOn(cluster), onlyHere(cluster.name, "will wait in the queue")] },
  Drain: { state: "drained", effect: (cluster) => [goesOn(cluster), onlyHere(cluster.name, "will be refused")] },
};

/**
 * @param {api.Cluster} cluster
 * @param {string} verb
 */
function ask(cluster, verb) {
  const { name } = cluster;
  const latest = () => loadStatus().data?.clusters?.find((cluster) => cluster.name === name) ?? cluster;
  confirmAction({
    title: `${verb} ${name}?`,
    verb,
    isGrave: verb === "Drain",
    effect: () => changes[verb].effect(latest()),
    run: async () => {
      /** @type {api.Cluster} */
      const after = await request(pathOf("clusters", name, verb.toLowerCase()), { body: {} });
      return `${name} is now ${after.state}.`;
    },
  });
}

/** @param {api.Cluster} cluster */
export function clusterActions(cluster) {
  if (!mayChange()) return nothing;
  const verbs = Object.keys(changes).filter((verb) => changes[verb].state !== cluster.state);
  return html`<div class="buttons">${verbs.map((verb) => button(`${verb}…`, () => ask(cluster, verb)))}</div>`;
}
