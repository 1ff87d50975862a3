// Building and updating elements. Strings only ever become text nodes or attributes' values.

/** `h("a.button", {href, onclick}, "Go")`. The attributes may be left out. */
export const h = (...parts) => build("http://www.w3.org/1999/xhtml", ...parts);
export const svg = (...parts) => build("http://www.w3.org/2000/svg", ...parts);

const handlers = new WeakMap();

function build(namespace, selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS(namespace, tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  const { class: extra, style = {}, ...others } = attributes;
  const className = [...classes, extra].flat().filter(Boolean).join(" ");
  if (className) element.setAttribute("class", className);
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  for (const [name, value] of Object.entries(others)) {
    if (name.startsWith("on")) {
      element[name] = value;
      handlers.set(element, [...(handlers.get(element) ?? []), name]);
    } else if (value != null && value !== false) {
      element.setAttribute(name, value === true ? "" : value);
    }
  }
  element.append(...nodes(children));
  return element;
}

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : new Text(child)));
}

/**
 * Make `parent` show `children`. Elements are reused, which keeps focus and transitions.
 * An element with a `data-key` is reused only for the child with that key, even if others come or
 * go before it, so a focused button never passes to another row.
 */
export function patch(parent, ...children) {
  const wanted = nodes(children);
  const wantedKeys = new Set(wanted.map(keyOf));
  for (const old of [...parent.childNodes]) {
    if (keyOf(old) && !wantedKeys.has(keyOf(old))) old.remove();
  }
  const shown = [...parent.childNodes];
  const shownKeys = new Set(shown.map(keyOf));
  let next = 0;
  for (const node of wanted) {
    const isNew = keyOf(node) && !shownKeys.has(keyOf(node));
    if (isNew || next === shown.length) parent.insertBefore(node, shown[next] ?? null);
    else update(shown[next++], node);
  }
  shown.slice(next).forEach((old) => old.remove());
}

function update(old, node) {
  if (old.nodeName !== node.nodeName || keyOf(old) !== keyOf(node)) old.replaceWith(node);
  else if (node instanceof Element) morph(old, node);
  else if (old.data !== node.data) old.data = node.data;
}

const keyOf = (node) => node.dataset?.key;

function morph(old, node) {
  for (const name of old.getAttributeNames()) {
    if (!node.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The content security policy allows styles through the object model only.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  for (const name of [old, node].flatMap((each) => handlers.get(each) ?? [])) {
    old[name] = node[name];
  }
  handlers.set(old, handlers.get(node));
  patch(old, [...node.childNodes]);
}

/** Run `actions[event.key]` until `signal` aborts, unless the key is meant for a control. */
export function onKeys(actions, signal) {
  const listen = (event) => {
    const { key, target } = event;
    if (!Object.hasOwn(actions, key) || event.ctrlKey || event.metaKey || event.altKey) return;
    if (target.closest("input:not([type=range]), select, textarea, dialog")) return;
    if (key === " " && target.closest("button, summary")) return;
    event.preventDefault();
    actions[key]();
  };
  addEventListener("keydown", listen, { signal });
}
