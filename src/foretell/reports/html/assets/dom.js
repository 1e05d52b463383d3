// Elements and figures. Strings enter the page as text nodes only, so no name can become markup.

const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "width%")
      element.style.width = `${value}%`; // the policy bars style attributes
    else if (value != null) element.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS(byId("canvas").namespaceURI, tag), attributes, children);
}

const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 }).format;
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const rounded = (x) => (x >= 9.95 ? whole(x) : x.toFixed(x >= 0.995 ? 1 : 2));
const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const clamped = (x, low, high) => Math.max(low, Math.min(high, x));

// The same units as the text report's.
function duration(seconds) {
  if (seconds === 0) return "0";
  if (seconds >= 7200) return `${rounded(seconds / 3600)} h`;
  if (seconds >= 120) return `${rounded(seconds / 60)} min`;
  if (seconds >= 0.1) return `${rounded(seconds)} s`;
  return seconds >= 1e-3 ? `${rounded(seconds * 1e3)} ms` : `${rounded(seconds * 1e6)} µs`;
}

function memory(bytes) {
  const power = clamped(Math.floor(Math.log10(bytes || 1) / 3), 0, 5);
  return power ? `${rounded(bytes / 1000 ** power)} ${" kMGTP"[power]}B` : `${whole(bytes)} B`;
}

// Round values between two ends, about `count` of them.
function ticks(low, high, count) {
  const rough = (high - low) / Math.max(1, count);
  if (!(rough > 0)) return [];
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

const heatLevel = (share) => [0.002, 0.01, 0.05, 0.15, 0.4].filter((x) => share >= x).length;

function bar(share, kind = "") {
  const width = share > 0.002 ? Math.min(100 * share, 100) : 0;
  return html("div", { class: width ? `bar ${kind}` : "bar none", "width%": width });
}

// Unlike scrollIntoView, this leaves the page, and a notebook around it, where they are.
function scrollWithin(pane, element) {
  const outer = pane.getBoundingClientRect();
  const inner = element.getBoundingClientRect();
  if (inner.top < outer.top + 30 || inner.bottom > outer.bottom) {
    pane.scrollTop += inner.top - outer.top - outer.height / 2;
  }
}
