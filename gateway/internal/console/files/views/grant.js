// What each cluster will really grant for a container.

import { html, nothing } from "lit-html";
import { load } from "../data.js";
import { badge, bullets, choice, facts, field, heading, notice, whenLoaded } from "../parts.js";
import { parameters } from "../router.js";
import { clock, sentence, size, span } from "../words.js";
import { question, resourcesOf } from "./question.js";

/** @type {Record<string, [import("../parts.js").Tone, string]>} */
const outcomes = {
  granted: ["good", "It grants"],
  refused: ["bad", "It refuses this container."],
  unknown: ["warn", "What it grants cannot be told."],
  unavailable: ["warn", "What it grants is not known."],
};

/**
 * @param {api.Answer} answer
 * @param {number} answeredAt
 */
function answerOf(answer, answeredAt) {
  const [tone, words] = outcomes[answer.outcome];
  const steps = answer.steps?.map((step) => html`<li>${sentence(step)}</li>`);
  const settings = answer.settings?.map(
    ({ name, value, source }) => /** @type {[string, string]} */ ([name, `${value}, from ${source}`]),
  );
  return html`<article class="card stack">
    <div class="heading"><h2>${answer.cluster}</h2>${badge(tone, answer.outcome)}</div>
    <p class="lede">${words} ${answer.granted ? `${size(answer.granted)}.` : sentence(answer.error ?? "")}</p>
    ${answer.stale ? notice("warn", `Its settings could not be read again: ${answer.stale}.`) : nothing}
    ${steps ? html`<h3>The steps</h3><ol>${steps}</ol>` : nothing}
    ${answer.assumed ? html`<h3>What was assumed</h3>${bullets(answer.assumed)}` : nothing}
    ${
      settings
        ? html`<p class="quiet">
            This follows the rules of Hadoop ${answer.release}, on settings that were ${span(answer.age_seconds)} old
            at ${clock(answeredAt)}. ${answer.assumed ? "" : "Nothing was assumed."}
          </p>
          <details><summary>The settings, and where each came from</summary>${facts(settings)}</details>`
        : nothing
    }
  </article>`;
}

/** @param {Record<string, string | undefined>} given */
function answers({ memory, vcores, queue, user, container }) {
  const body = { queue: queue?.trim(), user: user?.trim(), container, resources: resourcesOf(memory, vcores) };
  /** @type {import("../data.js").Loaded<api.Answers>} */
  const loaded = load("normalize", { body, every: Infinity });
  return whenLoaded(loaded, ({ clusters }) => clusters?.map((answer) => answerOf(answer, loaded.loadedAt ?? 0)));
}

/** @returns {import("../parts.js").View} */
export function grantView() {
  const given = parameters();
  const isAsked = Boolean(given.asked || given.memory);
  const fields = [
    field("Memory", "memory", isAsked ? given.memory : "1100", "in MB, or as 4g"),
    field("Vcores", "vcores", isAsked ? given.vcores : "1"),
    field("Queue", "queue", given.queue, "default"),
    field("User", "user", given.user, "anyone"),
    choice("Container", "container", given.container, [
      ["worker", "a worker"],
      ["am", "an ApplicationMaster"],
    ]),
  ];
  return {
    title: "Grant",
    body: html`${heading("What will a cluster grant?")}
      <p class="quiet">A scheduler rounds what a container asks for, or refuses it. This asks no cluster.</p>
      ${question(fields, "Work it out", isAsked ? answers(given) : nothing)}`,
  };
}
