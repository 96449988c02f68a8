// One dashboard, on a desk or on a wall.

import { StatusBadge, staleWords } from "../components/badge.js";
import { Button } from "../components/button.js";
import { Filters } from "../components/filters.js";
import { Problem } from "../components/problem.js";
import { SpanControls } from "../components/span-controls.js";
import { UserText } from "../components/user-text.js";
import { AddPanelDialog, NameDialog } from "../dashboards/dialogs.js";
import { useEditor } from "../dashboards/editor.js";
import { useGraphs } from "../dashboards/graphs.js";
import { columnsOnWall } from "../dashboards/layout.js";
import { Panel } from "../dashboards/panel.js";
import { endsToSave, linkTo, scopeOf, unsavedPart } from "../dashboards/scope.js";
import { pathOf } from "../lib/api.js";
import { conditionsOf, inWords } from "../lib/conditions.js";
import { changed, filtersOf, one, SPAN_NAMES, without } from "../lib/query.js";
import { useResource } from "../lib/resource.js";
import { useMayEdit } from "../lib/session.js";
import { isolated, short } from "../lib/text.js";
import { html, useTask } from "../lib/ui.js";
import { currentUrl, go, useTitle, visit } from "../lib/url.js";

/** @import { ServiceError } from "../lib/api.js" */
/** @import { Stored } from "../lib/document.js" */
/** @import { Changes, Query } from "../lib/query.js" */

const RELOAD_MS = 5000; // so that a wall screen follows changes

/** @param {{ url: Query, dashboard: Stored, trouble: ServiceError | null, onSaved: (saved: Stored) => void }} props */
function Opened({ url, dashboard, trouble, onSaved }) {
  const [scope, isWall] = [scopeOf(dashboard, url), "wall" in url];
  const { graphs, meta, status, outage, spanError } = useGraphs(dashboard, scope, trouble);
  const editor = useEditor(dashboard, onSaved);
  const mayEdit = useMayEdit() && !isWall;
  const unsaved = unsavedPart(dashboard, scope);

  useTask(
    (signal) => isWall && addEventListener("keydown", ({ key }) => key === "Escape" && go({ wall: null }), { signal }),
    [isWall],
  );

  /** @param {Changes} changes */
  const show = (changes) =>
    visit(linkTo(dashboard, { ...unsavedPart(dashboard, changed(scope, changes)), wall: url.wall }));

  // Once it is saved, a part leaves the URL. There it would hide every later change to the dashboard.
  async function keep(changes, names) {
    if ((await editor.save(changes)) && currentUrl() === url)
      go(Object.fromEntries(names.map((name) => [name, null])), { replace: true });
  }
  const saveSpan = () => keep({ ...endsToSave(scope, meta), ...(url.tz && { tz: scope.tz }) }, SPAN_NAMES);
  const saveFilters = () => keep({ filters: filtersOf(scope) }, ["unfiltered", ...Object.keys(filtersOf(url))]);
  const isTold = (error) =>
    !error.isRefusal ? Boolean(outage) : Boolean(spanError) && SPAN_NAMES.includes(error.errors[0]?.field);

  const toolbar = html`
    <div class="toolbar">
      <${SpanControls} query=${scope} meta=${meta} error=${spanError} onChange=${show} />
      <div class="heading">
        <${Filters} query=${scope} onChange=${show} />
        <div class="buttons">
          ${mayEdit && SPAN_NAMES.some((name) => name in url) && html`<${Button} onClick=${saveSpan}>Save this span<//>`}
          ${mayEdit && Object.keys(without(unsaved, SPAN_NAMES)).length > 0 && html`<${Button} onClick=${saveFilters}>Save these filters<//>`}
          ${Object.keys(unsaved).length > 0 && html`<a class="button" href=${linkTo(dashboard)}>Reset</a>`}
        </div>
      </div>
    </div>`;
  const filters = conditionsOf(scope)
    .map(({ condition }) => inWords(condition))
    .join(" · ");

  return html`
    <section class=${["dashboard", isWall && "wall", outage && "stale"].filter(Boolean).join(" ")}>
      <div class="heading">
        <h2><${UserText} text=${dashboard.name} /></h2>
        <${StatusBadge} status=${status} />
        <span class="hint clock">${meta && `${short(meta.from)} to ${short(meta.to)}, ${meta.tz}`}</span>
        ${isWall && filters && html`<span class="hint">Only <${UserText} text=${filters} /></span>`}
        <div class="buttons">
          ${mayEdit && html`<${Button} onClick=${() => editor.open(AddPanelDialog)}>Add panel<//>`}
          ${mayEdit && html`<${Button} onClick=${() => editor.open(NameDialog)}>Rename<//>`}
          <${Button} kind=${isWall ? "plain" : undefined} onClick=${() => go({ wall: isWall ? null : "" })}>
            ${isWall ? "Leave wall screen" : "Wall screen"}
          <//>
        </div>
      </div>
      ${!isWall && toolbar}
      <div class="troubles">
        <${Problem} error=${staleWords(outage) ?? (isWall && spanError)} />
        ${editor.error && html`<div class="refusal"><${Problem} error=${editor.error} /><${Button} kind="plain" onClick=${editor.dismiss}>Dismiss<//></div>`}
      </div>
      <div class="panels" style=${{ "--columns": String(columnsOnWall(dashboard.panels)) }}>
        ${dashboard.panels.map(
          (panel) => html`
            <${Panel} key="${panel.id} ${panel.kind}" dashboard=${dashboard} panel=${panel} scope=${scope} graph=${graphs.get(panel.id)}
              editor=${mayEdit ? editor : undefined} isTold=${isTold} onSpan=${show} />`,
        )}
        ${!dashboard.panels.length && html`<p class="empty">No panels yet. Choose “Add panel”, or “Add to dashboard” in <a href="./">the explorer</a>.</p>`}
      </div>
      ${editor.dialog}
    </section>`;
}

/** @param {{ url: Query }} props */
export function Dashboard({ url }) {
  const id = one(url, "id");
  const { data, error, set } = useResource(id && pathOf("dashboards", id), { every: RELOAD_MS, isShared: true });
  useTitle(data?.name);
  const isMissing = !id || error?.status === 404;
  if (data && !isMissing) return html`<${Opened} url=${url} dashboard=${data} trouble=${error} onSaved=${set} />`;
  const missing = data
    ? `The dashboard ${isolated(data.name)} has been deleted.`
    : "There is no such dashboard. It may have been deleted.";
  return html`
    <section class="listing no-dashboard">
      ${isMissing ? html`<h2 class="problem" role="alert">${missing}</h2>` : html`<${Problem} error=${error} />`}
      ${(isMissing || error) && html`<p><a href="?view=dashboards">All dashboards</a></p>`}
    </section>`;
}
