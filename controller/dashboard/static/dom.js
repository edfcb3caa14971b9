// Building and updating the page. Strings only ever become text nodes or attribute values, never markup.

const svgTags = new Set(['svg', 'path', 'line', 'rect', 'title']);

// h makes an element. The tag may carry classes, as in "div.card.wide". Children that are false or nullish are left out.
export function h(tag, ...children) {
  const [name, ...classes] = tag.split('.');
  const element = svgTags.has(name) ? document.createElementNS('http://www.w3.org/2000/svg', name) : document.createElement(name);
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    if (key.startsWith('on')) element[key] = value;
    else setAttribute(element, key, value === true ? '' : value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child !== false && child != null && child !== '');

function setAttribute(element, key, value) {
  if (key === 'style') element.style.cssText = value; // the content security policy refuses the attribute
  else element.setAttribute(key, value);
}

const handlers = ['onclick', 'onkeydown', 'onblur', 'onpointerdown', 'onpointermove', 'onpointerleave'];

// render gives parent these children, and changes only what differs, so that focus, selection and scrolling survive a refresh.
export function render(parent, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : document.createTextNode(child)));
  const shown = [...parent.childNodes];
  wanted.forEach((next, i) => (shown[i] ? morph(shown[i], next) : parent.append(next)));
  shown.slice(wanted.length).forEach((node) => node.remove());
}

function morph(node, next) {
  if (node.nodeName !== next.nodeName) return node.replaceWith(next);
  if (node instanceof Text) {
    if (node.data !== next.data) node.data = next.data;
    return;
  }
  for (const key of node.getAttributeNames()) {
    if (!next.hasAttribute(key) && key !== 'open') node.removeAttribute(key); // "open" is the reader's
  }
  for (const { name, value } of next.attributes) {
    if (node.getAttribute(name) !== value) setAttribute(node, name, value);
  }
  for (const handler of handlers) node[handler] = next[handler];
  render(node, ...next.childNodes);
}
