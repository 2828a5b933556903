// Numbers, times and sizes as people say them.

import { now } from "./request.js";

/** @type {(n: number) => string} */
export const count = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 1 : 0 });

/** @type {(n: number, noun: string) => string} */
export const many = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} mb */
export function memory(mb) {
  if (mb < 1024) return `${count(mb)} MB`;
  return mb < 2 ** 20 ? `${count(mb / 1024)} GB` : `${count(mb / 2 ** 20)} TB`;
}

/** @param {number} seconds */
export function span(seconds) {
  if (seconds < 90) return `${Math.max(Math.round(seconds), 0)} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

/**
 * Counts no seconds, so that the text seldom changes under its reader.
 * @param {string} time
 */
export function ago(time) {
  const seconds = (now() - Date.parse(time)) / 1000;
  return seconds < 60 ? "just now" : `${seconds < 90 ? "1 min" : span(seconds)} ago`;
}

/**
 * Gives the day only if it is not today.
 * @param {string | number} time
 */
export function clock(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date(now()).toDateString();
  return date.toLocaleString(undefined, { dateStyle: isToday ? undefined : "medium", timeStyle: "medium" });
}

/** @param {Record<string, string | number>} resources */
export function size(resources) {
  const amounts = Object.entries(resources).map(([name, amount]) => {
    if (name === "memory-mb") return `${amount} MB`;
    return name === "vcores" ? many(Number(amount), "vcore") : `${amount} ${name}`;
  });
  return list(amounts);
}

/** @type {(items: string[]) => string} */
export const list = (items) => new Intl.ListFormat("en").format(items);

/**
 * Makes a sentence of one of the gateway's clauses. It leaves a first word alone that may be a name.
 * @param {string} clause
 */
export function sentence(clause) {
  const text = clause.replace(/^[a-z]+(?=[ ,'])/, (word) => word[0].toUpperCase() + word.slice(1));
  return /[.?…]$/.test(text) ? text : `${text}.`;
}

/** @type {(text: string, most: number) => string} */
export const shorten = (text, most) => (text.length > most ? `${[...text].slice(0, most).join("")}…` : text);
