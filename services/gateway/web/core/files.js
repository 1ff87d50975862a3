// Files that are dropped or chosen, each as `{path, file}`. Folders are read to their last file.

import { h } from "./dom.js";

/** `take` is called at once, with a promise of the files, so that Start can wait for them. */
export function acceptDrops(element, take) {
  const hover = (over) => (event) => {
    event.preventDefault();
    event.stopPropagation();
    element.classList.toggle("dropping", over);
  };
  element.ondragover = hover(true);
  element.ondragleave = hover(false);
  element.ondrop = (event) => {
    hover(false)(event);
    const items = [...event.dataTransfer.items].filter(({ kind }) => kind === "file");
    const found = items.map((item) => {
      const entry = item.webkitGetAsEntry();
      return entry?.isDirectory ? below(entry) : withPath(item.getAsFile());
    });
    if (found.length) take(Promise.all(found).then((files) => files.flat()));
  };
}

/** A hidden input, whose `click()` opens the browser's dialog for files or for one folder. */
export function fileInput(take, { folder = false, multiple = true } = {}) {
  const input = h("input", { type: "file", multiple, hidden: true, webkitdirectory: folder });
  input.onchange = (event) => {
    event.stopPropagation();
    if (input.files.length) take([...input.files].map(withPath));
    input.value = "";
  };
  return input;
}

const withPath = (file) => ({ path: file.webkitRelativePath || file.name, file });

async function below(entry) {
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    return [{ path: entry.fullPath.slice(1), file }];
  }
  const [reader, entries] = [entry.createReader(), []];
  const next = () => new Promise((resolve, reject) => reader.readEntries(resolve, reject));
  for (let page; (page = await next()).length;) entries.push(...page);
  return (await Promise.all(entries.map(below))).flat();
}
