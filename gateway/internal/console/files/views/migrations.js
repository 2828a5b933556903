// The list of migrations, and the way to plan another.

import { html } from "lit-html";
import { load, loadStatus } from "../data.js";
import { age, badge, choice, empty, heading, meter, section, table, whenLoaded } from "../parts.js";
import { fieldsOf, go, pathOf } from "../router.js";
import { needsToken } from "../signin.js";
import { count } from "../words.js";

/** @typedef {import("../parts.js").Content} Content */

/** @type {Record<string, import("../parts.js").Tone>} */
const tones = { moving: "live", stopped: "bad", ready: "good", finished: "good", "rolled-back": "warn" };

/** @type {(migration: api.Migration) => Content} */
export const stateBadge = ({ state }) => badge(tones[state] ?? "quiet", state.replace("-", " "));

/** @returns {import("../data.js").Loaded<api.Migrations>} */
export const loadMigrations = () => load("migrations");

/**
 * Shows something only to those who may read of all users' jobs.
 * @param {() => Content} show
 */
export function forAdmins(show) {
  const caller = loadStatus().data?.caller;
  if (!caller) return undefined;
  return caller.admin ? show() : needsToken("Migrations tell of all users' jobs, so they are for operators.");
}

/** @param {api.Migrations} reply */
function list({ migrations }) {
  if (!migrations?.length) return empty("No migration has been started.");
  return table(migrations, (m) => pathOf(m.from, m.to), [
    ["Migration", (m) => html`<a href="/migrations/${pathOf(m.from, m.to)}">${m.from} to ${m.to}</a>`, "lead"],
    ["State", stateBadge, "bare"],
    ["Share", (m) => html`${m.percent}%${meter(m.percent, 100)}`],
    ["Steps", (m) => (m.auto ? "automatic" : "by hand")],
    ["Pinned", (m) => count(m.pins?.length ?? 0), "number"],
    ["Started", (m) => age(m.started)],
  ]);
}

/** @param {SubmitEvent} event */
function openPlan(event) {
  event.preventDefault();
  const { from, to } = fieldsOf(event.currentTarget);
  go(`/migrations/${pathOf(from, to)}`);
}

function planForm() {
  /** @type {[string, string][]} */
  const names = loadStatus().data?.clusters?.map(({ name }) => [name, name]) ?? [];
  if (names.length < 2) return empty("A migration needs two clusters, and this gateway has one.");
  return html`<form class="card fields" @submit=${openPlan}>
    ${choice("From", "from", names[0][0], names)}
    ${choice("To", "to", names[1][0], names)}
    <button class="primary">Show the plan</button>
  </form>`;
}

/** @returns {import("../parts.js").View} */
export const migrationsView = () => ({
  title: "Migrations",
  body: [
    heading("Migrations"),
    forAdmins(() => [whenLoaded(loadMigrations(), list), section("Plan a migration", planForm())]),
  ],
});
