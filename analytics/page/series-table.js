// The table under the graph. Its rows are changed in place, so that live updates spoil no click.

import { asFilter } from "./controls.js";
import { button, h, setLine, setText } from "./dom.js";
import { asAbsolute, bucket, number, percent } from "./text.js";
import { go, link, state } from "./url.js";

const MOST_QUIET_NAMED = 4;
const change = ({ total, before }) => (total == null || before == null ? null : (total - before) / Math.abs(before));
const COLUMNS = {
  name: ["Series", (row) => row.name],
  total: ["Total", (row) => row.total, number],
  share: ["Share", (row) => row.share, percent],
  peak: ["Peak", (row) => row.peak, number],
  before: ["Before", (row) => row.before, number],
  change: ["Change", change, (share) => (share === Infinity ? "new" : percent(share, "exceptZero"))],
  seen: ["Last seen", (row) => Date.parse(row.seen[0])],
};
const byName = new Intl.Collator("en", { numeric: true }).compare;
const isMissing = (value) => value == null || Number.isNaN(value);

function only({ labels }) {
  const known = Object.entries(labels).filter(([, text]) => text !== null);
  return Object.fromEntries(known.map(([label, text]) => [label, asFilter(text)]));
}

// The time around a series' last event.
function aroundLast({ seen }, zone) {
  const [start, end] = seen.map(Date.parse);
  const margin = Math.max(2 * (end - start), 300_000);
  return link({ ...asAbsolute(start - margin, Math.min(end + margin, Date.now()), zone), every: null }, state());
}

export function quietWords({ rows, layout: { meta } }) {
  const gone = rows.filter((row) => row.quiet && row.seen.length).sort((a, b) => Date.parse(b.seen[0]) - Date.parse(a.seen[0]));
  const named = gone.slice(0, MOST_QUIET_NAMED).map((row) => `${row.name} since ${bucket(row.seen, meta.to)}`);
  if (gone.length > named.length) named.push(`and ${gone.length - named.length} more`);
  return gone.length ? `Gone quiet: ${named.join(", ")}.` : "";
}

export function seriesTable(onPick) {
  const [head, body, quiet] = [h("tr"), h("tbody"), h("p.quiet", { role: "status", hidden: true })];
  const lines = new Map();
  const order = () => state().get("sort") ?? "-total";
  const headings = Object.fromEntries(
    Object.keys(COLUMNS).map((key) => {
      const first = key === "name" || key === "seen" ? key : `-${key}`;
      const sort = () => go({ sort: order() === first ? (first === key ? `-${key}` : key) : first }, { replace: true });
      return [key, h("th", { scope: "col", className: key }, button("", sort, { className: "plain" }))];
    }),
  );
  head.append(...Object.values(headings));
  const table = h("table.series", { ariaLabel: "Series" }, h("thead", {}, head), body);
  const root = h("div.scroller", { hidden: true }, table);

  function newLine(row) {
    const swatch = h("span.swatch");
    swatch.style.background = row.colour;
    const cells = Object.keys(COLUMNS).map((key) => h(key === "name" ? "th" : "td", { className: key }));
    cells[0].scope = "row";
    cells[0].append(swatch, h("a", { title: "Show only this" }, row.name));
    cells.at(-1).append(h("a", { title: "Zoom in on this time" }));
    const line = h("tr", {}, cells);
    for (const event of ["pointerenter", "focusin"]) line.addEventListener(event, () => onPick(row.name));
    for (const event of ["pointerleave", "focusout", "click"]) line.addEventListener(event, () => onPick(null));
    return line;
  }

  function fill(line, row, { tz, to }) {
    line.classList.toggle("is-quiet", row.quiet);
    Object.values(COLUMNS).forEach(([, value, shown], at) => shown && setText(line.cells[at], shown(value(row))));
    const [name, seen] = line.querySelectorAll("a");
    if (Object.keys(only(row)).length) name.href = link(only(row), state());
    setText(seen, row.seen.length ? bucket(row.seen, to) : "–");
    if (row.seen.length) seen.href = aroundLast(row, tz);
  }

  function show(view) {
    const [{ rows }, { meta }] = [view, view.layout];
    const key = Object.hasOwn(COLUMNS, order().replace("-", "")) ? order().replace("-", "") : "total";
    const sign = order().startsWith("-") ? -1 : 1;
    const value = COLUMNS[key][1];
    const compare = (a, b) => isMissing(a) - isMissing(b) || sign * (key === "name" ? byName(a, b) : a - b);
    for (const [each, heading] of Object.entries(headings)) {
      const isOverall = each === "total" && !["count", "sum"].includes(meta.stat);
      setText(heading.firstChild, isOverall ? `Overall ${meta.stat}` : COLUMNS[each][0]);
      heading.ariaSort = each === key ? (sign < 0 ? "descending" : "ascending") : null;
    }
    root.hidden = !rows.length;
    table.classList.toggle("compares", rows.some((row) => "before" in row));
    const wanted = rows.toSorted((a, b) => compare(value(a), value(b)) || byName(a.name, b.name)).map((row) => {
      const id = JSON.stringify(row.labels) + row.name;
      if (!lines.has(id)) lines.set(id, newLine(row));
      fill(lines.get(id), row, meta);
      return lines.get(id);
    });
    for (const [id, line] of lines) if (!wanted.includes(line)) lines.delete(id);
    const hasSameRows = wanted.length === body.rows.length && wanted.every((line) => line.parentNode);
    const isInUse = body.matches(":hover, :focus-within");
    if (!hasSameRows || (!isInUse && wanted.some((line, at) => line !== body.rows[at]))) {
      const focused = body.querySelector(":focus");
      body.replaceChildren(...wanted);
      focused?.focus({ preventScroll: true });
    }
    setLine(quiet, quietWords(view));
  }
  return { root, quiet, show };
}
