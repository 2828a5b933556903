// Recurring jobs, grouped by what is said of them.

import { html, nothing } from "lit-html";
import { repeat } from "lit-html/directives/repeat.js";
import { urlOf } from "../router.js";
import { count, many, sentence } from "../words.js";

const SHOWN = 50;

/**
 * Links to the job's runs, by the longest part of its name that does not change.
 * @param {api.RecurringName} job
 */
export function recurringLink({ name, user, id }) {
  const [q] = name.split("*").toSorted((a, b) => b.length - a.length);
  return html`<a class="job" href=${urlOf("/jobs", { q, user })}><bdi>${name || "(no name)"}</bdi>
    <code><bdi>${user}</bdi> · ${id}</code></a>`;
}

/** @param {api.Cause} cause */
function causeOf({ cause, remedy, runs, jobs }) {
  const all = jobs ?? [];
  return html`<details>
    <summary>${sentence(cause)} <span class="quiet">${many(all.length, "recurring job")}, ${many(runs, "run")}</span></summary>
    ${remedy ? html`<p>To mend it: ${remedy}.</p>` : nothing}
    <ul>
      ${all.slice(0, SHOWN).map((job) => html`<li>${recurringLink(job)}</li>`)}
      ${all.length > SHOWN ? html`<li>And ${count(all.length - SHOWN)} more.</li>` : nothing}
    </ul>
  </details>`;
}

/** @type {(list: api.Cause[] | null) => import("../parts.js").Content} */
export const causes = (list) => html`${repeat(list ?? [], (cause) => cause.cause, causeOf)}`;
