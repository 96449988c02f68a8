// Graphs that stay current for as long as the service says that their span is live.

import { pauseBeforeRetry, whenVisible } from "./api.js";
import { sharedPolls } from "./polling.js";
import { asText, changed } from "./query.js";
import { asServiceError, keepLoading } from "./resource.js";
import { listen } from "./stream.js";
import { useState, useTask } from "./ui.js";

/** @import { ServiceError } from "./api.js" */
/** @import { Query } from "./query.js" */
/** @import { Listener } from "./stream.js" */

/**
 * @typedef {{ from: string, to: string, tz: string, every: string, title: string, stat: string, stats: string[],
 *   rank: string, live: boolean, offset?: string, notes: { code: string, message: string }[] } & Record<string, any>} Meta
 * @typedef {{ data: any[], layout: { meta: Meta } & Record<string, any>, x: any[] | null, rows: any[],
 *   isUpdate?: boolean }} View An update is a later answer to the same query.
 * @typedef {"loading" | "live" | "fixed" | "stale" | "refused"} Status
 * @typedef {{ view?: View, meta?: Meta, error: ServiceError | null, status: Status, isLoading: boolean }} Graph
 */

const POLL_MS = 3000;
// What the service refuses of a stream, but not of a plain query.
const STREAM_LIMITS = ["too_many_viewers", "result_too_large"];

/** @param {Query} query */
const viewPath = (query) => `v1/buckets?${asText(changed(query, { format: "view" }))}`;

/**
 * Asks each query once. True if one of them is live.
 * @type {(queries: Query[], listener: Listener, polls: ReturnType<typeof sharedPolls>, signal: AbortSignal) => Promise<boolean>}
 */
async function poll(queries, listener, polls, signal) {
  let isLive = false;
  const ask = (query, place) =>
    keepLoading(() => polls.get(viewPath(query), signal), {
      signal,
      onData(view) {
        isLive ||= view.layout.meta.live;
        listener(place, { view, error: null });
      },
      onError: (error) => listener(place, { error }),
    });
  await Promise.all(queries.map(ask));
  return isLive;
}

/**
 * Follows the queries through any outage, until each is fixed or refused.
 * @type {(queries: Query[], listener: Listener, signal: AbortSignal) => Promise<void>}
 */
async function follow(queries, listener, signal) {
  const polls = sharedPolls(POLL_MS);
  while (await whenVisible(signal)) {
    try {
      return await listen(queries, listener, signal);
    } catch (thrown) {
      if (signal.aborted || document.hidden) continue;
      const error = asServiceError(thrown);
      if (STREAM_LIMITS.includes(error.code)) {
        if (!(await poll(queries, listener, polls, signal))) return;
        await polls.waitForNextRound(signal);
        continue;
      }
      for (const place of queries.keys()) listener(place, { error });
      if (error.isRefusal) return;
      await pauseBeforeRetry(signal);
    }
  }
}

/** @type {(view: View | undefined, error: ServiceError | null, isLoading: boolean) => Graph} */
function asGraph(view, error, isLoading) {
  const meta = view?.layout.meta;
  const graph = { view, meta, error, isLoading };
  if (error) return { ...graph, status: error.isRefusal ? "refused" : "stale" };
  if (isLoading || !meta) return { ...graph, status: "loading" };
  return { ...graph, status: meta.live ? "live" : "fixed" };
}

/**
 * A graph for each key. It keeps its view while its next query loads.
 * @param {Record<string, Query>} queries
 * @param {{ again?: number }} options After how many milliseconds even fixed spans are asked again.
 * @returns {Record<string, Graph>}
 */
export function useLiveGraphs(queries, { again } = {}) {
  const keys = Object.keys(queries).sort();
  const texts = keys.map((key) => asText(queries[key]));
  /** @type {Record<string, { text: string, view?: View, error: ServiceError | null }>} */
  const nothing = {};
  const [heard, setHeard] = useState(nothing);

  useTask(
    async (signal) => {
      /** @type {Listener} */
      function listener(place, news) {
        const [key, text] = [keys[place], texts[place]];
        if (signal.aborted) return;
        setHeard((old) => {
          const isSame = !news.view && old[key]?.text === text && old[key].error === news.error;
          return isSame ? old : { ...old, [key]: { ...old[key], ...news, text } };
        });
      }
      const asked = keys.map((key) => changed(queries[key], { format: "view" }));
      while (asked.length && !signal.aborted) {
        await follow(asked, listener, signal);
        if (!again) return;
        const polls = sharedPolls(again);
        do await polls.waitForNextRound(signal);
        while (!signal.aborted && !(await poll(asked, listener, polls, signal)));
      }
    },
    [JSON.stringify([keys, texts]), again],
  );

  const graphs = keys.map((key, place) => {
    const isCurrent = heard[key]?.text === texts[place];
    return [key, asGraph(heard[key]?.view, isCurrent ? heard[key].error : null, !isCurrent)];
  });
  return Object.fromEntries(graphs);
}

/** @param {Query | null} query */
export const useLiveGraph = (query) => useLiveGraphs(query ? { query } : {}).query ?? asGraph(undefined, null, false);
