// What the page loads, and what the viewer does. Each has an error of its own.

import { contact, get, overdue, patiently, pause, pauseBeforeRetry, ServiceError, whenVisible } from "./api.js";
import { sharedPolls } from "./polling.js";
import { useLatest, useRef, useState, useTask } from "./ui.js";

const LONGEST_PAUSE_MS = 60_000;

/** @typedef {(signal: AbortSignal, get: (path: string, signal: AbortSignal) => Promise<any>) => Promise<any>} Load */

/** @type {(error: unknown) => ServiceError} */
export function asServiceError(error) {
  if (error instanceof ServiceError) return error;
  return new ServiceError({
    detail: error instanceof Error ? error.message : String(error),
    status: 400,
    code: "page",
  });
}

/**
 * Loads until there is an answer or a refusal; with `every`, again and again, and a slow one less often.
 * With `isShared`, other screens may have the same answers.
 * @param {Load} load
 * @param {{ every?: number, isShared?: boolean, signal: AbortSignal,
 *   onData: (data: any) => void, onError: (error: ServiceError) => void }} options
 */
export async function keepLoading(load, { every, isShared, signal, onData, onError }) {
  const polls = every && isShared ? sharedPolls(every) : null;
  while (await whenVisible(signal)) {
    const began = performance.now();
    try {
      const data = await patiently(load(signal, polls?.get ?? get), () => signal.aborted || onError(overdue()));
      if (!signal.aborted) onData(data);
    } catch (thrown) {
      if (signal.aborted) return;
      const error = asServiceError(thrown);
      onError(error);
      if (!error.isRefusal) {
        await pauseBeforeRetry(signal);
        continue;
      }
    }
    if (!every) return;
    if (polls) await polls.waitForNextRound(signal);
    else await pause(Math.max(every, Math.min(5 * (performance.now() - began), LONGEST_PAUSE_MS)), signal);
  }
}

/**
 * What the service has at a path. `age` is in milliseconds. With `keep`, the last path's data shows until this one's comes.
 * @param {string | [key: string, load: Load] | null | undefined} source
 * @param {{ every?: number, isShared?: boolean, keep?: boolean }} options
 */
export function useResource(source, { every, isShared, keep = false } = {}) {
  const [key, load] = Array.isArray(source) ? source : [source, (signal, get) => get(source ?? "", signal)];
  const [answer, setAnswer] = useState(/** @type {{ key: unknown, data: any, at: number } | null} */ (null));
  const [failure, setFailure] = useState(/** @type {{ key: unknown, error: ServiceError } | null} */ (null));
  const [round, setRound] = useState(0);
  const loading = useRef(new AbortController());

  function onData(data) {
    setAnswer({ key, data, at: Date.now() });
    setFailure(null);
  }
  useTask(
    (ending) => {
      loading.current = new AbortController();
      const signal = AbortSignal.any([ending, loading.current.signal]);
      const onError = (error) => setFailure({ key, error });
      return key && keepLoading(load, { every, isShared, signal, onData, onError });
    },
    [key, every, round],
  );

  function reload() {
    loading.current.abort(); // its answer may be from before a change
    setRound((count) => count + 1);
  }
  const shown = answer && (keep || answer.key === key) ? answer : null;
  const error = failure && failure.key === key ? failure.error : null;
  return {
    data: shown?.data,
    error,
    age: shown ? Date.now() - shown.at : null,
    isLoading: Boolean(key) && answer?.key !== key && !error,
    reload,
    /** @param {any} data What a change has just answered. */
    set(data) {
      onData(data);
      reload();
    },
  };
}

/**
 * A refusal stays until the next `run` or `clear`. "Cannot be reached" goes once the service can.
 * @param {Error} [failure] The error to begin with.
 */
export function useAction(failure) {
  const [error, setError] = useState(failure ? asServiceError(failure) : null);
  const [running, setRunning] = useState(0);
  const latest = useLatest(error);

  useTask(
    async (signal) => {
      if (error?.code !== "unreachable") return;
      contact.addEventListener("answer", () => setError(null), { signal });
      await pauseBeforeRetry(signal);
      await keepLoading(() => get("healthz", signal), { signal, onData() {}, onError() {} });
    },
    [error],
  );

  /** @param {() => unknown} work */
  async function run(work) {
    setError(null);
    setRunning((count) => count + 1);
    try {
      await patiently(work(), () => setError(overdue()));
      if (latest.current?.code === "overdue") setError(null);
      return true;
    } catch (thrown) {
      setError(asServiceError(thrown));
      return false;
    } finally {
      setRunning((count) => count - 1);
    }
  }
  return { run, error, isBusy: running > 0, clear: () => setError(null) };
}
