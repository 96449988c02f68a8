// Building the page. Text only ever goes in as text nodes, so no name can become markup.

let ids = 0;

export function h(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = Object.assign(document.createElement(name), properties);
  if (classes.length) element.classList.add(...classes);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export const button = (text, onclick, properties) => h("button", { type: "button", onclick, ...properties }, text);

export const select = (name, choices) => h("select", { name }, Object.entries(choices).map(([value, text]) => new Option(text, value)));

export const problemLine = () => h("p.problem", { role: "alert", hidden: true });

// A labelled control, with a place for its errors.
export function field(label, control, hint) {
  const problem = Object.assign(problemLine(), { id: `problem-${++ids}` });
  control.id = `control-${ids}`;
  control.setAttribute("aria-describedby", problem.id);
  return h("div.field", {}, h("label", { htmlFor: control.id }, label), control, hint && h("p.hint", {}, hint), problem);
}

export function suggest(input, values) {
  if (!input.list) {
    input.after(h("datalist", { id: `list-${++ids}` }));
    input.setAttribute("list", `list-${ids}`);
  }
  input.parentNode.querySelector("datalist").replaceChildren(...values.slice(0, 1000).map((value) => new Option("", value)));
}

// Puts an error beside the control that it names, or else into `elsewhere`. null clears it.
export function showProblem(root, elsewhere, problem) {
  const [fault] = problem?.errors ?? [];
  const name = fault?.field?.replace(/[.[].*/, "");
  const culprit = [...root.querySelectorAll(".field [name]")].find((control) => control.name === name);
  for (const control of root.querySelectorAll(".field [name]")) {
    control.ariaInvalid = control === culprit ? "true" : null;
    const line = control.parentNode.querySelector(".problem");
    setLine(line, control === culprit && (fault.field === name ? fault.message : problem.message));
  }
  setLine(elsewhere, !culprit && problem?.message);
}

export function setLine(line, text) {
  line.hidden = !text;
  setText(line, text ? text[0].toUpperCase() + text.slice(1) : "");
}

// Leaves a selection alone, and a screen reader quiet, while the text stays the same.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function toast(...content) {
  const message = h("div", {}, ...content);
  document.getElementById("toast").replaceChildren(message);
  setTimeout(() => message.remove(), 5000);
}

export function dialog(title, content, action, onSubmit) {
  const problem = problemLine();
  const submit = action && h("button.primary", {}, action);
  const close = button(action ? "Cancel" : "Close", () => box.close());
  const form = h("form", { autocomplete: "off" }, h("h2", {}, title), content, problem, h("div.buttons", {}, submit, close));
  const box = h("dialog", { ariaLabel: title, onclose: () => box.remove() }, form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      await onSubmit(Object.fromEntries(new FormData(form)));
      box.close();
    } catch (error) {
      showProblem(form, problem, error);
    }
    submit.disabled = false;
  };
  document.body.append(box);
  box.showModal();
}

export function table(headings, rows, whenEmpty) {
  if (!rows.length) return h("p.empty", {}, whenEmpty);
  const head = h("tr", {}, headings.map((text) => h("th", { scope: "col" }, text)));
  const body = rows.map((cells) => h("tr", {}, cells.map((cell) => h("td", {}, cell))));
  for (const row of body) headings.forEach((text, at) => (row.cells[at].dataset.heading = text)); // for phones
  return h("div.scroller", { tabIndex: 0 }, h("table.list", {}, h("thead", {}, head), h("tbody", {}, body)));
}

// A view whose content is loaded anew for each URL, and after each action.
export function listing(title, tools, load) {
  const [problem, content] = [problemLine(), h("div")];
  document.title = `${title} · Timebuckets`;
  let turn = 0;
  async function update() {
    const own = ++turn;
    try {
      const loaded = await load(act);
      if (own === turn) content.replaceChildren(...[loaded].flat());
    } catch (error) {
      if (error.name !== "AbortError") setLine(problem, error.message);
    }
  }
  const act = (work) => async () => {
    try {
      setLine(problem, "");
      await work();
      await update();
    } catch (error) {
      setLine(problem, error.message);
    }
  };
  return { root: h("section.listing", {}, h("div.heading", {}, h("h2", {}, title), tools), problem, content), update };
}
