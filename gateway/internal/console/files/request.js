// Calls to the gateway's API, in the name of whoever has signed in.

/** An error with no status means that the gateway did not answer. */
export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} [status]
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @typedef {{user: string, token: string}} Login */

/** The token stays in this tab, and travels only in a header. */
export const login = {
  user: localStorage.getItem("user") ?? "",
  token: sessionStorage.getItem("token") ?? "",
};

/** @param {Login} given */
export function setLogin(given) {
  Object.assign(login, given);
  localStorage.setItem("user", login.user);
  sessionStorage.setItem("token", login.token);
}

let clockOffset = 0;

/** Returns the time by the gateway's clock, so that ages are right on a computer whose own is wrong. */
export const now = () => Date.now() + clockOffset;

/** @param {Response} response */
function followClock(response) {
  const offset = Date.parse(response.headers.get("Date") ?? "") - Date.now();
  if (Math.abs(offset - clockOffset) > 5000) clockOffset = offset; // the header has only whole seconds
}

/**
 * Posts the body if there is one, and otherwise gets. A status of 422 is an answer.
 * @template T
 * @param {string} path
 * @param {{body?: object, signal?: AbortSignal, as?: Login, patience?: number}} [options]
 * @returns {Promise<T>}
 */
export async function request(path, { body, signal, as = login, patience = 120_000 } = {}) {
  const url = new URL(`/api/v1/${path}`, location.origin);
  if (as.user) url.searchParams.set("user.name", as.user);
  const timeout = AbortSignal.timeout(patience);
  let response;
  let reply;
  try {
    response = await fetch(url, {
      method: body ? "POST" : "GET",
      body: body && JSON.stringify(body),
      headers: as.token ? { Authorization: `Bearer ${as.token}` } : {},
      signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
      cache: "no-store",
    });
    reply = await response.json();
  } catch {
    // What is not JSON comes from a balancer that has lost the gateway.
    throw new ApiError("The gateway does not answer.");
  }
  followClock(response);
  if (!response.ok && response.status !== 422) throw new ApiError(reply.error, response.status);
  return reply;
}
