// Every change goes through one dialog, which first says what the change will affect.

import { html, nothing } from "lit-html";
import { keyed } from "lit-html/directives/keyed.js";
import { refresh } from "./data.js";
import { redraw } from "./frame.js";
import { button, notice } from "./parts.js";
import { ApiError } from "./request.js";
import { fieldsOf } from "./router.js";
import { sentence } from "./words.js";

/** @typedef {import("./parts.js").Content} Content */
/** @typedef {Record<string, string | undefined>} Fields */
/**
 * @typedef {object} Action
 * @property {string} title
 * @property {string} verb
 * @property {boolean} [isGrave]
 * @property {(fields: Fields) => Content} effect is drawn again as its fields and its data change
 * @property {(fields: Fields) => Promise<Content>} run returns what to tell the user afterwards
 */

/** @type {{action: Action, fields: Fields, isRunning?: boolean, error?: string} | undefined} */
let asked;
/** @type {Content} */
let outcome;

/** @param {Action} action */
export function confirmAction(action) {
  asked = { action, fields: {} };
  redraw();
}

/** Is called when the user leaves the view that an action belongs to. */
export function dropAction() {
  asked = undefined;
  outcome = undefined;
}

function close() {
  asked = undefined;
  redraw();
}

/** @param {SubmitEvent} event */
async function run(event) {
  event.preventDefault();
  const mine = asked;
  if (!mine || mine.isRunning) return;
  mine.isRunning = true;
  mine.error = undefined;
  redraw();
  try {
    const told = await mine.action.run(fieldsOf(event.currentTarget));
    outcome = told && notice("good", told);
    if (asked === mine) asked = undefined;
  } catch (error) {
    const isUnanswered = error instanceof ApiError && !error.status;
    mine.error = sentence(/** @type {Error} */ (error).message) + (isUnanswered ? " It may have acted even so." : "");
    if (asked !== mine) outcome = notice("bad", `${mine.action.title} That failed. ${mine.error}`);
  }
  mine.isRunning = false;
  refresh();
}

/** @param {Event} event */
function noteFields(event) {
  if (asked) asked.fields = fieldsOf(event.currentTarget);
  redraw();
}

export function dialog() {
  const form =
    asked &&
    html`<form @submit=${run} @input=${noteFields}>
      <h2 id="dialog-title">${asked.action.title}</h2>
      ${asked.action.effect(asked.fields)}
      ${asked.error ? html`<div class="notice bad" role="alert">${asked.error}</div>` : nothing}
      <div class="buttons">
        ${button(asked.isRunning ? "Hide" : "Cancel", close)}
        <button class=${asked.action.isGrave ? "grave" : "primary"} aria-disabled=${Boolean(asked.isRunning)}>
          ${asked.isRunning ? "Working…" : asked.action.verb}
        </button>
      </div>
    </form>`;
  // The event of an earlier closing may come when the dialog is open again.
  const closed = (/** @type {Event} */ event) => /** @type {HTMLDialogElement} */ (event.target).open || close();
  return html`<dialog aria-labelledby="dialog-title" @close=${closed}>${keyed(asked, form)}</dialog>`;
}

export const lastOutcome = () => html`<div role="status" id="outcome">${outcome}</div>`;

/** Opens or closes the element after a frame. */
export function syncDialog() {
  const element = /** @type {HTMLDialogElement} */ (document.querySelector("dialog"));
  if (asked && !element.open) element.showModal();
  if (!asked && element.open) {
    element.close();
    if (outcome) document.getElementById("outcome")?.scrollIntoView({ block: "nearest" });
  }
}
