// A form whose fields are the URL's parameters, so that its answer can be linked to.

import { html } from "lit-html";
import { refresh } from "../data.js";
import { fieldsOf, go, urlOf } from "../router.js";

/** @typedef {import("../parts.js").Content} Content */

/** @param {SubmitEvent} event */
function ask(event) {
  event.preventDefault();
  go(urlOf(location.pathname, { ...fieldsOf(event.currentTarget), asked: "1" }), { stay: true });
  refresh(); // the same question may have another answer by now
}

/** @type {(fields: Content[], verb: string, answer: Content) => Content} */
export const question = (fields, verb, answer) => html`
  <form class="card fields" @submit=${ask}>${fields}<button class="primary">${verb}</button></form>
  <div id="answer" class="stack" aria-live="polite">${answer}</div>`;

/**
 * Leaves out the amounts that are not given.
 * @param {string | undefined} memory
 * @param {string | undefined} vcores
 */
export const resourcesOf = (memory, vcores) => ({
  "memory-mb": memory?.trim() || undefined,
  vcores: vcores?.trim() || undefined,
});
