// One cluster: its trouble, and then its capacity, queues and nodes.

import { html, nothing } from "lit-html";
import { chart } from "../chart.js";
import { load, loadStatus } from "../data.js";
import { badge, empty, facts, field, heading, meter, outLink, pager, section, table, whenLoaded } from "../parts.js";
import { fieldsOf, go, parameters, pathOf, urlOf } from "../router.js";
import { count, memory, size } from "../words.js";
import { clusterActions } from "./clusteractions.js";
import { clusterWarnings, jobCounts, mainFacts, stateBadges, troubles } from "./clusters.js";

const NODES = 50;

/** @param {api.Usage[]} history */
function charts(history) {
  const times = history.map((usage) => usage.time);
  const whileUp = (/** @type {"used_mb" | "memory_mb" | "running" | "accepted"} */ key) =>
    history.map((usage) => (usage.up ? usage[key] : null));
  return html`<div class="columns">
    ${chart("Memory", {
      times,
      series: [
        { label: "in use", color: "accent", values: whileUp("used_mb") },
        { label: "all", color: "quiet", values: whileUp("memory_mb") },
      ],
      format: memory,
      unit: 1024,
    })}
    ${chart("Jobs", {
      times,
      series: [
        { label: "running", color: "accent", values: whileUp("running") },
        { label: "accepted", color: "quiet", values: whileUp("accepted") },
        { label: "queued", color: "warn", values: history.map((usage) => usage.queued) },
      ],
      format: count,
    })}
  </div>`;
}

/**
 * @param {api.Cluster} cluster
 * @param {api.ClusterQueue[]} rows
 */
function queues(cluster, rows) {
  if (rows.length === 0) return empty("It has not told its queues.");
  const use = (/** @type {api.ClusterQueue} */ { used_mb, max_share }) =>
    used_mb === undefined
      ? "not told"
      : html`${memory(used_mb)}${meter(used_mb, cluster.memory_mb * (max_share ?? 1))}`;
  const link = (/** @type {api.ClusterQueue} */ { path }) =>
    html`<a href=${urlOf("/jobs", { cluster: cluster.name, queue: path })}>${path}</a>`;
  return table(rows, (queue) => queue.path, [
    ["Queue", link, "lead"],
    ["State", (queue) => (queue.stopped ? badge("bad", "stopped") : badge("good", "open")), "bare"],
    ["Running", (queue) => count(queue.running), "number"],
    ["Accepted", (queue) => count(queue.accepted), "number"],
    ["Most jobs", (queue) => (queue.max_jobs ? count(queue.max_jobs) : "not told"), "number"],
    ["Memory in use", use],
    ["Largest share", (queue) => (queue.max_share ? `${count(100 * queue.max_share)}%` : "not told"), "number"],
  ]);
}

/** @param {SubmitEvent} event */
function findNodes(event) {
  event.preventDefault();
  go(urlOf(location.pathname, fieldsOf(event.currentTarget)), { stay: true });
}

/**
 * @param {api.Capacity} capacity
 * @param {number} skip
 */
function nodes({ nodes: rows, total_nodes: total }, skip) {
  const { node } = parameters();
  const from = (/** @type {number} */ first) => urlOf(location.pathname, { node, skip: first > 0 ? `${first}` : "" });
  const use = (/** @type {api.Node} */ { memory_mb: all, free_memory_mb: free }) =>
    html`${memory(all - free)} of ${memory(all)}${meter(all - free, all)}`;
  const numbered = (rows ?? []).map((row, i) => ({ ...row, at: i }));
  const list = table(numbered, (row) => row.at, [
    ["Host", (row) => row.host, "lead"],
    ["State", (row) => (row.live ? badge("good", "live") : badge("bad", "lost or unhealthy")), "bare"],
    ["Rack", (row) => row.rack],
    ["Label", (row) => row.label ?? "none"],
    ["Memory in use", use],
    ["Vcores", (row) => count(row.vcores), "number"],
  ]);
  const range = `${count(skip + 1)}–${count(skip + numbered.length)} of ${count(total)}`;
  /** @type {[string, string | false][]} */
  const links = [
    ["Previous", skip > 0 && from(skip - NODES)],
    ["Next", skip + NODES < total && from(skip + NODES)],
  ];
  const form = html`<form class="fields" @submit=${findNodes}>
    ${field("Host", "node", node, "any part of its name")}<button>Find</button>
  </form>`;
  return html`
    ${node || total > NODES ? form : nothing}
    ${numbered.length ? list : empty(node ? "No node has that in its name." : "No node is known.")}
    ${skip > 0 || total > NODES ? pager("Pages of nodes", range, links, true) : nothing}`;
}

/** @type {(cluster: api.Cluster) => import("../parts.js").Content} */
const about = (cluster) => html`
  ${troubles(cluster)}
  ${clusterActions(cluster)}
  <div class="card stack">
    ${facts([
      ...mainFacts(cluster),
      ["Active RM", cluster.active_rm && (outLink(cluster.web, cluster.active_rm) ?? cluster.active_rm)],
      ["Scheduler", cluster.scheduler],
      ["Smallest container", cluster.minimum && size(cluster.minimum)],
      ["Largest container", cluster.maximum && size(cluster.maximum)],
    ])}
    ${jobCounts(cluster)}
    ${clusterWarnings(cluster)}
  </div>`;

/** @type {{name: string, data?: api.Capacity}} */
let drawn = { name: "" };

/**
 * @param {string} name
 * @returns {import("../parts.js").View}
 */
export function clusterView(name) {
  const { node, skip } = parameters();
  const cluster = loadStatus().data?.clusters?.find((cluster) => cluster.name === name);
  /** @type {import("../data.js").Loaded<api.Capacity>} */
  const loaded = load(urlOf(pathOf("clusters", name, "capacity"), { node, skip, limit: `${NODES}` }));
  // While other nodes load, the page keeps its length and the focus its place.
  const data = loaded.data ?? (drawn.name === name && !loaded.error ? drawn.data : undefined);
  drawn = { name, data };
  const lastKnown = cluster?.up ? "" : ", as last seen";
  const capacity = (/** @type {api.Capacity} */ capacity) =>
    cluster &&
    html`${section("The last hour", charts(capacity.history ?? []))}
      ${section(`Queues${lastKnown}`, queues(cluster, capacity.queues ?? []))}
      ${section(`Nodes${lastKnown}`, nodes(capacity, Number(skip ?? 0)))}`;
  return {
    title: name,
    body: [
      heading(name, cluster && stateBadges(cluster)),
      cluster && about(cluster),
      whenLoaded({ ...loaded, data }, capacity),
    ],
  };
}
