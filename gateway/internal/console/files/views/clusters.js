// The fleet at a glance, with trouble first.

import { html, nothing } from "lit-html";
import { repeat } from "lit-html/directives/repeat.js";
import { chart } from "../chart.js";
import { loadStatus } from "../data.js";
import { age, badge, bullets, empty, facts, heading, meter, moment, section, table, whenLoaded } from "../parts.js";
import { pathOf, urlOf } from "../router.js";
import { ago, count, many, memory, sentence, span } from "../words.js";

/** @typedef {import("../parts.js").Content} Content */

/** @type {(trouble: api.Trouble) => import("../parts.js").Tone} */
const toneOf = ({ kind }) => (["paused", "drained", "full"].includes(kind) ? "warn" : "bad");

/** @param {api.Cluster} cluster */
function gravity({ troubles = [] }) {
  return Math.max(0, ...troubles.map((trouble) => (toneOf(trouble) === "bad" ? 2 : Number(trouble.kind !== "full"))));
}

/** @type {(cluster: api.Cluster) => Content} */
export const stateBadges = ({ troubles }) =>
  troubles?.map((trouble) => badge(toneOf(trouble), trouble.kind)) ?? badge("good", "up");

/** @type {(cluster: api.Cluster, outcome: string, text: string) => Content} */
const jobsLink = (cluster, outcome, text) =>
  html`<a href=${urlOf("/jobs", { cluster: cluster.name, outcome })}>${text}</a>`;

/** @param {api.Cluster} cluster */
export function troubles(cluster) {
  if (!cluster.troubles) return nothing;
  const lines = cluster.troubles.map(
    (trouble) => html`<p>
      <b>Since ${moment(trouble.since)}${trouble.or_earlier ? " or earlier" : ""} (${ago(trouble.since)}).</b>
      ${sentence(trouble.cause)}
    </p>`,
  );
  const waiting = cluster.queued
    ? jobsLink(cluster, "queued", `${many(cluster.queued, "job")} ${cluster.queued === 1 ? "waits" : "wait"} for it`)
    : "No job waits for it";
  const tone = gravity(cluster) === 2 ? "bad" : "warn";
  return html`<div class="notice stack ${tone}">${lines}<p>${waiting} in the gateway.</p></div>`;
}

/**
 * @param {api.Cluster} cluster
 * @returns {[string, Content][]}
 */
export function mainFacts(cluster) {
  const used = cluster.memory_mb - cluster.free_memory_mb;
  const use = `${memory(used)} of ${memory(cluster.memory_mb)} in use, on ${many(cluster.nodes, "node")}`;
  return [
    ["Hadoop", cluster.release ?? "not reached yet"],
    ["Memory", cluster.up && cluster.memory_mb ? html`${use}${meter(used, cluster.memory_mb)}` : undefined],
  ];
}

/** @param {api.Cluster} cluster */
export function jobCounts(cluster) {
  const running = jobsLink(
    cluster,
    "running",
    `${count(cluster.running)} ${cluster.up ? "running" : "last seen running"}`,
  );
  const accepted = jobsLink(cluster, "accepted", `${count(cluster.accepted)} accepted`);
  const queued = jobsLink(cluster, "queued", `${count(cluster.queued)} queued`);
  return html`<div class="links">${queued}${accepted}${running}</div>`;
}

/** @type {(cluster: api.Cluster) => Content} */
export const clusterWarnings = ({ warnings }) =>
  warnings
    ? html`<details><summary>${many(warnings.length, "warning")}</summary>${bullets(warnings)}</details>`
    : nothing;

/** @type {(cluster: api.Cluster) => Content} */
const card = (cluster) => html`<article class="card stack">
  <div class="heading"><h2><a href="/clusters/${pathOf(cluster.name)}">${cluster.name}</a></h2>${stateBadges(cluster)}</div>
  ${troubles(cluster)}
  ${facts(mainFacts(cluster))}
  ${jobCounts(cluster)}
  ${clusterWarnings(cluster)}
</article>`;

/** @param {api.Status} status */
function gatewayLoad({ queue, history, started }) {
  const samples = history ?? [];
  const times = samples.map((sample) => sample.time);
  const oldest = queue.oldest_seconds ? ` The oldest has waited ${span(queue.oldest_seconds)}.` : "";
  const parked = queue.parked_calls ? ` Held back at their clients: ${many(queue.parked_calls, "submission")}.` : "";
  return html`<div class="columns">
      ${chart("Calls a second", {
        times,
        series: [{ label: "now", color: "accent", values: samples.map((sample) => sample.calls_per_second) }],
        format: count,
      })}
      ${chart("Jobs in the queue", {
        times,
        series: [{ label: "now", color: "warn", values: samples.map((sample) => sample.queued_jobs) }],
        format: count,
      })}
    </div>
    <p class="quiet">
      The queue has ${count(queue.jobs)} of at most ${many(queue.max_jobs, "job")}.${oldest}${parked}
      This gateway started ${age(started)}.
    </p>`;
}

/** @param {api.OldClient[]} clients */
function oldClients(clients) {
  if (clients.length === 0) return empty("Nobody has connected with a client from before Hadoop 2.2.0.");
  return table(clients, (client) => `${client.dialect} ${client.user}`, [
    ["User", (client) => client.user, "lead"],
    ["Hadoop", (client) => client.releases],
    ["Last seen", (client) => age(client.last_seen)],
  ]);
}

/** @param {api.Status} status */
function overview(status) {
  const clusters = (status.clusters ?? []).toSorted((a, b) => gravity(b) - gravity(a));
  return html`
    <div class="cards" id="clusters">${repeat(clusters, (cluster) => cluster.name, card)}</div>
    ${section("The gateway", gatewayLoad(status))}
    ${section("Users on old clients", oldClients(status.old_clients ?? []))}`;
}

/** @returns {import("../parts.js").View} */
export function clustersView() {
  // The frame tells of an error in the status.
  const { data, error } = loadStatus();
  return { title: "Clusters", body: [heading("Clusters"), error && !data ? nothing : whenLoaded({ data }, overview)] };
}
