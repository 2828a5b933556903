// The frame around every view, and which view each path has.

import { html, nothing, render } from "lit-html";
import { keyed } from "lit-html/directives/keyed.js";
import { dialog, dropAction, lastOutcome, syncDialog } from "./actions.js";
import { loadStatus, oldestShown, tracking } from "./data.js";
import { onFrame } from "./frame.js";
import { badge, heading, notice, whenLoaded } from "./parts.js";
import { fieldsOf, go, restoreScroll, startRouter, travelled, urlOf } from "./router.js";
import { needsToken, whoIsIn } from "./signin.js";
import { clusterView } from "./views/cluster.js";
import { clustersView } from "./views/clusters.js";
import { dryRunView } from "./views/dryrun.js";
import { grantView } from "./views/grant.js";
import { jobView } from "./views/job.js";
import { jobsView } from "./views/jobs.js";
import { logsView } from "./views/logs.js";
import { migrationView } from "./views/migration.js";
import { migrationsView } from "./views/migrations.js";
import { clock, sentence, shorten } from "./words.js";

/** @typedef {import("./parts.js").View} View */
/** @typedef {import("./data.js").Loaded<api.Status>} Status */

/** @type {[tab: string, path: RegExp, view: (...parts: string[]) => View][]} */
const routes = [
  ["/", /^\/(?:clusters|cluster\/?)?$/, clustersView],
  ["/", /^\/clusters\/([^/]+)$/, clusterView],
  ["/jobs", /^\/jobs$/, jobsView],
  ["/jobs", /^\/jobs\/([^/]+)$/, jobView],
  ["/jobs", /^\/jobs\/([^/]+)\/logs$/, logsView],
  ["/migrations", /^\/migrations$/, migrationsView],
  ["/migrations", /^\/migrations\/([^/]+)\/([^/]+)$/, migrationView],
  ["/grant", /^\/grant$/, grantView],
  ["/dry-run", /^\/dry-run$/, dryRunView],
];

const tabs = [
  ["/", "Clusters"],
  ["/jobs", "Jobs"],
  ["/migrations", "Migrations"],
  ["/grant", "Grant"],
  ["/dry-run", "Dry run"],
];

/** @type {Record<string, import("./parts.js").Tone>} */
const healthTones = { healthy: "good", busy: "warn", degraded: "warn", blocked: "bad" };

/** @param {string} part */
function decode(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part; // the API then says what is wrong with it
  }
}

/** @type {(status: Status) => boolean} */
const isShutOut = ({ error }) => error?.status === 401 || error?.status === 403;

/** @param {Status} status */
function health(status) {
  if (isShutOut(status)) return badge("quiet", "not signed in");
  if (status.error) return badge("bad", "no answer");
  return status.data ? badge(healthTones[status.data.health], status.data.health) : badge("quiet", "connecting");
}

/** @param {Status} status */
function trouble(status) {
  const { data, error } = status;
  if (error && !isShutOut(status)) {
    const old = data ? `What you see is old: it is from ${clock(oldestShown())}.` : "";
    return notice("bad", html`<b>${sentence(error.message)}</b> ${old} This page goes on trying.`);
  }
  if (!data) return nothing;
  const link = location.pathname === "/" ? nothing : html`<a href="/">See the clusters</a>`;
  return html`
    ${data.health === "healthy" ? nothing : notice(healthTones[data.health], html`<b>${data.summary}</b> ${link}`)}
    ${data.reload_failed ? notice("warn", "The last reload was refused, so the earlier settings hold. The log says why.") : nothing}`;
}

/** @param {SubmitEvent} event */
function search(event) {
  event.preventDefault();
  const text = fieldsOf(event.currentTarget).q.trim();
  go(/^application_\d+_\d+$/.test(text) ? `/jobs/${text}` : urlOf("/jobs", { q: text }));
}

/** @param {Event} event */
function skipToView(event) {
  event.preventDefault();
  document.querySelector("h1")?.focus();
}

/** @type {(status: Status, tab: string) => import("./parts.js").Content} */
const header = (status, tab) => html`<header>
  <a class="skip button" href="#view" @click=${skipToView}>Skip to the content</a>
  <a class="brand" href="/"><img src="/console/icon.svg" alt="" width="26" height="26">yarngate</a>
  <span id="health">${health(status)}</span>
  <nav aria-label="Views">
    ${tabs.map(([path, name]) => html`<a href=${path} aria-current=${path === tab ? "page" : nothing}>${name}</a>`)}
  </nav>
  ${
    location.pathname === "/jobs"
      ? nothing
      : html`<form role="search" aria-label="Jobs" @submit=${search}>
          <input name="q" type="search" aria-label="Find a job" placeholder="Find a job by id or name">
        </form>`
  }
  ${whoIsIn()}
</header>`;

/** @type {(status: Status) => View} */
const signInView = ({ error }) => ({
  title: "Sign in",
  body: [heading("Sign in"), needsToken(sentence(error?.message ?? ""))],
});

let drawnPath = location.pathname;
let hasOpened = false;
let wantsFocus = false;

function draw() {
  const path = location.pathname;
  const hasMoved = path !== drawnPath;
  drawnPath = path;
  if (hasMoved) dropAction();
  const [tab, pattern, viewOf] = routes.find(([, pattern]) => pattern.test(path)) ?? routes[0];
  const parts = pattern.exec(path)?.slice(1).map(decode) ?? [];
  const status = loadStatus();
  const view = isShutOut(status) ? signInView(status) : viewOf(...parts);
  // The fleet's trouble stands above the view. If it came later, it would move a button from under the pointer.
  hasOpened ||= Boolean(status.data || status.error);
  const body = hasOpened ? view.body : whenLoaded(status, () => nothing);
  document.title = `${shorten(view.title, 80)} · yarngate`;
  render(
    html`${header(status, tab)}
      <main id="view" class=${status.error && status.data ? "old" : ""}>
        <div id="trouble" role="status">${trouble(status)}</div>
        ${lastOutcome()}
        ${keyed(`${travelled()} ${path}`, body)}
      </main>
      <footer>
        <span>yarngate ${status.data?.version}</span>
        <a href="/metrics">Metrics</a>
        <a href="/api/v1/openapi.yaml">API</a>
      </footer>
      ${dialog()}`,
    document.body,
  );
  syncDialog();
  wantsFocus ||= hasMoved;
  if (wantsFocus && hasOpened) {
    document.querySelector("h1")?.focus({ preventScroll: true });
    wantsFocus = false;
  }
  restoreScroll();
}

startRouter((path) => routes.some(([, pattern]) => pattern.test(path)));
onFrame(() => tracking(draw));
