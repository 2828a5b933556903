// One migration: its share over time, how its jobs have fared, and its plan.

import { html, nothing } from "lit-html";
import { chart } from "../chart.js";
import { badge, empty, heading, moment, pager, section, table, warnings, whenLoaded } from "../parts.js";
import { now } from "../request.js";
import { parameters, urlOf } from "../router.js";
import { count, many, sentence, span } from "../words.js";
import { causes, recurringLink } from "./causes.js";
import { loadProgress, startButton, stepButtons, unpinButton } from "./migrationactions.js";
import { forAdmins, loadMigrations, stateBadge } from "./migrations.js";
import { planSection, scopeInWords } from "./plan.js";

/** @typedef {import("../parts.js").Content} Content */

const COMPARED = 50;

/** @type {Record<string, import("../parts.js").Tone>} */
const verdictTones = { fails: "bad", slower: "warn", holds: "good" };

/** @param {api.Migration} migration */
function share({ decisions, percent, to }) {
  const steps = decisions ?? [];
  const end = Math.max(now(), ...steps.map((decision) => Date.parse(decision.at) + 1000));
  return chart("The share over time", {
    times: [...steps.map((decision) => decision.at), new Date(end).toISOString()],
    series: [{ label: `for ${to}`, color: "accent", values: [...steps.map((decision) => decision.percent), percent] }],
    format: (n) => `${n}%`,
    top: 100,
  });
}

/** @type {(figure: (figures: api.Figures) => string) => (comparison: api.Comparison) => Content} */
const both = (figure) => (comparison) => `${figure(comparison.before)} → ${figure(comparison.after)}`;

/** @type {(figures: api.Figures, text: string) => string} */
const ifSucceeded = (figures, text) => (figures.succeeded ? text : "none");

/** @param {api.MigrationStatus} status */
function compared({ compared: all, migration }) {
  if (!all?.length) return empty(`No recurring job has ended a run on ${migration.to} yet.`);
  const skip = Math.min(Math.max(Number(parameters().skip) || 0, 0), all.length - 1);
  const rows = all.slice(skip, skip + COMPARED);
  const from = (/** @type {number} */ first) => urlOf(location.pathname, { skip: first > 0 ? `${first}` : "" });
  /** @type {[string, string | false][]} */
  const links = [
    ["Previous", skip > 0 && from(skip - COMPARED)],
    ["Next", skip + COMPARED < all.length && from(skip + COMPARED)],
  ];
  const range = `${count(skip + 1)}–${count(skip + rows.length)} of ${count(all.length)}`;
  return html`
    <p class="quiet">Each figure is on ${migration.from}, and then on ${migration.to}. Times are medians.</p>
    ${table(rows, (row) => row.job.id, [
      ["Recurring job", (row) => recurringLink(row.job), "lead"],
      ["Verdict", (row) => badge(verdictTones[row.verdict] ?? "quiet", row.verdict), "bare"],
      ["Did not succeed", both((f) => `${f.runs - f.succeeded} of ${f.runs}`)],
      ["Wait", both((f) => ifSucceeded(f, span(f.wait_seconds)))],
      ["Run time", both((f) => ifSucceeded(f, span(f.run_seconds)))],
      ["MB-seconds", both((f) => (f.memory_runs ? count(f.memory_seconds) : "none"))],
    ])}
    ${all.length > COMPARED ? pager("Pages of recurring jobs", range, links, true) : nothing}`;
}

/** @param {api.MigrationStatus} status */
function pins({ migration }) {
  if (!migration.pins?.length) return nothing;
  const name = (/** @type {api.Pin} */ pin) => (pin.name ? recurringLink(pin.name) : html`<code>${pin.job}</code>`);
  const list = table(migration.pins, (pin) => pin.job, [
    ["Recurring job", name, "lead"],
    ["Kept on", (pin) => pin.cluster],
    ["By", (pin) => (pin.auto ? "the gateway" : "an operator")],
    ["Since", (pin) => moment(pin.at)],
    ["Why", (pin) => html`${sentence(pin.why)} ${unpinButton(migration, pin)}`, "prose"],
  ]);
  return section("Pinned jobs", list);
}

/** @type {(title: string, list: api.Cause[] | null) => Content} */
const causeSection = (title, list) =>
  list?.length ? section(title, html`<div class="card stack">${causes(list)}</div>`) : nothing;

/** @type {(migration: api.Migration) => Content} */
const decisions = (migration) =>
  html`<ol class="card timeline">
    ${migration.decisions?.map((d) => html`<li>${moment(d.at)}<span><b>${d.kind}, ${d.percent}%.</b> ${sentence(d.why)}</span></li>`)}
  </ol>`;

/** @param {api.MigrationStatus} status */
function progress(status) {
  const { migration } = status;
  return html`
    <p class="lede" id="summary">
      It is at ${migration.percent}% of ${scopeInWords(migration.scope)}, which chooses ${count(status.chosen)} of
      ${many(status.jobs, "recurring job")}. Verdict: ${status.verdict}.
    </p>
    <p>${sentence(status.summary)} ${status.next ? `The next step waits for ${status.next}.` : ""}</p>
    ${warnings(migration.warnings)}
    ${stepButtons(status)}
    ${share(migration)}
    ${pins(status)}
    ${section("Before and after", compared(status))}
    ${causeSection("New causes of failure", status.new_causes)}
    ${causeSection(`Chosen, but staying on ${migration.from}`, status.staying)}
    ${section("Decisions", decisions(migration))}`;
}

/**
 * @param {string} from
 * @param {string} to
 * @returns {import("../parts.js").View}
 */
export function migrationView(from, to) {
  const title = `${from} to ${to}`;
  /** @type {api.Migration | undefined} */
  let started;
  const show = (/** @type {api.Migrations} */ { migrations }) => {
    started = migrations?.find((migration) => migration.from === from && migration.to === to);
    const notStarted = html`<p class="lede">This migration has not been started.</p>
      <div class="buttons">${startButton({ from, to, scope: {} })}</div>`;
    return [
      started ? whenLoaded(loadProgress(started), progress) : notStarted,
      planSection(started ?? { from, to, scope: {} }),
    ];
  };
  const body = forAdmins(() => whenLoaded(loadMigrations(), show));
  return { title, body: [heading(title, started && stateBadge(started)), body] };
}
