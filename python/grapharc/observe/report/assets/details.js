const ITEMS_PER_PAGE = 100;

/** Indents JSON without parsing it, which would round large integers. A string is shown bare. */
function readable(json) {
  if (json.startsWith('"')) return JSON.parse(json) || json;
  if (json.length <= 44) return json;
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(depth)}`;
  return json.replace(/"(?:[^"\\]|\\.)*"|\[\]|\{\}|[[\]{}]|, /g, (token) => {
    if (token === ", ") return `,${newLine()}`;
    if (token.length > 1) return token;
    const opens = "[{".includes(token);
    depth += opens ? 1 : -1;
    return opens ? token + newLine() : newLine() + token;
  });
}

/** Laying out megabytes of text takes seconds, so the rest of a long value waits for a click. */
function valueBlock(text, limit = 20000) {
  const block = element("pre", "", text.slice(0, limit));
  if (text.length > limit) {
    const more = element("button", "", `Show all ${count(text.length)} characters`);
    more.onclick = () => block.replaceChildren(text);
    block.append("\n", more);
  }
  return block;
}

function eventBody(event) {
  const body = element("div", "", facts(element("dl"), [
    ["Step", event.step],
    ["Attempt", event.attempt],
    ["Start", event.start == null ? null : `+${duration(event.start)}`],
    ["Time", event.ms == null ? null : duration(event.ms)],
    ["Tokens", event.tokens && count(event.tokens)],
    ["Of which estimated", event.estimated && count(event.estimated)],
    ["Cost", event.cost == null ? null : money(event.cost)],
    ["Subgraph tokens", event.below?.tokens && count(event.below.tokens)],
    ["Subgraph cost", event.below?.cost == null ? null : money(event.below.cost)],
    ["Model", event.model],
  ]));
  if (event.error != null) body.append(element("h3", "", "Error"), element("pre", "error", event.error));
  for (const [title, values] of [["Was answered", event.answers], ["Asked", event.questions]]) {
    if (values) body.append(element("h3", "", title), ...values.map((json) => valueBlock(readable(json))));
  }
  if (event.writes) body.append(element("h3", "", event.phase === "end" ? "Writes" : "Data"));
  else if (event.phase === "end") body.append(element("p", "note", "Wrote nothing."));
  for (const [key, json] of event.writes ?? []) body.append(element("h4", "", key), valueBlock(readable(json)));
  return body;
}

function innerEvent(event) {
  const fold = element("details", "", element("summary", "", `${event.phase} · ${event.name}`));
  fold.addEventListener("toggle", () => fold.append(eventBody(event)), { once: true });
  return fold;
}

function appendPaged(parent, items, render) {
  parent.append(...items.slice(0, ITEMS_PER_PAGE).map(render));
  const rest = items.slice(ITEMS_PER_PAGE);
  if (!rest.length) return;
  const more = parent.appendChild(element("button", "", `${count(rest.length)} more`));
  more.onclick = () => {
    more.remove();
    appendPaged(parent, rest, render);
  };
}

function showDetails(bar, node, linkTo) {
  const panel = byId("details");
  const heading = (name, badge) => element("h2", "", element("bdi", "", name), badge);
  panel.scrollTop = 0;
  if (bar) {
    const badge = bar.status === "event" ? element("span", "badge event", bar.phase) : statusBadge(bar.status);
    panel.replaceChildren(heading(bar.name, badge), eventBody(bar));
    const links = (id, title, linked) => {
      const list = Object.assign(element("div", "", element("h3", "", title)), { id });
      appendPaged(list, linked, linkTo);
      panel.querySelector("dl").after(list);
    };
    if (bar.children) links("children", "Its subgraph ran", bar.children);
    if (bar.parent) links("parent", "Run by", [bar.parent]);
    if (bar.inner) {
      panel.append(element("h3", "", "Inside this node"));
      appendPaged(panel.appendChild(element("div")), bar.inner, innerEvent);
    }
  } else if (node && !node.bars.length) {
    panel.replaceChildren(heading(node.name, statusBadge(node.status)), element("p", "note", "This node did not run."));
  } else {
    panel.replaceChildren(element("p", "note", "No execution to show."));
  }
}
