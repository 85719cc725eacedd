// What surrounds every view: the state of the connection, notices and the theme.

import { recall, remember } from "./api.js";
import { el, patch } from "./dom.js";
import { badge } from "./states.js";
import { store } from "./store.js";

const themes = ["system", "light", "dark"];

function part(id) {
  return document.getElementById(id);
}

export function showTheme(theme = recall("pawl-theme") ?? themes[0]) {
  document.documentElement.dataset.theme = theme;
  patch(part("theme"), `Theme: ${theme}`);
}

export function nextTheme() {
  const theme = themes[(themes.indexOf(document.documentElement.dataset.theme) + 1) % themes.length];
  remember("pawl-theme", theme);
  showTheme(theme);
}

/** Returns why the page is not live, as a title and advice, or null. */
export function outage() {
  const stale = store.notices.find((notice) => notice.stale);
  if (store.connection === "refused") {
    return ["This page needs the link that pawl ui printed", "The link holds a token, and each run has a new one."];
  }
  if (store.connection === "lost") {
    return ["The connection to pawl ui is lost",
      "What you see may be out of date. Trying again; check that it is still running."];
  }
  return stale ? ["The cluster cannot be read", `What you see may be out of date. Trying again after: ${stale.text}`] : null;
}

export function renderFrame(section) {
  const { scope, connection, notices } = store, trouble = outage();
  for (const tab of document.querySelectorAll("[data-section]")) {
    tab.ariaCurrent = tab.dataset.section === section ? "page" : null;
  }
  patch(part("scope"), scope && [scope.context, scope.namespace && `namespace ${scope.namespace}`].filter(Boolean).join(" · "));
  patch(part("connection"), trouble ? badge("Retrying", "Not live")
    : connection === "live" ? badge("Ready", "Live") : badge("Pending", "Connecting"));
  patch(part("outage"), scope && trouble && el("p.banner.warn", {}, el("b", {}, `${trouble[0]}. `), trouble[1]));
  const limits = notices.filter((notice) => notice.text && !notice.stale).map((notice) => notice.text);
  const forbidden = notices.flatMap((notice) => notice.forbidden ?? []);
  if (forbidden.length > 0) limits.push(`Not shown, since you may not list them: ${forbidden.join(", ")}.`);
  patch(part("notices"), limits.length > 0 && el("p.banner.idle", {}, limits.join(" ")));
}
