// Finding the checkpoints among some files, and uploading each with what belongs to it.

import { ApiError, json, post } from "./api.js";
import { stringify } from "./json.js";

const AT_ONCE = 4;
const CONFIG_BYTES = 65_536;
const START_BYTES = 300;
const KNOWN_BY_NAME = /\.(zip|pth?|onnx|safetensors|txt|log|csv|json|png|jpg|gif|mp4)$/i;
const lanes = Array.from({ length: AT_ONCE }, () => Promise.resolve());

/** The gateway reads the names as the command line would read a folder. Nothing is stored yet. */
export async function survey(files, pattern) {
  const byPath = new Map(files.map(({ path, file }) => [path, file]));
  const twin = files.find(({ path, file }) => byPath.get(path) !== file);
  if (twin) {
    throw new ApiError(`Two of these are called ${twin.path}. Drop them one at a time.`, 422);
  }
  const found = await post("v1/folders", { files: await Promise.all(files.map(listed)), pattern });
  return { ...found, checkpoints: found.checkpoints.map((each) => new Checkpoint(each, byPath)) };
}

/** Trainers save under any name, so the gateway may need a file's first bytes to tell what it is. */
async function listed({ path, file }) {
  if (path.endsWith(".yml")) return { path, head: await file.slice(0, CONFIG_BYTES).text() };
  if (KNOWN_BY_NAME.test(path)) return { path };
  const start = new Uint8Array(await file.slice(0, START_BYTES).arrayBuffer());
  return { path, start: btoa(String.fromCharCode(...start)) };
}

class Checkpoint {
  /** The stored policy, or the error that refused it. Both are null while it uploads. */
  stored = null;
  error = null;

  constructor(found, byPath) {
    this.found = found;
    this.name = found.path;
    this.files = (found.files ?? [found.path]).map((path) => ({ path, file: byPath.get(path) }));
    this.statistics = byPath.get(found.statistics);
  }

  /** Use statistics that the user chose, in place of any that were found. */
  useStatistics(file) {
    this.statistics = file;
    Object.assign(this.found.options, { found_statistics: false, shared_statistics: false });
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
    const { path, error } = this.found;
    // As on the command line, a loader gets its checkpoint and nothing that lies beside it.
    const { step, found_statistics: isFound } = this.found.options;
    const options = given.loader ? { step } : this.found.options;
    const statistics = given.loader && isFound ? null : this.statistics;
    const cured = error?.option === "vecnormalize" && (statistics || given.allow_unnormalized);
    if (error && !cured && !given.loader) throw new ApiError(error.message, 422, error.option);
    const body = new FormData();
    body.append("options", stringify({ ...options, ...given }));
    body.append("file", new Blob(this.files.map(({ file }) => file)));
    if (this.found.files) {
      const sizes = this.files.map((each) => [each.path.replace(`${path}/`, ""), each.file.size]);
      body.append("folder", stringify(Object.fromEntries(sizes)));
    }
    if (statistics) body.append("vecnormalize", statistics);
    const query = { source: path };
    return json("v1/policies", { method: "POST", query, body, patient: false });
  }
}
