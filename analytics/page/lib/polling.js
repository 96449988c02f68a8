// Polls whose answers the service shares among all screens that ask the same. See analytics/live/polls.py.

import { contentOf, pause, request } from "./api.js";

// Screens spread over this time, so that they do not all ask at once.
const SPREAD_MS = 1000;

/**
 * Rounds of requests, about `every` milliseconds apart. The first is answered afresh, since it may follow a change.
 * @param {number} every
 */
export function sharedPolls(every) {
  /** @type {Record<string, string>} */
  let headers = {};
  /** @type {number | null} When the service will have newer answers. */
  let due = null;
  return {
    /** @type {(path: string, signal: AbortSignal) => Promise<any>} */
    async get(path, signal) {
      const reply = await request(path, { signal, headers });
      const seconds = reply.headers.get("Timebuckets-Next-Poll");
      if (seconds) due = Math.max(due ?? 0, performance.now() + 1000 * Number(seconds));
      return contentOf(reply);
    },
    /** @param {AbortSignal} signal */
    async waitForNextRound(signal) {
      await pause(due === null ? every : due - performance.now() + SPREAD_MS * Math.random(), signal);
      headers = { "Timebuckets-Poll": String(every / 1000) };
      due = null;
    },
  };
}
