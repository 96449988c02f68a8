// Calls to the service, and the page's one rule for waiting and trying again.

import { loggedIn } from "./session.js";

/** After this long, the viewer is told that there is no answer. A stream speaks every 2 seconds. */
export const PATIENCE_MS = 7000;
const TIME_OUT_MS = 120_000;

/** @typedef {{ detail: string, status?: number, code?: string, errors?: { field: string, message: string }[] }} Fault */

export class ServiceError extends Error {
  /** @param {Fault} fault */
  constructor({ detail, status = 0, code = "unreachable", errors = [] }) {
    super(detail);
    this.status = status;
    this.code = code;
    this.errors = errors;
    /** The service itself said no, so asking again will not help. */
    this.isRefusal = status >= 400 && status < 500 && status !== 429;
  }
}

export const unreachable = () => new ServiceError({ detail: "The service cannot be reached." });
export const overdue = () => new ServiceError({ detail: "The service has not answered yet.", code: "overdue" });

/** Fires "answer" whenever the service has answered. */
export const contact = new EventTarget();

/** @type {(path: string, options: RequestInit) => Promise<Response>} */
async function fetchInTime(path, { signal, ...options }) {
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(), TIME_OUT_MS);
  try {
    return await fetch(path, { ...options, signal: AbortSignal.any(signal ? [signal, late.signal] : [late.signal]) });
  } catch (error) {
    throw signal?.aborted ? error : unreachable();
  } finally {
    clearTimeout(timer);
  }
}

/**
 * As fetch, but it throws a ServiceError for any failure, and asks for a key where one is needed.
 * @param {string} path
 * @param {RequestInit} options
 * @returns {Promise<Response>}
 */
export async function request(path, options = {}) {
  const reply = await fetchInTime(path, options);
  const isOwn = reply.ok || reply.headers.get("Content-Type")?.startsWith("application/problem+json");
  // A proxy answers for a service that is down, with any status.
  if (!isOwn) throw new ServiceError({ detail: `The service cannot be reached: a proxy answered ${reply.status}.` });
  contact.dispatchEvent(new Event("answer"));
  if (reply.ok) return reply;
  const isLoggingIn = path === "login" && options.method === "POST";
  if (reply.status !== 401 || isLoggingIn) throw new ServiceError(await contentOf(reply));
  await loggedIn();
  return request(path, options);
}

/** @type {(reply: Response) => Promise<any>} */
export const contentOf = (reply) => reply.json().catch(() => Promise.reject(unreachable()));

/** @type {(path: string, signal?: AbortSignal) => Promise<any>} */
export const get = async (path, signal) => contentOf(await request(path, { signal }));

/** @type {(method: string, path: string, content?: object, signal?: AbortSignal) => Promise<any>} */
export async function send(method, path, content, signal) {
  const reply = await request(path, { method, body: content && JSON.stringify(content), signal });
  return reply.status === 204 ? null : contentOf(reply);
}

/** @type {(collection: string, id: string) => string} */
export const pathOf = (collection, id) => `v1/${collection}/${encodeURIComponent(id)}`;

/** @param {string} collection */
export const listPath = (collection) => `v1/${collection}?limit=1000`;

/**
 * Calls `onOverdue` if the answer is slow to come, and goes on waiting.
 * @template T
 * @param {T | Promise<T>} answer
 * @param {() => void} onOverdue
 */
export async function patiently(answer, onOverdue) {
  const timer = setTimeout(onOverdue, PATIENCE_MS);
  try {
    return await answer;
  } finally {
    clearTimeout(timer);
  }
}

/** @type {(milliseconds: number, signal: AbortSignal) => Promise<void>} */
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

/**
 * The pause is random, so that viewers do not all return at once after a restart.
 * @param {AbortSignal} signal
 */
export const pauseBeforeRetry = (signal) => pause(500 + 1500 * Math.random(), signal);

/**
 * Waits for the tab to be seen. False if the signal has aborted.
 * @param {AbortSignal} signal
 */
export async function whenVisible(signal) {
  while (document.hidden && !signal.aborted) await pause(250, signal);
  return !signal.aborted;
}
