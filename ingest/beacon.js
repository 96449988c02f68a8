// <script src="https://SERVICE/beacon.js" data-key="KEY"></script>
// timebuckets("Clicked", {value: 12.5, tags: {button: "buy"}})
(() => {
  const script = document.currentScript;
  const url = new URL("v1/beacon", script.src);
  if (script.dataset.key) url.searchParams.set("key", script.dataset.key);
  const defaultHost = script.dataset.host || location.hostname;
  const WAIT_MS = 1000;
  const BATCH_CHARACTERS = 16000; // a browser holds 64 KiB of beacons at most, in UTF-8
  const MOST_WAITING = 1000;
  const waiting = [];
  let timer = 0;
  let characters = 0;
  let isLeaving = false;

  function flush() {
    clearTimeout(timer);
    timer = characters = 0;
    while (waiting.length) {
      // An age, not a time: the visitor's clock may be wrong.
      const now = performance.now();
      const batch = [];
      let size = 0;
      for (const [json, then] of waiting) {
        size += json.length + 20;
        if (batch.length && size > BATCH_CHARACTERS) break;
        batch.push(`{"age":${Math.round(now - then)},${json.slice(1)}`);
      }
      // A string goes as text/plain, which needs no preflight.
      if (!navigator.sendBeacon(url, `[${batch}]`)) {
        timer = setTimeout(flush, WAIT_MS);
        return;
      }
      waiting.splice(0, batch.length);
    }
  }

  function timebuckets(event, details) {
    try {
      const { host = defaultHost, value, tags } = details || {};
      const json = JSON.stringify({ event: event ?? null, host, value, tags });
      if (json.length > BATCH_CHARACTERS || waiting.length >= MOST_WAITING) return false;
      waiting.push([json, performance.now()]);
      characters += json.length;
      // No timer is sure to fire in a page that is out of sight.
      if (isLeaving || document.hidden || characters > BATCH_CHARACTERS) flush();
      else timer ||= setTimeout(flush, WAIT_MS);
      return true;
    } catch {
      return false;
    }
  }

  addEventListener("pagehide", () => {
    isLeaving = true;
    flush();
  });
  addEventListener("pageshow", () => (isLeaving = false));
  document.addEventListener("visibilitychange", () => document.hidden && flush());
  timebuckets.flush = flush;
  window.timebuckets = timebuckets;
})();
