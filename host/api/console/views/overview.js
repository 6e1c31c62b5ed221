// Recent answers, and each operation's release tree.

import { get } from "../api.js";
import { activityChart } from "../parts/chart.js";
import { fill, html } from "../parts/dom.js";
import { releaseTree } from "../parts/tree.js";
import { empty, failure, heading, panel } from "../parts/widgets.js";

const REFRESH_MS = 5_000;

/** @type {View} */
export async function overview({ signal }) {
  const [samples, releases] = await Promise.all([get("activity"), get("releases")]);
  const chart = activityChart();
  const trouble = html("div", { class: "feedback" });
  chart.update(samples);

  async function refresh() {
    if (signal.aborted) return;
    if (!document.hidden)
      fill(
        trouble,
        await get("activity")
          .then(chart.update)
          .then(() => null, failure),
      );
    setTimeout(refresh, REFRESH_MS);
  }
  setTimeout(refresh, REFRESH_MS);

  const operations = [...Map.groupBy(releases, (release) => release.operation)];
  return [
    heading("Overview"),
    panel("Activity", chart.element, trouble),
    operations.map(([name, releases]) => panel(name, releaseTree(releases))),
    !operations.length && panel("Releases", empty("There are none yet. Publish a project with canonhost apply.")),
  ];
}
