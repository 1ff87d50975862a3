// Buttons that download an episode as a video.

import { open } from "../core/api.js";
import { h } from "../core/dom.js";
import { path } from "../core/links.js";
import { confirmed } from "./dialogs.js";
import { icon } from "./icons.js";
import { problem } from "./states.js";

/** The file is fetched and not linked to, so that the page can show the wait, and any refusal. */
export function videoButtons(job, episode) {
  const download = async (format, button) => {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    try {
      const address = path`v1/jobs/${job.id}/episodes/${episode}/video`;
      await save(await open(address, { query: { format }, patient: false }));
    } catch (error) {
      confirmed(`No video of episode ${episode}`, problem(error));
    }
    button.ariaBusy = null;
  };
  return ["mp4", "gif"].map((format) =>
    h(
      "button.video",
      { onclick: ({ currentTarget }) => download(format, currentTarget) },
      icon("download"),
      h("span.spinner"),
      format.toUpperCase(),
    ),
  );
}

async function save(response) {
  const [, download] = response.headers.get("Content-Disposition").match(/filename="(.*)"/);
  const href = URL.createObjectURL(await response.blob());
  h("a", { href, download }).click();
  URL.revokeObjectURL(href);
}
