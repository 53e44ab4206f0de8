// Calls to the public API, with the key that this tab holds.

const keyItem = "sbx-key";

export const storedKey = () => sessionStorage.getItem(keyItem) ?? "";

/** @param {string} key */
export const storeKey = (key) => sessionStorage.setItem(keyItem, key);

export function signOut(why = "") {
  sessionStorage.removeItem(keyItem);
  dispatchEvent(new CustomEvent("signed-out", { detail: why }));
}

export class Failure extends Error {
  /** @param {string} message */
  constructor(message, hint = "", status = 0) {
    super(message);
    this.hint = hint;
    this.status = status;
  }
}

/** @param {string} name */
export const box = (name) => "/v1/sandboxes/" + encodeURIComponent(name);

/** @param {Record<string, string | number>} values */
export const query = (values) =>
  "?" + new URLSearchParams(Object.entries(values).flatMap(([name, value]) => (value === "" ? [] : [[name, String(value)]])));

/**
 * Sends a request, and throws a Failure unless it succeeds. A body that is no Blob goes as JSON.
 * @param {string} method @param {string} path
 * @param {{body?: unknown, signal?: AbortSignal, headers?: Record<string, string>, key?: string}} options
 */
export async function request(method, path, { body, signal, headers = {}, key = storedKey() } = {}) {
  if (key) headers.Authorization = "Bearer " + key;
  if (body !== undefined) headers["Content-Type"] = body instanceof Blob ? body.type : "application/json";
  const response = await fetch(path, {
    method, headers, signal, credentials: "omit", cache: "no-store",
    body: body instanceof Blob ? body : JSON.stringify(body),
  }).catch(() => {
    throw new Failure("sbx does not answer", "check that it is running, with: sbx console");
  });
  if (response.ok) return response;
  if (response.status === 401 && key && key === storedKey()) signOut("Your key is no longer valid. Sign in again.");
  const answer = await response.json().catch(() => ({}));
  const { message, hint } = answer.error ?? answer;
  throw new Failure(message ?? `sbx answered ${response.status} to ${method} ${path}`, hint, response.status);
}

/** @param {string} path @returns {Promise<any>} */
export const get = async (path) => (await request("GET", path)).json();

/** @param {string} path @param {unknown} [body] @returns {Promise<any>} */
export const post = async (path, body) => (await request("POST", path, { body })).json().catch(() => ({}));

/** Lists the newest objects of the agents API. @param {string} path @returns {Promise<any[]>} */
export const list = async (path, values = {}) => (await get(path + query({ limit: 200, ...values }))).data ?? [];

/** Reads an answer of JSON lines, any of which may be an error. @param {string} method @param {string} path @param {unknown} [body] @returns {Promise<any[]>} */
export async function lines(method, path, body) {
  const text = await (await request(method, path, { body })).text();
  const all = text.split("\n").filter(Boolean).map((line) => JSON.parse(line));
  const error = all.find((line) => line.error)?.error;
  if (error) throw new Failure(error.message, error.hint);
  return all;
}

/** Saves bytes under a type that no browser renders. @param {string} path @param {string} name */
export async function download(path, name) {
  const bytes = await (await request("GET", path)).blob();
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
