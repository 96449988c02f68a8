// The URL holds the whole state: a query's parameters, and these of the page's own.

const OWN = ["view", "id", "sort", "wall", "edit", "format"];

export const BROWSER_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

export const state = () => new URLSearchParams(location.search);

// A copy, in which each name has the given value or values, or with null none.
export function changed(parameters, changes) {
  const copy = new URLSearchParams(parameters);
  for (const [name, values] of Object.entries(changes)) {
    copy.delete(name);
    for (const value of [values ?? []].flat()) copy.append(name, value);
  }
  return copy;
}

export const without = (parameters, names) => changed(parameters, Object.fromEntries(names.map((name) => [name, null])));

export const queryOf = (parameters) => without(parameters, OWN);

export function currentQuery() {
  return changed(queryOf(state()), { tz: state().get("tz") ?? BROWSER_ZONE });
}

// Colons, commas and slashes may stand as they are, and a link is easier to read with them.
export const asText = (parameters) => String(parameters).replace(/%3A|%2C|%2F/g, decodeURIComponent);

export const link = (changes, from = "") => `./?${asText(changed(from, changes))}`;

// As a report or a dashboard holds a query.
export function asFields(parameters) {
  const entries = [...new Set(parameters.keys())].map((name) => [name, parameters.getAll(name)]);
  return Object.fromEntries(entries.map(([name, values]) => [name, values.length > 1 ? values : values[0]]));
}

export function open(url, { replace = false } = {}) {
  if (new URL(url, location).href !== location.href) history[replace ? "replaceState" : "pushState"](null, "", url);
  dispatchEvent(new Event("popstate"));
}

export const go = (changes, options) => open(link(changes, state()), options);

export function onNavigate(listener) {
  addEventListener("popstate", listener);
  addEventListener("click", (event) => {
    const anchor = event.target.closest?.("a[href^='?'], a[href^='./']");
    if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    open(anchor.href);
  });
}
