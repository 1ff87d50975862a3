// Numbers, times and names as people read them. A result's figures come rounded, in its report.

export const NONE = "–";

const formats = new Map();

function format(value, options) {
  if (value == null) return NONE;
  const key = JSON.stringify(options);
  if (!formats.has(key)) {
    formats.set(key, new Intl.NumberFormat("en", { signDisplay: "negative", ...options }));
  }
  return formats.get(key).format(value).replace("-", "−");
}

export const whole = (value) => format(value, { maximumFractionDigits: 0 });
export const percent = (share) => format(share, { style: "percent" });
export const compact = (n) => format(n, { notation: "compact", maximumSignificantDigits: 3 });
export const fixed = (value, digits) =>
  format(value, { minimumFractionDigits: digits, maximumFractionDigits: digits });
export const short = (value) =>
  Math.abs(value) >= 1000 ? whole(value) : format(value, { maximumSignificantDigits: 4 });
export const signed = (value) => (value > 0 ? "+" : "") + short(value);
export const count = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
export const words = (name) => String(name).replaceAll("_", " ");
export const sentence = (name) => words(name).replace(/^./, (first) => first.toUpperCase());

/** A player's name, with the side that it keeps to, if any. */
export const onSide = (label, side) => (side ? `${label} as ${side}` : label);

/** Whether each word that was typed into a filter is in one of `texts`, in upper or lower case. */
export function hasWords(typed, texts) {
  const all = texts.filter(Boolean).join(" ").toLowerCase();
  return typed
    .toLowerCase()
    .split(/\s+/)
    .every((word) => all.includes(word));
}

/** Players' names, numbered where a policy plays itself. */
export function distinct(names) {
  return new Set(names).size === names.length
    ? names
    : names.map((text, i) => `${text} (${i + 1})`);
}

// A name with a prefix, such as `llm:org/model-4.1` or `hf:OWNER/REPO/model.zip`, is no file's.
const FILE = /^(?![a-z]{2,}:).*[/\\].*\.\w+$/;

/** Players' names, without the folder and the extension that all files among them share. */
export function shorten(names) {
  const files = names.filter((text) => FILE.test(text));
  if (!files.length) return { labels: names, folder: "" };
  let folder = files[0].replace(/[^/\\]*$/, "");
  while (!files.every((file) => file.startsWith(folder))) {
    folder = folder.slice(0, -1).replace(/[^/\\]*$/, "");
  }
  const [extension] = files[0].match(/\.\w+$/);
  const end = files.every((file) => file.endsWith(extension)) ? -extension.length : undefined;
  const labels = names.map((text) => (FILE.test(text) ? text.slice(folder.length, end) : text));
  const ambiguous = new Set(labels).size < new Set(names).size;
  return ambiguous ? { labels: names, folder: "" } : { labels, folder };
}

export function ago(time) {
  const minutes = (Date.now() - new Date(time)) / 60_000;
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${Math.floor(minutes)} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return new Date(time).toLocaleDateString("en", { dateStyle: "medium" });
}

const rounded = (value) => (Number.isInteger(value) ? `${value}` : short(value));

/** Any JSON value, briefly. */
export function brief(value, number = rounded) {
  if (Array.isArray(value)) return `[${value.map((item) => brief(item, number)).join(", ")}]`;
  if (typeof value === "number") return number(value);
  if (value?.constructor !== Object) return String(value);
  return Object.entries(value)
    .map(([name, item]) => `${words(name)} ${brief(item, number)}`)
    .join(", ");
}
