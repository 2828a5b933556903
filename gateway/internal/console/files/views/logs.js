// The way to a job's logs. Only this view makes the gateway ask an RM.

import { html, nothing } from "lit-html";
import { load } from "../data.js";
import { heading, outLink, whenLoaded } from "../parts.js";
import { pathOf } from "../router.js";

let leftFor = "";

/** @param {api.Logs} logs */
function leave({ url }) {
  if (url !== leftFor && /^https?:\/\//i.test(url)) location.replace(url);
  leftFor = url;
  return html`<p>${outLink(url, "The logs are on its node.")}</p>`;
}

/**
 * @param {string} id
 * @returns {import("../parts.js").View}
 */
export function logsView(id) {
  const loaded = load(pathOf("jobs", id, "logs"), { every: Infinity });
  const advice = html`<p>If they were aggregated, run <code>yarn logs -applicationId ${id}</code>.
    <a href="/jobs/${pathOf(id)}">Back to the job</a></p>`;
  return {
    title: `Logs of ${id}`,
    body: [heading("Logs"), whenLoaded(loaded, leave, "Asking its cluster…"), loaded.error ? advice : nothing],
  };
}
