// Stacked bars of executions, replays and conflicts. The pointer or the arrow keys pick one bar to read.

import { fill, html, svg } from "./dom.js";
import { clock, number } from "./format.js";

const SERIES = /** @type {const} */ ([
  ["executed", "Executions"],
  ["replayed", "Replays"],
  ["conflicts", "Conflicts"],
]);
const SAMPLE_MS = 10_000;
const MIN_BARS = 30;

export function activityChart() {
  /** @type {Sample[]} */
  let samples = [];
  /**
   * Counted back from the newest sample.
   * @type {number | null}
   */
  let picked = null;
  const slots = () => Math.max(samples.length, MIN_BARS);
  const totals = html("div", { class: "totals" });
  const [yAxis, xAxis] = ["y-axis", "x-axis"].map((name) => html("div", { class: name, "aria-hidden": "true" }));
  const bars = svg("svg", { preserveAspectRatio: "none", "aria-hidden": "true" });
  const plot = html(
    "div",
    { class: "plot", tabindex: 0, role: "group", "aria-label": "Bars; use the arrow keys" },
    bars,
  );

  function draw() {
    const top = axisTop(Math.max(...samples.map((sample) => sample.executed + sample.replayed + sample.conflicts)));
    const newest = samples.length - 1;
    bars.setAttribute("viewBox", `0 0 ${slots()} ${top}`);
    fill(
      bars,
      samples.map((sample, at) => bar(sample, slots() - samples.length + at, top, newest - at === picked)),
    );
    fill(
      yAxis,
      [top, top / 2, 0].map((count) => html("span", {}, number(count))),
    );
    fill(
      xAxis,
      [1, 0.5, 0].map((ago) => html("span", {}, clock(samples[newest].at_ms - ago * slots() * SAMPLE_MS))),
    );
    const one = picked === null ? null : samples[newest - picked];
    const period = one ? `The bar up to ${clock(one.at_ms)} UTC` : "This host, in bars of 10 seconds";
    fill(totals, sums(one ? [one] : samples), html("p", { class: "muted" }, period));
  }

  /** @param {number | null} back */
  function pick(back) {
    picked = back === null ? null : Math.min(Math.max(back, 0), samples.length - 1);
    draw();
  }

  plot.addEventListener("pointermove", ({ clientX }) => {
    const { right, width } = plot.getBoundingClientRect();
    pick(Math.floor(((right - clientX) / width) * slots()));
  });
  plot.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: 1, ArrowRight: -1 }[event.key];
    if (!step || event.altKey || event.metaKey) return;
    event.preventDefault();
    totals.ariaLive = "polite";
    pick(picked === null ? 0 : picked + step);
  });
  for (const leaving of ["pointerleave", "blur"]) {
    plot.addEventListener(leaving, () => {
      totals.ariaLive = null;
      pick(null);
    });
  }

  return {
    element: html("div", { class: "chart" }, totals, yAxis, plot, xAxis),
    /** @param {Sample[]} latest Oldest first, and never empty. */
    update(latest) {
      samples = latest;
      pick(picked);
    },
  };
}

/**
 * A round number, whose half is whole.
 * @param {number} highest
 */
function axisTop(highest) {
  const step = 2 * 10 ** Math.floor(Math.log10(Math.max(highest / 4, 1)));
  return step * Math.max(Math.ceil(highest / step), 1);
}

/**
 * @param {Sample} sample
 * @param {number} slot
 * @param {number} top
 * @param {boolean} isPicked
 */
function bar(sample, slot, top, isPicked) {
  let y = top;
  const parts = SERIES.map(([name]) => {
    y -= sample[name];
    return sample[name] > 0 && svg("rect", { class: name, x: slot + 0.14, width: 0.72, y, height: sample[name] });
  });
  return [isPicked && svg("rect", { class: "picked", x: slot, width: 1, height: top }), parts];
}

/** @param {Sample[]} samples */
const sums = (samples) =>
  SERIES.map(([name, label]) => {
    const sum = samples.reduce((sum, sample) => sum + sample[name], 0);
    return html("div", { class: `total ${name}` }, html("span", {}, label), " ", html("strong", {}, number(sum)));
  });
