// The kinds of panel. A kind that `isStreamed` is given its graph from the dashboard's stream; the others poll.

import { alerts } from "./alerts.js";
import { events } from "./events.js";
import { graph } from "./graph.js";
import { number } from "./number.js";

/** @import { Stored } from "../lib/document.js" */
/** @import { View } from "../lib/live.js" */
/** @import { Query } from "../lib/query.js" */

/**
 * @typedef {object} Kind
 * @property {(props: any) => unknown} View
 * @property {(panel: Stored, view?: View) => string} title For a panel that has none.
 * @property {boolean} [isStreamed]
 * @property {(panel: Stored, query: Query) => string | [string, import("../lib/resource.js").Load]} [source]
 * @property {string} [home] Where it leads, if not to the explorer.
 */

/** @type {Record<string, Kind>} */
export const KINDS = { graph, heatmap: graph, number, events, alerts };
