// The pieces that several views are made of. lit-html puts every value into the page as text.

import { html, nothing } from "lit-html";
import { repeat } from "lit-html/directives/repeat.js";
import { ago, clock, sentence } from "./words.js";

/** @typedef {import("lit-html").TemplateResult | string | number | symbol | undefined | Content[]} Content */
/** @typedef {{title: string, body: Content}} View */
/** @typedef {"good" | "warn" | "bad" | "live" | "quiet"} Tone */

/** @type {(tone: Tone, text: string) => Content} */
export const badge = (tone, text) => html`<span class="badge ${tone}">${text}</span>`;

/** @type {(tone: Tone, content: Content) => Content} */
export const notice = (tone, content) => html`<div class="notice ${tone}">${content}</div>`;

/** @type {(content: Content) => Content} */
export const empty = (content) => html`<p class="card empty">${content}</p>`;

/** @type {(title: Content, ...beside: Content[]) => Content} */
export const heading = (title, ...beside) => html`<div class="heading"><h1 tabindex="-1">${title}</h1>${beside}</div>`;

/** @type {(title: string, content: Content) => Content} */
export const section = (title, content) => html`<section><h2>${title}</h2>${content}</section>`;

/** @type {(time: string) => Content} */
export const age = (time) => html`<time datetime=${time} title=${clock(time)}>${ago(time)}</time>`;

/** @type {(time: string) => Content} */
export const moment = (time) => html`<time datetime=${time} title=${time}>${clock(time)}</time>`;

/** @type {(clauses: string[] | null | undefined) => Content} */
export const bullets = (clauses) =>
  clauses?.length ? html`<ul>${clauses.map((clause) => html`<li>${sentence(clause)}</li>`)}</ul>` : nothing;

/** @type {(warnings: string[] | null | undefined) => Content} */
export const warnings = (warnings) => warnings?.map((warning) => notice("warn", sentence(warning)));

/** @type {(label: string, press: () => void, kind?: string) => Content} */
export const button = (label, press, kind = "") =>
  html`<button type="button" class=${kind} @click=${press}>${label}</button>`;

/**
 * Leaves out the facts that have no value.
 * @param {[string, Content][]} rows
 */
export function facts(rows) {
  return html`<dl>${rows.map(([name, value]) => (value ? html`<dt>${name}</dt><dd>${value}</dd>` : nothing))}</dl>`;
}

/**
 * Makes a link only of a path on the gateway, or of an http or https URL.
 * @param {string | undefined} url
 * @param {string} text
 * @returns {Content}
 */
export function outLink(url, text, kind = "") {
  return url && /^(https?:\/\/|\/\w)/i.test(url) ? html`<a class=${kind} href=${url}>${text}</a>` : undefined;
}

/** @type {(used: number, all: number) => Content} */
export const meter = (used, all) =>
  html`<progress aria-hidden="true" max=${Math.max(all, 1)} value=${used}></progress>`;

/**
 * @template T
 * @typedef {[head: string, cell: (row: T) => Content, kind?: string]} Column
 */

/**
 * A row keeps its elements for as long as its key is there. On a phone, each row becomes a block.
 * @template T
 * @param {T[]} rows
 * @param {(row: T) => string | number} key
 * @param {Column<T>[]} columns
 */
export function table(rows, key, columns) {
  const cells = (/** @type {T} */ row) =>
    columns.map(([head, cell, kind = ""]) => html`<td class=${kind} data-head=${head}>${cell(row)}</td>`);
  return html`<div class="card flush"><table>
    <thead><tr>${columns.map(([head, , kind = ""]) => html`<th scope="col" class=${kind}>${head}</th>`)}</tr></thead>
    <tbody>${repeat(rows, key, (row) => html`<tr>${cells(row)}</tr>`)}</tbody>
  </table></div>`;
}

/**
 * A link that leads nowhere stays in place, so that it keeps the focus.
 * @param {string} label
 * @param {string} range
 * @param {[text: string, url: string | false | undefined][]} links
 */
export function pager(label, range, links, stay = false) {
  const anchors = links.map(
    ([text, url]) =>
      html`<a class="button" href=${url || location.href} aria-disabled=${!url} ?data-stay=${stay}>${text}</a>`,
  );
  return html`<nav class="pager" aria-label=${label}><span>${range}</span>${anchors}</nav>`;
}

/** @type {(label: string, name: string, value: string | undefined, hint?: string) => Content} */
export const field = (label, name, value, hint = "") =>
  html`<label>${label}
    <input name=${name} .value=${value ?? ""} placeholder=${hint} autocapitalize="off" spellcheck="false">
  </label>`;

/**
 * A value that is not among the options, as in a URL that was typed, becomes one.
 * @param {string} label
 * @param {string} name
 * @param {string | undefined} chosen
 * @param {[value: string, text: string][]} options
 */
export function choice(label, name, chosen, options) {
  const all = !chosen || options.some(([value]) => value === chosen) ? options : [...options, [chosen, chosen]];
  const wanted = chosen || all[0]?.[0];
  const items = repeat(
    all,
    ([value]) => value,
    ([value, text]) => html`<option value=${value} .selected=${value === wanted}>${text}</option>`,
  );
  return html`<label>${label}<select name=${name}>${items}</select></label>`;
}

/**
 * Shows data, or says why there is none, or that it is old. The frame says so if the gateway is away.
 * @template T
 * @param {import("./data.js").Loaded<T>} loaded
 * @param {(data: T) => Content} show
 */
export function whenLoaded({ data, error, loadedAt = 0 }, show, waiting = "Loading…") {
  const since = data ? ` What is shown is from ${clock(loadedAt)}.` : "";
  const isNews = error && (error.status || !data);
  return html`
    ${isNews ? html`<div class="notice bad" role="alert">${sentence(error.message)}${since}</div>` : nothing}
    ${data ? show(data) : nothing}
    ${data || error ? nothing : html`<p class="card empty" role="status">${waiting}</p>`}`;
}
