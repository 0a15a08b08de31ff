// The scripts are joined into one module. Trace text reaches the page only as text nodes and attributes.

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function fill(parent, children) {
  const fragment = new DocumentFragment();
  for (const child of children) fragment.append(child);
  parent.replaceChildren(fragment);
  return parent;
}

const STATUS = {
  done: { sign: "✓", word: "done" },
  errored: { sign: "✕", word: "failed" },
  recovered: { sign: "✓", word: "done after failures" },
  unsure: { sign: "!", word: "had failures" },
  running: { sign: "▸", word: "running" },
  paused: { sign: "‖", word: "interrupted" },
  cancelled: { sign: "✕", word: "cancelled" },
  pending: { sign: "○", word: "not run" },
  event: { sign: "◆", word: "event" },
};

function statusSign(status) {
  const sign = element("span", `sign ${status}`, STATUS[status].sign);
  sign.role = "img";
  sign.ariaLabel = STATUS[status].word;
  return sign;
}

const statusBadge = (status) => element("span", `badge ${status}`, STATUS[status].word);

/** When `parent/child` does not fit, the parent gives way first. */
function nodeName(name) {
  const cut = name.lastIndexOf("/") + 1;
  const label = element("span", "name", element("span", "leaf", name.slice(cut)));
  if (cut) label.prepend(element("span", "parent", name.slice(0, cut - 1)), element("span", "slash", "/"));
  label.title = name;
  return label;
}

const count = new Intl.NumberFormat("en").format;
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;
const dollars = new Intl.NumberFormat("en", { minimumFractionDigits: 4, maximumFractionDigits: 4 }).format;

function money(usd) {
  if (usd == null) return "–";
  return `$${usd > 0 && usd < 0.001 ? threeDigits(usd) : dollars(usd)}`;
}

function duration(ms) {
  if (ms == null) return "–";
  if (ms > 0 && ms < 1) return `${threeDigits(ms * 1000)} µs`;
  if (ms < 1000) return `${threeDigits(ms)} ms`;
  if (ms < 120e3) return `${threeDigits(ms / 1000)} s`;
  return ms < 7200e3 ? `${threeDigits(ms / 60e3)} min` : `${threeDigits(ms / 3600e3)} h`;
}

function facts(list, pairs) {
  const known = pairs.filter(([, value]) => value != null);
  return fill(list, known.map(([term, value]) => element("div", "", element("dt", "", term), element("dd", "", value))));
}

/** `actions` maps keys to functions. The browser keeps its own shortcuts. */
function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  });
}

/** Wires a panel's zoom buttons, keys and Ctrl+wheel to `zoomBy(factor, wheelEvent?)` and `fit()`. */
function zoomControls(id, step, zoomBy, fit) {
  const closer = () => zoomBy(step);
  const further = () => zoomBy(1 / step);
  byId(`${id}-in`).onclick = closer;
  byId(`${id}-out`).onclick = further;
  byId(`${id}-fit`).onclick = fit;
  onKeys(byId(id), { "+": closer, "=": closer, "-": further, 0: fit });
  const onWheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoomBy(step ** clamp(-event.deltaY / 100, -1, 1), event);
  };
  byId(id).addEventListener("wheel", onWheel, { passive: false });
}

/** Scrolls to centre a rectangle of the content, on each axis where it is out of sight. */
function reveal(scroller, x, y, width, height) {
  const { scrollLeft, scrollTop, clientWidth, clientHeight } = scroller;
  if (x < scrollLeft || x + width > scrollLeft + clientWidth) scroller.scrollLeft = x + (width - clientWidth) / 2;
  if (y < scrollTop || y + height > scrollTop + clientHeight) scroller.scrollTop = y + (height - clientHeight) / 2;
}
