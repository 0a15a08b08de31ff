const report = JSON.parse(byId("data").textContent);
const { bars, nodes } = report;
const span = bars.reduce((latest, bar) => Math.max(latest, bar.end), 0);
const executions = bars.filter((bar) => bar.status !== "event");
const hasFailed = (bar) => bar.status === "errored" || bar.error != null;

/** Gives each bar its owner and each owner its totals. Returns the rows of the node table. */
function tally() {
  const outside = { name: "(outside nodes)", status: "event" };
  for (const node of [...nodes, outside]) Object.assign(node, { bars: [], runs: 0, failures: 0, tokens: 0 });
  for (const bar of bars) {
    const node = (bar.owner = nodes[bar.node] ?? outside);
    node.bars.push(bar);
    node.runs += bar.status !== "event";
    node.failures += bar.status === "errored";
    for (const key of ["ms", "tokens", "cost"]) if (bar[key] != null) node[key] = (node[key] ?? 0) + bar[key];
  }
  return outside.bars.length ? [...nodes, outside] : nodes;
}

/** Ties a subgraph's executions to those that ran them, and adds up what was spent below each. */
function linkSubgraphs() {
  for (const bar of bars) {
    bar.parent = bars[bar.parent];
    if (bar.parent) (bar.parent.children ??= []).push(bar);
  }
  for (const bar of bars) {
    for (let above = bar.parent; above; above = above.parent) {
      for (const holder of [above, above.owner]) {
        holder.below ??= {};
        for (const key of ["tokens", "cost"]) if (bar[key] != null) holder.below[key] = (holder.below[key] ?? 0) + bar[key];
      }
    }
  }
}

function runOutcome() {
  // The nodes alone do not show a pause between them, or a run that was cut short.
  if (report.outcome === "cancelled") return "cancelled";
  if (report.outcome !== "completed" && Object.hasOwn(OUTCOME_STATUS, report.outcome)) return OUTCOME_STATUS[report.outcome];
  if (!report.recovery) {
    return ["errored", "running", "paused", "done"].find((status) => nodes.some((n) => n.status === status));
  }
  if (executions.some((bar) => bar.status === "running" && !bar.parent)) return "running";
  const isPaused = (node) => node.status === "paused" || node.bars.at(-1)?.status === "paused";
  return nodes.some(isPaused) ? "paused" : report.recovery;
}

function showHeader() {
  const failures = executions.filter((bar) => bar.status === "errored").length;
  const about = [
    `run ${report.run}`,
    report.thread && report.thread !== report.run && `thread ${report.thread}`,
    report.actor != null && `by ${report.actor}`,
    utc(report.began),
    report.stopped && `stopped: ${report.stopped}`,
  ];
  byId("title").textContent = report.graph;
  byId("outcome").append(statusBadge(runOutcome() ?? "pending"));
  byId("subtitle").textContent = byId("subtitle").title = about.filter(Boolean).join(" · ");
  facts(byId("totals"), [
    ["Wall time", duration(span)],
    ["Executions", count(executions.length)],
    ["Failed", count(failures)],
    ["Tokens", count(report.tokens)],
    ["Of which estimated", report.estimated && count(report.estimated)],
    ["Cost", money(report.cost)],
  ]);
}

const tableRows = tally();
linkSubgraphs();
const mostTokens = tableRows.reduce((most, node) => Math.max(most, node.tokens), 1);
const cell = (text) => element("span", "number", text);

function nodeRow(node) {
  const label = element("span", "label", statusSign(node.status), nodeName(node.name));
  const graph = report.graphs[node.graph];
  if (node.below?.tokens) label.append(element("small", "", `+ ${count(node.below.tokens)} tok in its subgraph`));
  else if (report.graphs.length > 1 && graph && graph.host == null) label.append(element("small", "", graph.title));
  const tokens = element("span", "number share", node.tokens ? count(node.tokens) : "–");
  tokens.style.setProperty("--share", `${(100 * node.tokens) / mostTokens}%`);
  const runs = cell(node.runs ? count(node.runs) : "–");
  return element("div", "node-row", label, runs, cell(duration(node.ms)), tokens, cell(money(node.cost)));
}

function executionRow(bar) {
  const label = element("span", "label", statusSign(bar.status), nodeName(bar.name));
  if (bar.parent) label.append(element("small", "", `in #${bar.parent.step}`));
  const measure = bar.status === "event" ? bar.phase : duration(bar.ms);
  return element("div", "execution-row", label, cell(`#${bar.step}`), cell(measure));
}

// The node that the list of executions is narrowed to, and the execution on show.
let scope, current;

function filterExecutions() {
  const query = byId("search").value.toLowerCase();
  const onlyFailed = byId("failed").checked;
  const textOf = (event) => [event.name, event.error, event.writes, event.inner?.map(textOf)].join("\n");
  const matches = (bar) => !query || (bar.text ??= textOf(bar).toLowerCase()).includes(query);
  const listed = (scope?.bars ?? bars).filter((bar) => (!onlyFailed || hasFailed(bar)) && matches(bar));
  executionList.show(listed);
  const events = listed.filter((bar) => bar.status === "event").length;
  const outOf = listed.length < bars.length ? ` of ${count(executions.length)}` : "";
  const andEvents = events ? ` + ${count(events)} ${events > 1 ? "events" : "event"}` : "";
  byId("shown").textContent = count(listed.length - events) + outOf + andEvents;
  byId("scope").hidden = !scope;
  byId("scope").replaceChildren(nodeName(scope?.name ?? ""), "✕");
  return listed;
}

function chooseBar(bar) {
  current = bar;
  const node = bar?.owner ?? scope;
  graph.select(node);
  nodeList.select(node);
  executionList.select(bar);
  timeline.select(bar, scope);
  showDetails(bar, node, executionLink);
}

function executionLink(bar) {
  const link = element("button", "execution-row", ...executionRow(bar).children);
  link.onclick = () => {
    narrowTo(undefined, bar);
    byId("details").focus();
  };
  return link;
}

function refresh() {
  const listed = filterExecutions();
  chooseBar(listed.includes(current) ? current : (listed.find((bar) => bar.status === "errored") ?? listed[0]));
}

function narrowTo(node, bar) {
  [scope, current] = [node, bar];
  byId("search").value = "";
  byId("failed").checked = false;
  refresh();
}

function showColumns() {
  const columns = { Node: null, Runs: "runs", Time: "ms", Tokens: "tokens", Cost: "cost" };
  const buttons = Object.entries(columns).map(([title, key]) => {
    const button = element("button", key ? "number" : "", title);
    button.title = key ? "Sort, largest first" : "Sort as declared";
    button.ariaPressed = !key;
    button.onclick = () => {
      for (const other of buttons) other.ariaPressed = other === button;
      nodeList.show(key ? tableRows.toSorted((a, b) => (b[key] ?? 0) - (a[key] ?? 0)) : tableRows);
    };
    return button;
  });
  fill(byId("columns"), buttons);
}

showHeader();
showStory(report);
showColumns();
const graph = createGraph(report, narrowTo);
const timeline = createTimeline(bars, span, report.atOnce, (bar) => narrowTo(undefined, bar));
const nodeList = createList(byId("nodes"), nodeRow, narrowTo);
const executionList = createList(byId("executions"), executionRow, chooseBar);
const widen = () => narrowTo(undefined, current);
byId("search").oninput = byId("failed").onchange = refresh;
byId("scope").onclick = widen;
onKeys(document, { Escape: widen });
nodeList.show(tableRows);
refresh();
