// Draws one operation's releases: a card for each, and a line from the release that it comes from.

import { fill, html, svg } from "./dom.js";
import { counted, time } from "./format.js";
import { badge, code, facts, muted, table } from "./widgets.js";

const CARD_PX = { width: 180, height: 92 };
const GAP_PX = { x: 120, y: 24 };
const BEND_PX = 36;
const LABEL_LINE_PX = 15;
const MAX_LABEL_LINES = 3;
const ENTRY_KINDS = ["added", "removed", "moved", "values", "scaled", "retyped", "decimal", "custom"];

/** @typedef {{ release: Release, x: number, y: number, parent?: Place }} Place */

/** @param {Release[]} releases Of one operation, lowest version first. */
export function releaseTree(releases) {
  const places = layOut(releases);
  const width = Math.max(...places.map(({ x }) => x)) + CARD_PX.width;
  const height = Math.max(...places.map(({ y }) => y)) + CARD_PX.height;
  const pinned = releases.reduce((sum, { records }) => sum + records, 0);
  const detail = html("div", { class: "release", "aria-live": "polite" });
  const cards = places.map((place) => card(place, pinned, () => choose(place.release)));

  /** @param {Release} chosen */
  function choose(chosen) {
    cards.forEach((card, at) => (card.ariaPressed = String(places[at].release === chosen)));
    fill(detail, describe(chosen));
  }

  const active = releases.findLast(({ state }) => state === "active");
  const newest = places.find(({ release }) => release === active) ?? places[0];
  choose(newest.release);
  const lines = svg("svg", { width, height, "aria-hidden": "true" }, places.map(edge));
  const canvas = html("div", { class: "canvas scrolls" }, html("div", { class: "tree" }, lines, cards));
  // A long history starts scrolled to the newest active release. The canvas has no width until it is in the page.
  requestAnimationFrame(() => (canvas.scrollLeft = newest.x + CARD_PX.width + GAP_PX.x / 2 - canvas.clientWidth));
  return [canvas, detail];
}

/**
 * A release's highest child continues its row, and each other child starts a new one.
 * @param {Release[]} releases
 */
function layOut(releases) {
  /** @type {Place[]} */
  const places = [];
  let nextRowY = 0;
  /** @param {Place} [parent] */
  const placeChildren = (parent) => {
    const children = releases.filter(({ from }) => from === (parent?.release.version ?? null)).reverse();
    if (!children.length) nextRowY += CARD_PX.height + GAP_PX.y;
    for (const release of children) {
      const place = { release, parent, x: parent ? parent.x + CARD_PX.width + GAP_PX.x : 0, y: nextRowY };
      places.push(place);
      placeChildren(place);
    }
  };
  placeChildren();
  return places;
}

/**
 * @param {Place} place
 * @param {number} pinned The records of the whole operation.
 * @param {() => void} click
 */
function card({ release, x, y }, pinned, click) {
  const share = html("span");
  share.style.width = `${(100 * release.records) / (pinned || 1)}%`;
  const element = html(
    "button",
    { class: `card ${release.state}`, title: release.version, click },
    html("span", { class: "top" }, html("strong", {}, release.version), " ", badge(release.replaced_by ? "replaced" : release.state), " "),
    muted(counted(release.records, "record")),
    html("span", { class: "share" }, share),
  );
  for (const [name, px] of Object.entries({ left: x, top: y, ...CARD_PX })) element.style.setProperty(name, `${px}px`);
  return element;
}

/** @param {Place} place */
function edge({ release, parent, x, y }) {
  if (!parent) return null;
  const [startX, startY, endY] = [parent.x + CARD_PX.width, parent.y + CARD_PX.height / 2, y + CARD_PX.height / 2];
  const bend = `C${startX + BEND_PX} ${startY} ${startX} ${endY} ${startX + BEND_PX} ${endY}`;
  const label = summarize(release).map((line, at, { length }) =>
    svg("text", { x: startX + BEND_PX, y: endY + 6 - (length - at) * LABEL_LINE_PX }, line),
  );
  return svg(
    "g",
    { class: release.incompatible === null ? "edge" : "edge incompatible" },
    svg("path", { class: "line", d: `M${startX} ${startY} ${bend} H${x - 2}` }),
    svg("path", { d: `M${x - 8} ${endY - 5} l6 5 l-6 5` }),
    label,
  );
}

/** @param {Record<string, unknown>} entry */
const kindOf = (entry) => ENTRY_KINDS.find((kind) => kind in entry) ?? "other";

/** @param {Release} release */
function summarize({ incompatible, map }) {
  if (incompatible !== null) return ["incompatible"];
  const lines = [...Map.groupBy(map, kindOf)].map(([kind, { length }]) => `${kind} ×${length}`);
  if (lines.length > MAX_LABEL_LINES) return [counted(map.length, "mapping")];
  return lines.length ? lines : ["same fields"];
}

/** @param {Release} release */
function describe(release) {
  const terms = facts({
    Route: code(release.route),
    Canonicalizer: code(release.canonicalizer),
    Adapter: release.adapter && code(release.adapter),
    Effect: `${release.effect}, revision ${release.revision}`,
    "Replaced by": release.replaced_by,
    "Older clients": release.new_keys,
    "Last expiry": release.last_expires_at_ms !== null && `${time(release.last_expires_at_ms)} UTC`,
  });
  return [
    html("div", {}, html("h3", {}, `Release ${release.version}`), terms),
    release.from && html("div", {}, html("h3", {}, `Mappings from ${release.from}`), mappings(release)),
  ];
}

/** @param {Release} release */
function mappings({ incompatible, map }) {
  if (incompatible !== null) return html("p", { class: "notice warn" }, `Incompatible: ${incompatible}`);
  const text = (/** @type {unknown} */ value) => (typeof value === "string" ? value : JSON.stringify(value));
  /** @param {Record<string, unknown>} entry */
  const terms = (entry) =>
    Object.entries(entry)
      .filter(([name]) => name !== kindOf(entry))
      .map(([name, value]) => [muted(`${name} `), code((name === "legacy_default" ? JSON.stringify : text)(value))]);
  return table(map, "Every field carries over as it is.", {
    Entry: kindOf,
    Field: (entry) => code(text(entry[kindOf(entry)])),
    Terms: terms,
  });
}
