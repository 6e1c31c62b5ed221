// The messages that are no longer tried, by subscriber.

import { get, post } from "../api.js";
import { html } from "../parts/dom.js";
import { counted, time } from "../parts/format.js";
import { form, row, submit } from "../parts/forms.js";
import { code, empty, facts, heading, href, muted, panel, table } from "../parts/widgets.js";

const MAX_SHOWN = 100;

/** @type {View} */
export async function deadLetters({ go }) {
  const [subscribers, letters] = await Promise.all([
    get("subscribers"),
    get("subscribers/dead-letters", { limit: MAX_SHOWN }),
  ]);
  const panels = subscribers.map(({ name, topic, url, lag_ms: lagMs }) => {
    const own = letters.filter(({ subscriber }) => subscriber === name);
    /** @param {Fields} fields */
    const redeliver = async ({ message_id }) => {
      const { count } = await post("subscribers/redeliver", { name, message_id });
      go(href("dead-letters"), `${counted(count, "message")} will be sent to ${name} again.`);
    };
    const isCut = own.length === MAX_SHOWN;
    const all = row(submit("Redeliver all"), isCut && muted(`That includes any beyond the ${MAX_SHOWN} shown.`));
    return panel(
      name,
      facts({ Topic: code(topic), URL: code(url), Lag: counted(Math.round(lagMs / 1000), "second") }),
      form(redeliver, listing(own), own.length > 0 && all),
    );
  });
  return [
    heading("Dead letters", "Webhooks that are no longer tried. A redelivered message keeps its id."),
    panels.length ? panels : panel("Subscribers", empty("There are none. Add one with canonhost subscriber add.")),
  ];
}

/** @param {DeadLetter[]} letters */
const listing = (letters) =>
  table(letters, "This subscriber has no dead letters.", {
    Message: (letter) => code(letter.message_id),
    "Created (UTC)": (letter) => html("time", {}, time(letter.created_at_ms)),
    Tries: ({ tries }) => String(tries),
    "Last error": (letter) => letter.last_error,
    Action: ({ message_id: id }) =>
      html("button", { name: "message_id", value: id, "aria-label": `Redeliver ${id}` }, "Redeliver"),
  });
