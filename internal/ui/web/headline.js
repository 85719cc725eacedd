// The top of the page of a release or a rollout.

import { el } from "./dom.js";
import { age, moment, version } from "./format.js";
import { badge, toneOf } from "./states.js";

/** Shows what the state does not. */
export function flags({ deleting, suspended, drifted, unhealthy, shown }) {
  const raised = {
    deleting, suspended: suspended && shown !== "Suspended", drifted: drifted && shown !== "Drifted",
    unhealthy: unhealthy && shown !== "Unhealthy",
  };
  return Object.keys(raised).map((word) => raised[word] && el("span.tag", {}, word));
}

/** facts are pairs of a label and a value. Those with no value are left out. */
export function headline(row, facts) {
  const tried = ["Tried", row.tried && `${row.tried.name} ${version(row.tried)}`];
  return el(
    "header.headline", { "data-key": "headline" },
    el("div.title", {}, el("h1", {}, el("span.muted", {}, `${row.namespace} / `), row.name), el("span.tag", {}, row.kind),
      flags(row)),
    el(
      `div.verdict.${toneOf(row.shown)}`, {},
      badge(row.shown),
      el("p.text", {}, row.shown === "Unhealthy" ? row.unhealthy : row.message),
      el("span.muted", { title: moment(row.since) }, [row.reason, age(row.since)].filter(Boolean).join(" · ")),
    ),
    el("dl.facts", {}, [...facts, tried].map(([label, value]) => value &&
      el("div", {}, el("dt", {}, label), el("dd", {}, value)))),
  );
}
