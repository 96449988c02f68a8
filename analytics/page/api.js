// Calls to the service. A refusal is thrown, as an Error that has the problem's fields.

import { fetchWithLogin } from "./login.js";

export async function request(path, options) {
  let reply;
  try {
    reply = await fetchWithLogin(path, options);
  } catch (error) {
    throw options?.signal?.aborted ? error : new Error("The service cannot be reached.");
  }
  if (reply.ok) return reply;
  const problem = await reply.json().catch(() => ({ detail: `The answer was ${reply.status}.` }));
  throw Object.assign(new Error(problem.detail), problem, { status: reply.status });
}

export async function get(path, signal) {
  return (await request(path, { signal })).json();
}

export async function send(method, path, content) {
  const reply = await request(path, { method, body: content && JSON.stringify(content) });
  return reply.status === 204 ? null : reply.json();
}

export const pathOf = (collection, id) => `v1/${collection}/${encodeURIComponent(id)}`;

export const list = async (collection, signal) => (await get(`v1/${collection}?limit=1000`, signal)).items;

export function save(collection, saved) {
  return saved.id ? send("PUT", pathOf(collection, saved.id), saved) : send("POST", `v1/${collection}`, saved);
}

export function pause(milliseconds, signal) {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, signal.aborted ? 0 : milliseconds);
    signal.addEventListener("abort", end);
  });
}
