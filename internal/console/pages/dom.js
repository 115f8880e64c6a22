// Building and updating elements. A string always becomes a text node, never markup.

/** @typedef {Node|string|number|false|null|undefined} Leaf */
/** @typedef {Leaf|(Leaf|unknown[])[]} Child a leaf, or lists of them to any depth */

/** @param {Child[]} children @returns {(Node|string)[]} */
const present = (children) => /** @type {any[]} */ (children).flat(Infinity).filter((c) => c !== false && c != null && c !== "");

/** @param {Element} element @param {string[]} classes @param {any[]} rest */
function build(element, classes, rest) {
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) Object.assign(element, { [name]: value });
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.some(Boolean)) element.classList.add(...classes.filter(Boolean));
  element.append(...present(rest));
  return element;
}

/**
 * Makes an element: h("a.quiet", {href}, "text").
 * @param {string} tag with its classes @param {...(Record<string, unknown>|Child)} rest attributes, if any, then children
 * @returns {any}
 */
export function h(tag, ...rest) {
  const [name, ...classes] = tag.split(".");
  return build(document.createElement(name), classes, rest);
}

/** Is h for SVG. @param {string} tag @param {...(Record<string, unknown>|Child)} rest @returns {any} */
export function svg(tag, ...rest) {
  const [name, ...classes] = tag.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", name), classes, rest);
}

/** Replaces an element's children. @param {Element} parent @param {...Child} children */
export const fill = (parent, ...children) => parent.replaceChildren(...present(children));

/**
 * Makes an element's children look like the given ones by changing only what differs, so that
 * focus, selection, typed text and open details survive each refresh.
 * @param {Element} parent @param {...Child} children
 */
export function patch(parent, ...children) {
  const wanted = present(children).map((c) => (c instanceof Node ? c : new Text(c)));
  const have = [...parent.childNodes];
  wanted.forEach((next, i) => {
    const old = have[i];
    if (!old) parent.append(next);
    else if (old.nodeName !== next.nodeName || keyOf(old) !== keyOf(next)) old.replaceWith(next);
    else if (old instanceof Element) update(/** @type {HTMLElement} */ (old), /** @type {HTMLElement} */ (next));
    else if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
  });
  have.slice(wanted.length).forEach((old) => old.remove());
}

/** @param {Node} node */
const keyOf = (node) => node instanceof Element && node.getAttribute("data-key");

/** @param {HTMLElement} old @param {HTMLElement} next */
function update(old, next) {
  for (const name of old.getAttributeNames()) if (name !== "open" && name !== "aria-busy" && !next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  old.onclick = next.onclick;
  old.onsubmit = next.onsubmit;
  old.onchange = next.onchange;
  patch(old, ...next.childNodes);
}
