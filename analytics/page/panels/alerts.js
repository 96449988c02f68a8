// The alerts that are firing now, and those that cannot tell. The dashboard's span and filters do not apply.

import { UserText } from "../components/user-text.js";
import { listPath, pathOf } from "../lib/api.js";
import { roughly } from "../lib/text.js";
import { html } from "../lib/ui.js";
import { link } from "../lib/url.js";

/** @import { Stored } from "../lib/document.js" */

const OPEN_STATES = ["firing", "recovering"];
const MOST_DETAILED = 10;
const MOST_NAMED = 3;

const isFiring = (/** @type {Stored} */ { state }) => OPEN_STATES.includes(state);

/** @type {import("../lib/resource.js").Load} */
async function load(signal, get) {
  const { items } = await get(listPath("alerts"), signal);
  const shown = [
    ...items.filter(isFiring),
    ...items.filter((each) => !isFiring(each) && !each.paused && each.health !== "ok"),
  ];
  for (const alert of shown.filter(isFiring).slice(0, MOST_DETAILED)) {
    const episodes = await get(`${pathOf("alerts", alert.id)}/episodes`, signal);
    alert.episodes = episodes.items.filter((episode) => isFiring(episode) && episode.health === "ok");
  }
  return { shown, count: items.length };
}

/** @param {Stored} alert */
function seriesInWords({ series, episodes = [] }) {
  const count = OPEN_STATES.reduce((sum, state) => sum + (series[state] ?? 0), 0);
  const names = episodes.slice(0, MOST_NAMED).map(({ labels }) =>
    Object.values(labels)
      .map((text) => text ?? "(none)")
      .join(" "),
  );
  if (!names.length) return `${count} series`;
  return names.join(", ") + (count > names.length ? ` and ${count - names.length} more` : "");
}

/** @param {{ alert: Stored }} props */
function Row({ alert }) {
  const started = Math.min(...(alert.episodes ?? []).map((episode) => Date.parse(episode.started)));
  const state = isFiring(alert) ? alert.state : alert.health;
  return html`
    <li data-state=${state}>
      <a href=${link({ view: "alerts", id: alert.id })}><${UserText} text=${alert.name} /></a>
      <span class="hint"><${UserText} text=${isFiring(alert) ? seriesInWords(alert) : alert.health_detail} /></span>
      <span class="state">${state}${Number.isFinite(started) && ` · ${roughly(Date.now() - started)}`}</span>
    </li>`;
}

/** @param {{ data?: { shown: Stored[], count: number } }} props */
function AlertsPanel({ data }) {
  if (!data) return null;
  if (!data.shown.length)
    return html`<p class="empty">${data.count ? "Nothing is firing." : "There are no alerts yet."}</p>`;
  return html`<div class="panel-list"><ul class="firing">${data.shown.map((alert) => html`<${Row} key=${alert.id} alert=${alert} />`)}</ul></div>`;
}

/** @type {import("./kinds.js").Kind} */
export const alerts = {
  View: AlertsPanel,
  title: () => "Firing alerts",
  source: () => ["alerts", load],
  home: "?view=alerts",
};
