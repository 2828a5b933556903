// The steps of a migration.

import { html, nothing } from "lit-html";
import { confirmAction } from "../actions.js";
import { load } from "../data.js";
import { button, notice, warnings, whenLoaded } from "../parts.js";
import { request } from "../request.js";
import { pathOf } from "../router.js";
import { mayChange } from "../signin.js";
import { count, many, sentence } from "../words.js";
import { loadPlan, scopeInWords } from "./plan.js";

/** @typedef {import("../parts.js").Content} Content */
/** @typedef {import("../actions.js").Fields} Fields */
/** @typedef {{from: string, to: string}} Sides */

const FIRST_SHARE = 5;

/** @type {(sides: Sides) => import("../data.js").Loaded<api.MigrationStatus>} */
export const loadProgress = ({ from, to }) => load(pathOf("migrations", from, to), { every: 5000 });

/**
 * Draws an effect from the migration as it is now, which the gateway may have changed since the dialog was opened.
 * @param {api.MigrationStatus} opened
 * @param {(status: api.MigrationStatus, fields: Fields) => Content} effect
 */
const asItStands = (opened, effect) => (/** @type {Fields} */ fields) => {
  const status = loadProgress(opened.migration).data ?? opened;
  const latest = status.migration.decisions?.at(-1);
  const hasChanged = latest && latest.number !== opened.migration.decisions?.at(-1)?.number;
  const news = hasChanged ? notice("warn", `Meanwhile: ${latest.kind}. ${sentence(latest.why)}`) : undefined;
  return [effect(status, fields), news];
};

/**
 * @param {Sides} sides
 * @param {string} step
 * @param {api.MigrationChange} body
 */
async function change({ from, to }, step, body) {
  /** @type {api.Migration} */
  const after = await request(pathOf("migrations", from, to, step), { body });
  return `The migration from ${from} to ${to} is ${after.state.replace("-", " ")}, at ${after.percent}%.`;
}

/** @type {(percent: number, auto: boolean) => Content} */
const shareFields = (percent, auto) => html`
  <label>Share, in percent<input name="percent" type="number" min="0" max="100" required .value=${`${percent}`}></label>
  <label class="check">
    <input name="auto" type="checkbox" .checked=${auto}>Raise it in steps, for as long as the moved jobs hold up
  </label>`;

/** @type {(fields: Fields) => api.MigrationChange} */
const shareIn = (fields) => ({ percent: Number(fields.percent), auto: Boolean(fields.auto) });

/** @type {(fields: Fields, preset: number) => number} */
const percentIn = (fields, preset) => Math.min(Math.max(Math.round(Number(fields.percent ?? preset)) || 0, 0), 100);

/** @param {import("./plan.js").Target} target */
function askToStart(target) {
  const { from, to, scope } = target;
  const effect = (/** @type {Fields} */ fields, /** @type {api.Plan} */ plan) => {
    const movable = plan.as_is.jobs + plan.changed.jobs;
    const chosen = Math.round((movable * percentIn(fields, FIRST_SHARE)) / 100);
    return html`<p>It is for ${scopeInWords(scope)}. About ${count(chosen)} of the ${many(movable, "recurring job")} that can move will run on ${to},
      from their next runs on. Jobs that are running stay on ${from}, as do the ${count(plan.cannot.jobs)} that cannot
      move.</p>`;
  };
  confirmAction({
    title: `Start moving jobs from ${from} to ${to}?`,
    verb: "Start",
    effect: (fields) => [shareFields(FIRST_SHARE, false), whenLoaded(loadPlan(target), (plan) => effect(fields, plan))],
    run: (fields) => change(target, "start", { ...shareIn(fields), scope }),
  });
}

/** @param {api.MigrationStatus} opened */
function askToSet(opened) {
  const preset = opened.migration.percent;
  const wasAuto = opened.migration.auto && opened.migration.state !== "stopped";
  confirmAction({
    title: `Change the share for ${opened.migration.to}?`,
    verb: "Set the share",
    effect: asItStands(opened, ({ migration, chosen, chosen_at: chosenAt, jobs }, fields) => {
      const percent = percentIn(fields, preset);
      return html`${shareFields(preset, wasAuto)}
        <p>At ${percent}%, ${count(chosenAt?.[percent] ?? 0)} of ${many(jobs, "recurring job")} will be chosen for
        ${migration.to}, where now ${count(chosen)} are. Jobs that are running stay where they are.</p>`;
    }),
    run: (fields) => {
      // To send auto again would restart a migration that the gateway has stopped meanwhile.
      const { percent, auto } = shareIn(fields);
      return change(opened.migration, "set", { percent, auto: auto === wasAuto ? undefined : auto });
    },
  });
}

/** @param {api.MigrationStatus} opened */
function askToRollBack(opened) {
  confirmAction({
    title: `Roll back to ${opened.migration.from}?`,
    verb: "Roll back",
    isGrave: true,
    effect: asItStands(
      opened,
      ({ migration, chosen }) =>
        html`<p>${many(chosen, "recurring job")} will run on ${migration.from} again, from their next runs on. Jobs that
        are running on ${migration.to} stay there.</p>`,
    ),
    run: () => change(opened.migration, "rollback", {}),
  });
}

/** @param {Sides} sides */
async function finish({ from, to }) {
  /** @type {api.Finished} */
  const reply = await request(pathOf("migrations", from, to, "finish"), { body: {} });
  if (!reply.finished) {
    const reasons = reply.stranded?.map(({ cause }) => sentence(cause)) ?? [];
    throw new Error([sentence(reply.error ?? ""), ...reasons].join(" "));
  }
  const edit = html`<p>Put this in place of <code>routes</code> in the settings, and reload.</p><pre>${reply.edit}</pre>`;
  return html`<p>The migration from ${from} to ${to} is finished.</p>${reply.edit ? edit : nothing}${warnings(reply.warnings)}`;
}

/** @param {api.MigrationStatus} opened */
function askToFinish(opened) {
  confirmAction({
    title: `Finish the move to ${opened.migration.to}?`,
    verb: "Finish",
    effect: asItStands(
      opened,
      ({ migration, chosen, untried }) =>
        html`<p>${many(chosen, "recurring job")} will stay on ${migration.to}; ${count(untried)} of them have yet to run
        there. It is refused below 100%, or if jobs would be stranded without ${migration.from}. You will get the edit
        of the routes that makes the move permanent.</p>`,
    ),
    run: () => finish(opened.migration),
  });
}

/** @type {(target: import("./plan.js").Target) => Content} */
export const startButton = (target) => (mayChange() ? button("Start…", () => askToStart(target), "primary") : nothing);

/** @param {api.MigrationStatus} status */
export function stepButtons(status) {
  const { state } = status.migration;
  if (!mayChange()) return nothing;
  if (state === "rolled-back") return html`<div class="buttons">${startButton(status.migration)}</div>`;
  return html`<div class="buttons">
    ${state === "finished" ? nothing : button("Change the share…", () => askToSet(status), "primary")}
    ${button("Finish…", () => askToFinish(status))}
    ${button("Roll back…", () => askToRollBack(status), "danger")}
  </div>`;
}

/**
 * @param {api.Migration} migration
 * @param {api.Pin} pin
 */
export function unpinButton(migration, pin) {
  const ask = () =>
    confirmAction({
      title: "Lift the pin?",
      verb: "Lift the pin",
      effect:
        () => html`<p>The recurring job <bdi>${pin.name?.name ?? pin.job}</bdi> will no longer be kept on ${pin.cluster}. The
        share of ${migration.percent}% decides where its next run goes.</p>`,
      run: () => change(migration, "set", { pins: { [pin.job]: "" } }),
    });
  return mayChange() && !["rolled-back", "finished"].includes(migration.state) ? button("Lift…", ask) : nothing;
}
