// What the views have asked of the API, kept fresh for as long as a view shows it.
//
// A reply is stored under its own question, and a view reads only the questions of the present URL. So no late reply
// can show on another page.

import { redraw } from "./frame.js";
import { ApiError, now, request } from "./request.js";

/**
 * With both data and an error, the data is old.
 * @template T
 * @typedef {{data?: T, error?: ApiError, loadedAt?: number}} Loaded
 */
/** @typedef {{body?: object, every?: number, patience?: number}} Options */
/** @typedef {Loaded<unknown> & Options & {path: string, dueAt: number, call?: AbortController}} Entry */

const REFRESH_MS = 2000;
const KEPT = 50;

/** @type {Map<string, Entry>} */
const entries = new Map();
/** @type {Set<Entry>} */
let shown = new Set();

/**
 * Returns what is known now, and has the page drawn again when more is.
 * @template T
 * @param {string} path
 * @param {Options} [options]
 * @returns {Loaded<T>}
 */
export function load(path, options = {}) {
  const key = JSON.stringify([path, options.body]);
  const entry = entries.get(key) ?? { ...options, path, dueAt: 0 };
  entries.delete(key); // the map keeps the order of use
  entries.set(key, entry);
  shown.add(entry);
  return /** @type {Loaded<T>} */ (entry);
}

/**
 * Runs a view, and then asks for what it needs and gives up what it needs no more.
 * @param {() => void} draw
 */
export function tracking(draw) {
  const before = shown;
  shown = new Set();
  draw();
  for (const entry of before) {
    if (!shown.has(entry)) expire(entry);
  }
  for (const key of [...entries.keys()].slice(0, -KEPT)) entries.delete(key);
  fetchDue();
}

/** Tells whether all that the page shows has had a first answer. */
export const isSettled = () => [...shown].every((entry) => entry.data || entry.error);

/** Returns when the oldest of what the views have read so far in this frame was loaded. */
export const oldestShown = () => Math.min(...[...shown].map((entry) => entry.loadedAt ?? Infinity));

/** @param {Entry} entry */
function expire(entry) {
  entry.call?.abort();
  entry.call = undefined;
  entry.dueAt = 0;
}

/** Asks for everything again, and drops the replies that were on their way before a change. */
export function refresh() {
  entries.forEach(expire);
  redraw();
}

/** Drops what was shown to another user. */
export function forget() {
  refresh();
  entries.clear();
}

function fetchDue() {
  for (const entry of shown) {
    const isWanted = entry.dueAt === 0 || !document.hidden;
    if (!entry.call && entry.dueAt <= Date.now() && isWanted) void fetchEntry(entry);
  }
}

/** @param {Entry} entry */
async function fetchEntry(entry) {
  const call = new AbortController();
  entry.call = call;
  const { path, body, patience, every = REFRESH_MS } = entry;
  const began = Date.now();
  const reply = await request(path, { body, patience, signal: call.signal }).catch((error) => error);
  if (call.signal.aborted) return;
  entry.call = undefined;
  entry.error = reply instanceof ApiError ? reply : undefined;
  const mayPass = entry.error && (entry.error.status ?? 500) >= 500;
  if (!mayPass) {
    entry.data = entry.error ? undefined : reply;
    entry.loadedAt = now();
  }
  // An answer that is slow to make is asked for less often.
  entry.dueAt = Date.now() + (mayPass ? REFRESH_MS : Math.max(every, Math.min(5 * (Date.now() - began), 30_000)));
  redraw();
}

setInterval(fetchDue, 250);

/** @returns {Loaded<api.Status>} */
export const loadStatus = () => load("status", { patience: 5000 });
