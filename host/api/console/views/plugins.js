// Lists and uploads plugins.

import { get, post } from "../api.js";
import { html } from "../parts/dom.js";
import { number, time } from "../parts/format.js";
import { form, input, row, submit } from "../parts/forms.js";
import { code, heading, href, muted, panel, table } from "../parts/widgets.js";

/** @type {View} */
export async function plugins({ go }) {
  const upload = form(
    async (_, data) => {
      const [{ id, role, is_new: isNew }] = (await post("plugins", /** @type {File} */ (data.get("component"))))
        .plugins;
      go(href("plugins"), isNew ? `Uploaded the ${role} ${id}.` : `The host already has ${id}.`);
    },
    row(
      input("WebAssembly component", "component", { type: "file", accept: ".wasm", required: true }),
      submit("Upload"),
    ),
  );
  const listing = table(await get("plugins"), "There are no plugins.", {
    Name: ({ name }) => code(name),
    Version: ({ version }) => version,
    Role: ({ role }) => role,
    Size: (plugin) => `${number(Math.ceil(plugin.size_bytes / 1024))}\u00a0KiB`,
    "SHA-256": ({ sha256 }) => muted(code(sha256)),
    "Uploaded (UTC)": (plugin) => html("time", {}, time(plugin.uploaded_at_ms)),
  });
  return [
    heading("Plugins", "A name and version belong to one component for ever."),
    panel("Upload a plugin", upload),
    panel("On this host", listing),
  ];
}
