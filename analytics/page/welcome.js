// The first run: how to send an event, until one has come.

import { get } from "./api.js";
import { button, h } from "./dom.js";
import { copy, keyHeader, serviceUrl } from "./share.js";
import { go } from "./url.js";

export function welcome(signal) {
  const root = h("section.welcome", { hidden: true, ariaLive: "polite" });
  let [hasLooked, isWaiting] = [false, false];

  function invite() {
    const line = `curl ${serviceUrl()}/v1/events${keyHeader()} -d '{"event": "Received", "host": "fe1"}'`;
    root.replaceChildren(
      h("h2", {}, "No events yet. Send the first:"),
      h("div.buttons", {}, h("code", {}, line), button("Copy", () => copy("the command", line))),
      h("p.hint", {}, "It will appear below as it arrives. To load a file of past events, run ", h("code", {}, "timebuckets import FILE"), "."),
    );
    [root.hidden, isWaiting] = [false, true];
  }

  async function show({ rows, layout }) {
    if (isWaiting && rows.length) {
      isWaiting = false;
      root.replaceChildren(h("div.heading", {}, h("h2", {}, `Your first event has arrived, from ${rows[0].name}.`), button("Close", () => (root.hidden = true))));
    }
    if (hasLooked) return;
    hasLooked = true;
    if (!layout.meta.notes.some(({ code }) => code === "no_events")) return;
    const known = await get("v1/series", signal).catch(() => null);
    if (known && !known.hosts.length) invite();
    // After an import of old events, the last hour would be an empty first sight.
    else if (known && !rows.length && !location.search) go({ from: "first", to: "last" }, { replace: true });
  }
  return { root, show };
}
