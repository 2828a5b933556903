import { html, nothing } from "lit-html";
import { confirmAction } from "./actions.js";
import { forget, loadStatus } from "./data.js";
import { button, field } from "./parts.js";
import { ApiError, login, request, setLogin } from "./request.js";

/** @param {import("./actions.js").Fields} fields */
async function tryLogin({ user = "", token = "" }) {
  const given = { user: user.trim(), token: token.trim() };
  const wrongToken = new Error("That is not this gateway's admin token.");
  if (/[^ -~]/.test(given.token)) throw wrongToken; // no header could carry it
  /** @type {api.Status} */
  const { caller } = await request("status", { as: given }).catch((error) => {
    throw given.token && error instanceof ApiError && error.status === 401 ? wrongToken : error;
  });
  if (given.token && !caller.may_change) throw wrongToken;
  setLogin(given);
  forget();
  return undefined;
}

export function signIn() {
  const { data, error } = loadStatus();
  const hasKerberos = data?.caller.kerberos ?? error?.message.includes("Kerberos");
  const name = html`${field("User name", "user", login.user)}
    <p class="quiet">Without Kerberos, a cluster takes your word for who you are.</p>`;
  confirmAction({
    title: "Sign in",
    verb: "Sign in",
    effect: () => html`
      ${hasKerberos ? html`<p>Your Kerberos ticket says who you are, if your browser is set to send it.</p>` : name}
      <label>Admin token<input name="token" type="password" autocomplete="off"></label>
      <p class="quiet">Only operators need the token. It is kept until this tab is closed.</p>`,
    run: tryLogin,
  });
}

/** An empty name has the gateway drop the cookie that it gave for an earlier one. */
async function signOut() {
  setLogin({ user: "", token: "" });
  await request("status?user.name=").catch(() => {}); // the frame says so if the gateway is away
  forget();
}

export function whoIsIn() {
  const caller = loadStatus().data?.caller;
  const name = caller?.may_change ? "operator" : caller?.user;
  const isSignedIn = login.token || (caller?.user && !caller.kerberos);
  return html`<div class="who">
    ${name ? html`<span class="quiet"><bdi>${name}</bdi></span>` : nothing}
    ${button(isSignedIn ? "Sign out" : "Sign in", isSignedIn ? signOut : signIn)}
  </div>`;
}

/** Tells whether the user has the admin token. */
export const mayChange = () => Boolean(loadStatus().data?.caller.may_change);

/** @type {(what: string) => import("./parts.js").Content} */
export const needsToken = (what) =>
  html`<div class="card empty"><p>${what}</p>${button("Sign in", signIn, "primary")}</div>`;
