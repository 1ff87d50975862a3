// Finding the checkpoints among some files, and uploading each with what belongs to it.

import { ApiError, json, post } from "./api.js";
import { stringify } from "./json.js";

const AT_ONCE = 4;
const HEAD_BYTES = { yml: 65_536, pkl: 200 };
const lanes = Array.from({ length: AT_ONCE }, () => Promise.resolve());

/** The gateway reads the names as the command line would read a folder. Nothing is stored yet. */
export async function survey(files, pattern) {
  const listed = await Promise.all(
    files.map(async ({ path, file }) => {
      const bytes = HEAD_BYTES[path.split(".").at(-1)];
      return { path, head: bytes ? await file.slice(0, bytes).text() : "" };
    }),
  );
  const found = await post("v1/folders", { files: listed, pattern });
  const byPath = new Map(files.map(({ path, file }) => [path, file]));
  return { ...found, checkpoints: found.checkpoints.map((each) => new Checkpoint(each, byPath)) };
}

class Checkpoint {
  /** The stored policy, or the error that refused it. Both are null while it uploads. */
  stored = null;
  error = null;

  constructor(found, byPath) {
    this.found = found;
    this.name = found.path;
    this.file = byPath.get(found.path);
    this.statistics = byPath.get(found.statistics);
  }

  /** Store it with `given` options, which win over those found beside it. Never rejects. */
  send(given) {
    this.stored = this.error = null;
    const isLatest = () => this.upload === upload;
    const upload = (this.upload = lanes
      .shift()
      .then(() => isLatest() && this.#store(given))
      .then(
        (stored) => isLatest() && (this.stored = stored),
        (error) => isLatest() && (this.error = error),
      ));
    lanes.push(upload);
    return upload;
  }

  /** As a request names it. Throws if it was refused. */
  async entrant() {
    while (!this.stored && !this.error) await this.upload;
    if (this.error) throw this.error;
    return { policy: this.stored.id, name: this.name, step: this.found.step ?? this.stored.step };
  }

  #store(given) {
    const { options, error } = this.found;
    const cured = error?.option === "vecnormalize" && (this.statistics || given.allow_unnormalized);
    if (error && !cured) throw new ApiError(error.message, 422, error.option);
    const body = new FormData();
    body.append("options", stringify({ ...options, ...given }));
    body.append("file", this.file);
    if (this.statistics) body.append("vecnormalize", this.statistics);
    const query = { source: this.name };
    return json("v1/policies", { method: "POST", query, body, patient: false });
  }
}
