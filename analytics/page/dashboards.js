// The list of dashboards, and putting the explorer's graph on one.

import { get, list, pathOf, save, send } from "./api.js";
import { button, dialog, field, h, listing, suggest, table, toast } from "./dom.js";
import { asFields, currentQuery, link, open, state, without } from "./url.js";

export const linkTo = ({ id }) => link({ view: "dashboard", id });

const currentPanel = (title) => ({ ...(title && { title }), ...asFields(without(currentQuery(), ["from", "to", "tz"])) });

export async function addToDashboard() {
  const known = await list("dashboards");
  const name = h("input", { name: "name", required: true, placeholder: "pick one, or name a new one" });
  const fields = [field("Dashboard", name), field("Panel title", h("input", { name: "title", placeholder: "optional" }))];
  suggest(name, known.map((each) => each.name));
  dialog("Add to dashboard", fields, "Add", async ({ name, title }) => {
    const { from, to, tz } = asFields(state());
    const old = (await list("dashboards")).find((each) => each.name === name.trim()) ?? { name, from, to, tz, panels: [] };
    const saved = await save("dashboards", { ...old, panels: [...old.panels, currentPanel(title.trim())] });
    toast("Added to ", h("a", { href: linkTo(saved) }, saved.name), ".");
  });
}

// `edit` names the dashboard, its version and the panel, so that another's change is not overwritten.
export async function savePanel() {
  const [id, version, position] = state().get("edit").split(":");
  const old = await get(pathOf("dashboards", id));
  old.panels[position] = currentPanel(old.panels[position]?.title);
  open(linkTo(await save("dashboards", { ...old, version: Number(version) })));
}

export function confirmDeletion(collection, { id, name }, afterwards) {
  dialog(`Delete ${name}?`, h("p", {}, "The audit trail keeps a copy."), "Delete", async () => {
    await send("DELETE", pathOf(collection, id));
    await afterwards();
  });
}

export function dashboards(signal) {
  const view = listing("Dashboards", null, async () => {
    const rows = (await list("dashboards", signal)).map((each) => [
      h("a", { href: linkTo(each) }, each.name),
      each.panels.length,
      `${each.from} to ${each.to}`,
      h(
        "div.buttons", {},
        h("a.button", { href: `${linkTo(each)}&wall` }, "Wall screen"),
        h("a.button", { href: link({ view: "activity", id: each.id }) }, "History"),
        button("Delete", () => confirmDeletion("dashboards", each, view.update)),
      ),
    ]);
    const none = ["None yet. ", h("a", { href: "./" }, "Explore"), " a graph, and choose “Add to dashboard”."];
    return table(["Name", "Panels", "Span", "Actions"], rows, none);
  });
  return view;
}
