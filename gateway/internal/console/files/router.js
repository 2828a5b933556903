// The URL is the only state of a view. This file changes it, and keeps the scroll position of each entry of history.

import { isSettled } from "./data.js";
import { redraw } from "./frame.js";

history.scrollRestoration = "manual";

/** @type {number | undefined} */
let wantedScroll;

function arrive() {
  if (!history.state) history.replaceState({ key: `scroll ${Math.random()}` }, "");
  wantedScroll = Number(sessionStorage.getItem(history.state.key) ?? 0);
  redraw();
}

function noteScroll() {
  if (wantedScroll === undefined && history.state) sessionStorage.setItem(history.state.key, String(scrollY));
}

function yieldScroll() {
  wantedScroll = undefined;
}

let travels = 0;

/** Changes with Back and Forward. A form is then drawn anew, which drops what was typed and not asked. */
export const travelled = () => travels;

/** Is called after each frame, since the page is long enough only once its data has come. */
export function restoreScroll() {
  if (wantedScroll === undefined) return;
  scrollTo(0, wantedScroll);
  if (isSettled() || Math.abs(scrollY - wantedScroll) < 1) wantedScroll = undefined;
}

/**
 * With replace, Back skips the present URL. With stay, the page does not scroll to its top.
 * @param {string} url
 * @param {{replace?: boolean, stay?: boolean}} [options]
 */
export function go(url, { replace = false, stay = false } = {}) {
  noteScroll();
  if (replace || new URL(url, location.href).href === location.href) {
    history.replaceState(history.state, "", url);
    redraw();
    return;
  }
  history.pushState(null, "", url);
  arrive();
  wantedScroll = stay ? undefined : 0;
  noteScroll();
}

/**
 * Builds a URL, and leaves out the parameters that are empty.
 * @param {string} path
 * @param {Record<string, string | undefined>} parameters
 */
export function urlOf(path, parameters) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters)) {
    if (value) query.set(name, value);
  }
  return query.size ? `${path}?${query}` : path;
}

/** @type {(...parts: string[]) => string} */
export const pathOf = (...parts) => parts.map(encodeURIComponent).join("/");

/** @returns {Record<string, string | undefined>} */
export const parameters = () => Object.fromEntries(new URLSearchParams(location.search));

/**
 * @param {EventTarget | null} form
 * @returns {Record<string, string>}
 */
export function fieldsOf(form) {
  const fields = [...new FormData(/** @type {HTMLFormElement} */ (form))];
  return Object.fromEntries(fields.map(([name, value]) => [name, String(value)]));
}

/** @param {(path: string) => boolean} isView */
export function startRouter(isView) {
  addEventListener("scroll", noteScroll, { passive: true });
  addEventListener("pagehide", noteScroll);
  for (const input of ["wheel", "touchmove", "keydown"]) addEventListener(input, yieldScroll, { passive: true });
  addEventListener("popstate", () => {
    travels++;
    arrive();
  });
  addEventListener("click", (event) => {
    const link = event.target instanceof Element ? event.target.closest("a") : null;
    const isPlain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey || event.defaultPrevented);
    if (!link || !isPlain || link.origin !== location.origin || !isView(link.pathname)) return;
    event.preventDefault();
    if (link.ariaDisabled !== "true") go(link.href, { stay: "stay" in link.dataset });
  });
  arrive();
}
