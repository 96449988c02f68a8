// Plotly is most of the page's weight, so only a view that draws a graph loads it.

const SCRIPT = "static/vendor/plotly-cartesian.min.js";
const RETRY_MS = 2000;

/** @type {Promise<unknown> | undefined} */
let loading;

function fetchScript(onLoad) {
  const script = Object.assign(document.createElement("script"), {
    src: SCRIPT,
    fetchPriority: "high",
    onload: onLoad,
  });
  // The service may be restarting, and nobody reloads a wall screen.
  script.onerror = () => {
    script.remove();
    setTimeout(fetchScript, RETRY_MS, onLoad);
  };
  document.head.append(script);
}

export function loadPlotly() {
  loading ??= new Promise(fetchScript);
  return loading;
}
