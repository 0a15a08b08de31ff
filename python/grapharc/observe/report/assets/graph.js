const EDGE_WORDS = { static: "edge", conditional: "route", fanout: "fan-out", join: "join", observed: "order seen" };
const HEADING_HEIGHT = 32;

function svgElement(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

function nodeCaption(node) {
  if (!node.runs) return STATUS[node.status].word;
  const parts = [
    node.runs > 1 && `×${count(node.runs)}`,
    node.failures > 0 && node.runs > 1 && `${count(node.failures)} failed`,
    node.ms == null ? STATUS[node.status].word : duration(node.ms),
    node.tokens > 0 && `${count(node.tokens)} tok`,
    node.below?.tokens > 0 && `+${count(node.below.tokens)} tok`,
  ];
  return parts.filter(Boolean).slice(0, 3).join(" · ");
}

function showLegend(graphs) {
  const kinds = new Set(graphs.flatMap((graph) => graph.edges.map((edge) => edge.kind)));
  const keys = [...kinds].map((kind) => {
    const sample = svgElement("svg", { width: 24, height: 8 });
    sample.append(svgElement("path", { class: `edge ${kind}`, d: "M0 4H24" }));
    return element("span", "", sample, EDGE_WORDS[kind]);
  });
  fill(byId("legend"), keys);
}

/** Stacks the graphs on one stage, each box and edge in the stage's coordinates. */
function stackGraphs(graphs) {
  const width = graphs.reduce((widest, graph) => Math.max(widest, graph.width), 1);
  const boxes = [];
  const edges = [];
  let height = 0;
  for (const graph of graphs) {
    const left = Math.round((width - graph.width) / 2);
    if (graphs.length > 1) {
      boxes.push({ heading: graph.title, host: graph.host, rect: [0, height, width, HEADING_HEIGHT] });
      height += HEADING_HEIGHT;
    }
    const own = graph.boxes.map(({ rect: [x, y, ...size], ...box }) => {
      return { ...box, rect: [x + left, y + height, ...size], before: [], after: [] };
    });
    for (const { from, to, kind, path } of graph.edges) {
      const [source, target] = [own[from], own[to]];
      if (target.node != null) source.after.push(target);
      if (source.node != null) target.before.push(source);
      const ends = [source.rect[1], target.rect[1]];
      const [top, bottom] = [Math.min(...ends), Math.max(...ends)];
      edges.push({ kind, path, top, bottom, shift: `translate(${left} ${height})` });
    }
    for (const box of own) boxes.push(box);
    height += graph.height;
  }
  return { width, height, boxes, edges };
}

/** The drawing. Only the part near the viewport is in the document. */
function createGraph({ graphs, nodes }, onChoose) {
  const scroller = byId("graph");
  const stage = byId("stage");
  const { width, height, boxes, edges } = stackGraphs(graphs);
  const inOrder = boxes.filter((box) => box.node != null);
  inOrder.sort((a, b) => a.rect[1] - b.rect[1] || a.rect[0] - b.rect[0]);
  const boxOf = new Map(inOrder.map((box) => [nodes[box.node], box]));
  const lines = svgElement("svg", { width, height, "aria-hidden": true });
  const sheet = stage.appendChild(element("div", "sheet", lines));
  let scale = 1;
  let chosen;

  function subgraphHeading(host) {
    const heading = element("button", "heading", `↳ inside ${host.name}`);
    heading.onclick = () => onChoose(host);
    return heading;
  }

  const hostOf = (node) => nodes[graphs[node?.graph]?.host];
  const areRelated = (a, b) => Boolean(a && b) && (hostOf(a) === b || hostOf(b) === a);

  function boxElement(box) {
    const node = nodes[box.node];
    const made =
      box.host != null
        ? subgraphHeading(nodes[box.host])
        : element("div", box.terminal ? "terminal" : "heading", box.terminal ?? box.heading ?? "");
    if (node) {
      made.append(statusSign(node.status), nodeName(node.name), element("small", "", nodeCaption(node)));
      Object.assign(made, { id: `node-${box.node}`, className: `node ${node.status}`, role: "option" });
      made.onclick = () => onChoose(node);
    }
    const [left, top, boxWidth, boxHeight] = box.rect.map((length) => `${length}px`);
    Object.assign(made.style, { left, top, width: boxWidth, height: boxHeight });
    return made;
  }

  const edgeElement = ({ kind, path, shift }) => svgElement("path", { class: `edge ${kind}`, d: path, transform: shift });

  function setShown(item, shown, parent, make) {
    if (shown) {
      item.element ??= parent.appendChild(make(item));
    } else if (item.element) {
      item.element.remove();
      item.element = null;
    }
  }

  function paint() {
    const near = (start, length) => [(start - length) / scale, (start + 2 * length) / scale];
    const [top, bottom] = near(scroller.scrollTop, scroller.clientHeight);
    const [left, right] = near(scroller.scrollLeft, scroller.clientWidth);
    for (const edge of edges) setShown(edge, edge.bottom >= top && edge.top <= bottom, lines, edgeElement);
    for (const box of boxes) {
      const [x, y, boxWidth] = box.rect;
      setShown(box, y >= top && y <= bottom && x + boxWidth >= left && x <= right, sheet, boxElement);
      if (!box.element || box.node == null) continue;
      box.element.ariaSelected = box === chosen;
      box.element.classList.toggle("related", areRelated(nodes[box.node], nodes[chosen?.node]));
    }
    scroller.setAttribute("aria-activedescendant", chosen?.element?.id ?? "");
  }

  function setScale(wanted) {
    const factor = clamp(wanted, 0.15, 2) / scale;
    const { scrollLeft, scrollTop, clientWidth, clientHeight } = scroller;
    scale *= factor;
    sheet.style.transform = `scale(${scale})`;
    Object.assign(stage.style, { width: `${width * scale}px`, height: `${height * scale}px` });
    scroller.scrollLeft = (scrollLeft + clientWidth / 2) * factor - clientWidth / 2;
    scroller.scrollTop = scrollTop && (scrollTop + clientHeight / 2) * factor - clientHeight / 2;
    paint();
  }

  const fitting = () => Math.min((scroller.clientWidth - 1) / width, (scroller.clientHeight - 1) / height, 1);
  const moveTo = (box) => box && onChoose(nodes[box.node]);
  const beside = (step) => inOrder[inOrder.indexOf(chosen) + step];
  onKeys(scroller, {
    ArrowDown: () => moveTo(chosen?.after.find((box) => box.rect[1] > chosen.rect[1]) ?? beside(1)),
    ArrowUp: () => moveTo(chosen?.before.find((box) => box.rect[1] < chosen.rect[1]) ?? beside(-1)),
    ArrowRight: () => moveTo(beside(1)),
    ArrowLeft: () => moveTo(beside(-1)),
    Home: () => moveTo(inOrder[0]),
    End: () => moveTo(inOrder.at(-1)),
  });
  zoomControls("graph", 1.25, (factor) => setScale(scale * factor), () => setScale(fitting()));
  Object.assign(scroller, { role: "listbox", tabIndex: 0, ariaLabel: "Graph" });
  scroller.addEventListener("scroll", paint);
  new ResizeObserver(paint).observe(scroller);

  showLegend(graphs);
  if (!graphs.length) stage.replaceWith(element("p", "note", "No graph ran."));
  // A graph too large to read when fitted opens at a readable size.
  setScale(fitting() >= 0.7 ? fitting() : clamp((scroller.clientWidth - 16) / width, 0.7, 1));
  scroller.scrollLeft = (scroller.scrollWidth - scroller.clientWidth) / 2;

  return {
    select(node) {
      chosen = boxOf.get(node);
      if (chosen) reveal(scroller, ...chosen.rect.map((length) => length * scale));
      paint();
    },
  };
}
