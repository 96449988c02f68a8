// Keeps a view current. `onTrouble` hears of a problem, or of null when all is well again.

import { get, pause, request } from "./api.js";
import { changed } from "./url.js";

const SILENCE_MS = 7000; // the service speaks every 2 seconds
const STALE_SECONDS = 10;
const POLL_MS = 3000;

// Whether the span moves with the present, or reaches past it. Yesterday, to now/d, does neither.
export const isLive = (query) => /^(last|now[^/]*|now[+ ].*)$/.test(query.get("to") ?? "now");

const isLasting = (problem) => [400, 403, 404].includes(problem.status);

async function whileVisible(signal) {
  while (document.hidden && !signal.aborted) await pause(250, signal);
  return !signal.aborted;
}

// The steps that analytics/changes.py writes. Plotly sees a change only in an array that is new.
function patch(view, steps) {
  for (const { path, value, drop, length, at, values } of steps) {
    if (!path.length) return value;
    const parent = path.slice(0, -1).reduce((node, key) => node[key], view);
    const key = path.at(-1);
    parent[key] = at ? parent[key].slice(drop, drop + length) : value;
    at?.forEach((place, position) => (parent[key][place] = values[position]));
  }
  return view;
}

// EventSource would hide why a query was refused, so this reads the stream itself.
async function* messages(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let text = "", piece; !(piece = await reader.read()).done; ) {
    const parts = (text + piece.value).split("\n\n");
    text = parts.pop();
    for (const part of parts) {
      const [, event, data] = part.match(/^event: (\w+)\ndata: (.*)$/s);
      yield [event, JSON.parse(data)];
    }
  }
}

async function listen(query, { onView, onTrouble, signal }) {
  const own = new AbortController();
  // A browser has six connections to a site, so a tab that nobody sees gives up its own.
  document.addEventListener("visibilitychange", () => own.abort(), { signal: own.signal });
  let view, watchdog;
  try {
    const reply = await request(`v1/live?${query}`, { signal: AbortSignal.any([signal, own.signal]) });
    for await (const [event, content] of messages(reply)) {
      clearTimeout(watchdog);
      watchdog = setTimeout(() => own.abort(), SILENCE_MS);
      if (event === "problem") {
        view = null;
        onTrouble(new Error(content.detail));
      } else if (event !== "alive") {
        onView((view = event === "snapshot" ? content : patch(view, content)));
        onTrouble(null);
      } else if (view) {
        const slow = `The query is slow: this is how things stood ${Math.round(content.age)} seconds ago.`;
        onTrouble(content.age > STALE_SECONDS ? new Error(slow) : null);
      }
    }
  } finally {
    clearTimeout(watchdog);
    own.abort();
  }
}

export async function stream(query, listeners) {
  const { onTrouble, signal } = listeners;
  query = changed(query, { format: "view" });
  while (await whileVisible(signal)) {
    let problem;
    try {
      await listen(query, listeners);
    } catch (error) {
      problem = error;
    }
    if (signal.aborted || document.hidden) continue;
    if (problem?.code === "too_many_viewers") {
      await poll(query, listeners, false);
      await pause(POLL_MS, signal);
      continue;
    }
    onTrouble(problem?.status ? problem : new Error("The connection to the service was lost."));
    if (problem && isLasting(problem)) return;
    await pause(500 + 1500 * Math.random(), signal);
  }
}

// Asks once, or with `repeats` again and again; a slow query less often.
export async function poll(query, { onView, onTrouble, signal }, repeats) {
  while (await whileVisible(signal)) {
    const began = performance.now();
    try {
      onView(await get(`v1/buckets?${changed(query, { format: "view" })}`, signal));
      onTrouble(null);
      if (!repeats) return;
    } catch (error) {
      if (signal.aborted) return;
      onTrouble(error);
      if (isLasting(error)) return;
    }
    await pause(Math.min(Math.max(POLL_MS, 5 * (performance.now() - began)), 60_000), signal);
  }
}
