// The search box and the buttons for states, which every list has.

import { el, patch, placeholder } from "./dom.js";
import { number } from "./format.js";
import { amend, amended, currentRoute } from "./route.js";
import { icon, states } from "./states.js";

const fields = new Map(
  Object.entries({
    name: (row) => [row.name, row.releaseName],
    ns: (row) => [row.namespace, row.targetNamespace],
    kind: (row) => [row.kind],
    chart: (row) => [row.chart?.name, row.chart?.version, row.chart?.commit],
    cluster: (row) => [row.cluster],
    set: (row) => [row.set, row.repo, row.helmOp],
  }),
);

function everything(row) {
  return [...[...fields.values()].flatMap((read) => read(row)), `${row.namespace}/${row.name}`, row.shown, row.reason,
    row.message, row.drift, row.unhealthy];
}

function matcher(search) {
  const terms = (search.toLowerCase().match(/\S+/g) ?? []).map((word) => {
    const excludes = word.length > 1 && word.startsWith("-");
    const term = excludes ? word.slice(1) : word;
    const [, field, rest] = term.match(/^(\w+):(.*)$/) ?? [];
    return fields.has(field) ? { excludes, read: fields.get(field), text: rest } : { excludes, read: everything, text: term };
  });
  return (row) => terms.every(({ excludes, read, text }) => read(row).join("\n").toLowerCase().includes(text) !== excludes);
}

// A release can be drifted, unhealthy or suspended and have something else to show.
function isIn(state, row) {
  return row.shown === state || (state === "Drifted" && row.drifted) || (state === "Unhealthy" && row.unhealthy) ||
    (state === "Suspended" && row.suspended);
}

export class Filter {
  #input;
  #buttons = el("div.chips", { role: "group", "aria-label": "Filter by state", onclick: (event) => this.#choose(event) });

  constructor(label) {
    this.#input = el("input", {
      type: "search", "aria-label": label, placeholder: label, autocomplete: "off", spellcheck: "false",
      oninput: () => amend({ q: this.#input.value }),
    });
    this.element = el("div.filter", { role: "search" },
      el("div.search", {}, this.#input, el("kbd", { "aria-hidden": "true" }, "/")), this.#buttons);
  }

  #choose(event) {
    const button = event.target.closest("button");
    if (button) location.hash = amended({ state: button.getAttribute("aria-pressed") === "true" ? "" : button.value });
  }

  /** Returns the rows that the address asks for, and shows how many there are in each state. */
  apply(rows) {
    const { q = "", state = "" } = currentRoute().query;
    if (this.#input.value !== q) this.#input.value = q;
    const found = rows.filter(matcher(q));
    const button = (value, amount) =>
      el("button.chip", { type: "button", value, "data-key": value || "All", "aria-pressed": value === state },
        value && icon(value), value || "All", el("b", {}, number(amount)));
    patch(this.#buttons, button("", found.length), states.map((each) => {
      const amount = found.filter((row) => isIn(each, row)).length;
      return (amount > 0 || each === state) && button(each, amount);
    }));
    return state ? found.filter((row) => isIn(state, row)) : found;
  }
}

export function nothingMatches() {
  return placeholder("Nothing matches", el("a", { href: amended({ q: "", state: "" }) }, "Clear the search and the filter"),
    ", or press Esc.");
}
