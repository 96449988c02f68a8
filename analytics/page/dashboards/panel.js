// What surrounds a panel of any kind: its title, its menu, and what is wrong with it.

import { staleWords } from "../components/badge.js";
import { Button } from "../components/button.js";
import { Popover } from "../components/popover.js";
import { Problem } from "../components/problem.js";
import { UserText } from "../components/user-text.js";
import { conditionsOf, inWords } from "../lib/conditions.js";
import { useResource } from "../lib/resource.js";
import { html } from "../lib/ui.js";
import { KINDS } from "../panels/kinds.js";
import { PanelDialog, RemovePanelDialog } from "./dialogs.js";
import { sizeOf } from "./layout.js";
import { linkToEdit, panelQuery } from "./panel-query.js";

/** @import { ServiceError } from "../lib/api.js" */
/** @import { Stored } from "../lib/document.js" */
/** @import { Graph } from "../lib/live.js" */
/** @import { Query } from "../lib/query.js" */
/** @import { Span } from "../lib/spans.js" */
/** @typedef {{ open: (Form: Function, more?: object) => void, move: (id: string, step: number) => unknown }} Editor */

const POLL_MS = 5000;

/** @param {{ dashboard: Stored, panel: Stored, title: string, editor: Editor }} props */
function Menu({ dashboard, panel, title, editor }) {
  const items = (close) => {
    const item = (text, work, disabled = false) => {
      const choose = () => {
        close();
        work();
      };
      return html`<${Button} disabled=${disabled} onClick=${choose}>${text}<//>`;
    };
    return html`
      <div class="options">
        ${item("Title and size", () => editor.open(PanelDialog, { panel }))}
        ${item("Move earlier", () => editor.move(panel.id, -1), panel === dashboard.panels[0])}
        ${item("Move later", () => editor.move(panel.id, 1), panel === dashboard.panels.at(-1))}
        ${item("Remove the panel", () => editor.open(RemovePanelDialog, { panel, title }))}
      </div>`;
  };
  return html`<${Popover} text="⋯" label="Change the panel" className="plain">${items}<//>`;
}

/**
 * `isTold` says whether the dashboard already shows an error, for all its panels.
 * @param {{ dashboard: Stored, panel: Stored, scope: Query, graph?: Graph, editor?: Editor,
 *   isTold: (error: ServiceError) => boolean, onSpan: (span: Span) => void }} props
 */
export function Panel({ dashboard, panel, scope, graph, editor, isTold, onSpan }) {
  const kind = KINDS[panel.kind];
  const query = panelQuery(panel, scope);
  const polled = useResource(kind.source?.(panel, query), { every: POLL_MS, isShared: true, keep: true });
  const { data, error, isLoading } = graph ? { ...graph, data: graph.view } : polled;
  const title = String(panel.title ?? kind.title(panel, graph?.view));
  const filters = conditionsOf(panel).map(({ condition }) => inWords(condition));
  const drawn = panel.title !== undefined && panel.kind !== "number" && graph?.meta?.title;
  const about = [drawn, ...filters].filter(Boolean).join(" · ");

  return html`
    <article class=${error ? "panel stale" : "panel"} aria-label=${title} aria-busy=${isLoading || undefined}
      data-id=${panel.id} data-kind=${panel.kind} data-size=${sizeOf(panel)}>
      <div class="heading">
        <h3><${UserText} text=${title} /></h3>
        <span class="hint about"><${UserText} text=${about} /></span>
        <div class="tools">
          <a href=${kind.home ?? linkToEdit(dashboard, panel, scope)}>${kind.home ? "All" : "Explore"}</a>
          ${editor && html`<${Menu} dashboard=${dashboard} panel=${panel} title=${title} editor=${editor} />`}
        </div>
      </div>
      <${Problem} error=${error && !isTold(error) && staleWords(error)} />
      <${kind.View} panel=${panel} query=${query} data=${data} onSpan=${onSpan} />
    </article>`;
}
