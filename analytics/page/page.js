// The URL holds the query, the service builds the figure, and this draws it again and again.

import { fetchWithLogin } from "./login.js";

const REFRESH_MS = 5000;
const LONGEST_PAUSE_MS = 60_000;
const MOST_SUGGESTIONS = 1000;
const PLOT_OPTIONS = { displaylogo: false, showSendToCloud: false };
const BROWSER_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

const element = (id) => document.getElementById(id);
const form = element("controls");
const graph = element("graph");
const inputs = [...form.querySelectorAll("input")];

let request = new AbortController();
let timer;

function currentQuery() {
  const query = new URLSearchParams(location.search);
  if (!query.has("tz")) query.set("tz", BROWSER_ZONE);
  query.delete("format");
  return query;
}

function showQuery() {
  const query = currentQuery();
  for (const input of inputs) input.value = query.getAll(input.name).join(", ");
  const span = element("span");
  const to = query.get("to") ?? "now";
  span.value = `${query.get("from") ?? (to === "now" ? "now-1h" : "")}|${to}`;
  if (span.selectedIndex < 0) span.value = "";
}

function changeQuery(changes) {
  const query = currentQuery();
  for (const [name, value] of Object.entries(changes)) {
    // A comma may be part of a name, so only a list that the URL brought is read as one.
    const values = query.getAll(name).length > 1 ? value.split(/\s*,\s*/) : [value];
    query.delete(name);
    for (const each of values.filter(Boolean)) query.append(name, each);
  }
  history.pushState(null, "", `?${query}`);
  showQuery();
  draw();
}

function showProblem(problem) {
  element("problem").hidden = !problem;
  element("problem").textContent = problem?.detail ?? "";
  graph.classList.toggle("stale", Boolean(problem));
  const fields = (problem?.errors ?? []).map((error) => error.field);
  for (const input of inputs) input.ariaInvalid = String(fields.includes(input.name));
}

function showStatus({ from, to, notes }) {
  const shorten = (time) => time.replace("T", " ").replace(/\.\d+/, "");
  element("status").textContent = [
    `${shorten(from)} to ${shorten(to)}.`,
    `Updated at ${new Date().toLocaleTimeString()}.`,
    ...notes.map((note) => note.message),
  ].join(" ");
}

async function draw() {
  clearTimeout(timer);
  request.abort();
  request = new AbortController();
  const { signal } = request;
  const query = currentQuery();
  const began = performance.now();
  try {
    const reply = await fetchWithLogin(`v1/buckets?${query}&format=plotly`, { signal });
    const answer = await reply.json();
    showProblem(reply.ok ? null : answer);
    if (!reply.ok) element("status").textContent = "";
    if (reply.status === 400) return; // asking again would not mend it
    if (reply.ok) {
      // The same revision keeps the viewer's zoom and hidden series through a refresh.
      const layout = { ...answer.layout, uirevision: String(query) };
      for (const trace of answer.data) {
        trace.uid = uidOf(trace.name ?? "");
        // Plotly's WebGL compiles code from text, which the content security policy forbids.
        if (trace.type === "scattergl") trace.type = "scatter";
      }
      await Plotly.react(graph, answer.data, layout, PLOT_OPTIONS);
      showStatus(layout.meta);
    }
  } catch (error) {
    if (signal.aborted) return;
    showProblem({ detail: `The graph is out of date: ${error.message}. Trying again…` });
  }
  // A slow query is repeated less often, so that an open page never hogs the database.
  const pause = Math.min(Math.max(REFRESH_MS, 5 * (performance.now() - began)), LONGEST_PAUSE_MS);
  if (!signal.aborted) timer = setTimeout(refresh, pause);
}

// Plotly puts a uid into CSS selectors, so it may hold only plain characters.
function uidOf(name) {
  return `s${[...name].map((character) => character.codePointAt(0).toString(36)).join("-")}`;
}

function refresh() {
  if (!document.hidden) draw();
}

function suggest(id, names) {
  element(id).replaceChildren(...names.slice(0, MOST_SUGGESTIONS).map((name) => new Option("", name)));
}

async function loadSeries() {
  const none = { hosts: [], events: [] };
  const series = await fetchWithLogin("v1/series").then((reply) => (reply.ok ? reply.json() : none), () => none);
  const asFilter = ({ name }) => name.replaceAll("*", "\\*");
  suggest("hosts", series.hosts.map(asFilter));
  suggest("events", series.events.map(asFilter));
  return series;
}

// After an import of old events, the default last hour would be an empty first sight.
function openOnAllEventsIfQuiet({ hosts }) {
  const hourAgo = Date.now() - 3600_000;
  if (!location.search && hosts.length && hosts.every(({ last }) => Date.parse(last) < hourAgo)) {
    history.replaceState(null, "", "?from=first&to=last");
  }
}

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("change", ({ target }) => {
  if (target.name) return changeQuery({ [target.name]: target.value.trim() });
  const [from, to] = target.value.split("|");
  changeQuery({ from, to });
});
for (const name of ["host", "event"]) form.elements[name].addEventListener("focus", loadSeries);
addEventListener("popstate", () => {
  showQuery();
  draw();
});
document.addEventListener("visibilitychange", refresh);
new ResizeObserver(() => graph.data && Plotly.Plots.resize(graph)).observe(graph);

suggest("zones", ["UTC", ...Intl.supportedValuesOf("timeZone")]);
if (!location.search) openOnAllEventsIfQuiet(await loadSeries());
showQuery();
draw();
