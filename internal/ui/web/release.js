// One release: an overview or a diff, beside its revisions.

import { drawDiff } from "./diff.js";
import { el, patch, placeholder } from "./dom.js";
import { age, moment, version } from "./format.js";
import { headline } from "./headline.js";
import { Resource } from "./resource.js";
import { amended, currentRoute, link } from "./route.js";
import { badge } from "./states.js";
import { store } from "./store.js";
import { drawTimeline } from "./timeline.js";
import { Tree } from "./tree.js";

const revisionStates = { deployed: "Ready", failed: "Stalled", superseded: "Pending", uninstalled: "Pending" };
const latestEvents = 8;
const scrollStep = 60;

export function releaseView(parts) {
  const id = parts.join("/"), path = `releases/${parts.map(encodeURIComponent).join("/")}`;
  const element = el("div.page.scrolls", { tabindex: -1 });
  const redraw = () => render(currentRoute());
  const detail = new Resource(redraw), diff = new Resource(redraw, { lasting: true }), tree = new Tree(element, redraw);

  /** Returns the revision that the address asks for, or else the newest, and its neighbours. */
  function chosen({ rev }) {
    const revisions = detail.value?.revisions ?? [];
    const at = rev ? revisions.findIndex(({ revision }) => revision === Number(rev)) : revisions.length - 1;
    return { revisions, revision: revisions[at], older: revisions[at - 1], newer: revisions[at + 1] };
  }

  function render({ query }) {
    const row = store.rows.get(id);
    if (!row || row.status) {
      detail.close();
      diff.close();
      return patch(element, placeholder(`There is no ${parts[0]} ${parts[1]}/${parts[2]}`, "It may have been deleted. ",
        el("a", { href: link("releases") }, "See all releases"), "."));
    }
    detail.want(path, row);
    const { revisions, revision, older, newer } = chosen(query);
    const comparing = query.tab === "diff", from = query.from ?? older?.revision ?? 0;
    if (comparing && revision) diff.want(`${path}/diff?${new URLSearchParams({ from, to: revision.revision })}`);
    else diff.close();
    const problem = detail.error || detail.value?.gap;
    const missing = !revision && !problem && el("p.muted", {},
      query.rev ? `Revision ${query.rev} is not in the history.` : "There is no revision yet.");
    const earlierFailure = newer && revision?.evidence &&
      section(`What blocked revision ${revision.revision}`, blocker(revision.evidence));
    patch(
      element,
      headline(row, facts(row)),
      el("nav.tabs", { "aria-label": "Views of this release", "data-key": "tabs" }, tab("Overview", "", !comparing),
        tab("Diff", "diff", comparing)),
      problem && el("p.callout.warn.text", { role: "alert", "data-key": "problem" },
        el("b", {}, "Some of this release cannot be read: "), problem),
      el(
        "div.columns", { "data-key": "columns" },
        el("div", {}, !detail.value ? !problem && el("p.muted", {}, "Loading…")
          : comparing ? missing || (revision && drawDiff(diff, revisions, Number(from), revision.revision))
          : [missing, earlierFailure, overview(row, detail.value, tree)]),
        revisions.length > 0 && section("Revisions", el("ol.revisions", {},
          revisions.toReversed().map((each) => revisionEntry(each, each === revision, each === revisions.at(-1))))),
      ),
    );
  }

  function press(key) {
    const { query } = currentRoute(), { older, newer } = chosen(query), neighbour = { "[": older, "]": newer }[key];
    if (key === "d") location.hash = amended({ tab: query.tab ? "" : "diff" });
    else if (neighbour) location.hash = amended({ rev: neighbour.revision, from: "" });
    else if (!tree.press(key)) return scrollBy(key);
    return true;
  }

  function scrollBy(key) {
    const top = { ArrowDown: scrollStep, ArrowUp: -scrollStep }[key];
    if (top) element.scrollBy({ top });
    return Boolean(top);
  }

  return { title: parts[2], element, render, press, close: () => [detail, diff].forEach((resource) => resource.close()) };
}

function facts({ chart = {}, revision, releaseName, targetNamespace, namespace, cluster, set }) {
  return [
    ["Chart", [chart.name, chart.version].filter(Boolean).join(" ")],
    ["App version", chart.appVersion],
    ["Commit", chart.commit && el("code", { title: chart.commit }, version(chart))],
    ["Revision", revision > 0 && revision],
    ["Helm release", `${targetNamespace}/${releaseName}`],
    ["Cluster", cluster],
    ["Rollout", set && el("a", { href: link(`rollouts/ReleaseSet/${namespace}/${set}`) }, set)],
  ];
}

function tab(title, name, current) {
  return el("a", { href: amended({ tab: name }), "aria-current": current ? "page" : null }, title);
}

function section(title, ...content) {
  return el("section", { "data-key": title, "aria-label": title }, el("h2", {}, title), content);
}

function overview(row, detail, tree) {
  const { objects = [], events = [], blocking = [], next = [], caveats = [], kept = [], notes, notesWithheld } = detail;
  return [
    row.drifted && section("Drift", el("p.callout.drift.text", {}, row.drift ?? row.message)),
    blocking.length > 0 && section("Blocked by", blocking.map(blocker)),
    caveats.length > 0 && section("Keep in mind", caveats.map((caveat) => el("p.text", {}, caveat))),
    next.length > 0 && section("What to do", el("dl.advice", {},
      next.map(({ command, purpose }) => [el("dt.muted", {}, purpose), el("dd", {}, el("code", {}, command))]))),
    kept.length > 0 && section("Kept", el("dl.advice", {}, kept.map(keptEntry))),
    objects.length > 0 && section("Objects", tree.draw(objects, row)),
    events.length > 0 && section("Events", eventList(events.slice(-latestEvents))),
    notes && section("Notes", el("pre.block.text", {}, notes)),
    notesWithheld && section("Notes", el("p.muted", {},
      "Pawl did not render these notes, so it cannot tell what in them is secret. Read them with ",
      el("code", {}, "helm get notes"), ".")),
  ];
}

function keptEntry({ kind, name, why, command }) {
  return [
    el("dt.muted", {}, `${kind} ${name} is no longer declared, and stays because ${why}. `,
      "Declare it again, or delete it and its data:"),
    el("dd", {}, el("code", {}, command.join(" "))),
  ];
}

function blocker({ object, hook, stored, detail, pod, events = [], log, gaps = [] }) {
  return el(
    "div.blocker", {},
    el("p.text", {}, el("b", {}, `${object.kind} ${object.name}`), hook && ` (${hook} hook)`, `: ${detail}`),
    stored && el("p.muted.text", {}, "This is what Pawl saw when the operation failed."),
    pod?.detail && el("p.muted.text", {}, `Pod ${pod.name}: ${pod.detail}`),
    eventList(events.filter((event) => event.type === "Warning")),
    log?.lines?.length > 0 && el("pre.block.text", { "aria-label": `Last lines of container ${log.container}` },
      log.lines.join("\n")),
    gaps.map((gap) => el("p.muted.text", {}, `(${gap})`)),
  );
}

function eventList(events) {
  return events.length > 0 && el("ol.events", {}, events.toReversed().map(({ time, type, reason, message }) =>
    el("li", {}, el("span.muted", { title: moment(time) }, age(time)),
      type === "Warning" ? badge("Retrying", reason) : el("span", {}, reason), el("span.text", {}, message))));
}

// The link to the newest has no number, so that it goes on to show the next.
function revisionEntry(entry, current, newest) {
  const { revision, status, chart, why, cause, started } = entry;
  return el("li", { "data-key": revision }, el(
    "a", { href: amended({ rev: newest ? "" : revision, from: "" }), "aria-current": current ? "true" : null },
    el("span.line", {}, el("b", {}, revision), badge(revisionStates[status] ?? "Progressing", status),
      el("span.clip", {}, version(chart)), el("span.muted", { title: moment(started) }, age(started))),
    why && why !== cause && el("span.text", {}, why),
    el("span.muted.text", {}, cause),
  ), current && drawTimeline(entry));
}
