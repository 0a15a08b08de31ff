const AXIS_HEIGHT = 24;
const LANE_HEIGHT = 26;
const SIDE_PADDING = 12;
const SMALLEST_MARK = 3;
// Browsers cap an element's size at some millions of pixels.
const MAX_ZOOM = 4096;

/** Bars on a canvas the size of the viewport. Zooming stretches time, and thin lanes up to full height. */
function createTimeline(bars, span, atOnce, onChoose) {
  const scroller = byId("timeline");
  const content = scroller.firstElementChild;
  const canvas = content.firstElementChild;
  const pen = canvas.getContext("2d");
  const lanes = bars.reduce((most, bar) => Math.max(most, bar.lane + 1), 1);
  // What went wrong is drawn last, so that thousands of other bars cannot hide it.
  const drawOrder = bars.toSorted((a, b) => (a.status === "errored") - (b.status === "errored"));
  let zoom = 1;
  let pixelsPerMs, laneHeight, chosen, scope;

  function rectOf(bar) {
    const gap = laneHeight > 6 ? 3 : 0;
    const height = Math.max(laneHeight - gap, bar.status === "errored" ? SMALLEST_MARK : 1);
    const width = Math.max((bar.end - bar.start) * pixelsPerMs - 1, SMALLEST_MARK);
    return [SIDE_PADDING + bar.start * pixelsPerMs, AXIS_HEIGHT + 4 + bar.lane * laneHeight, width, height];
  }

  function paintAxis(colors, width, height) {
    const rough = 70 / pixelsPerMs;
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough);
    const [unit, size] = step >= 100 && span >= 1000 ? ["s", 1000] : ["ms", 1];
    for (let tick = Math.floor(scroller.scrollLeft / pixelsPerMs / step); ; tick++) {
      const x = Math.round(SIDE_PADDING + tick * step * pixelsPerMs - scroller.scrollLeft);
      if (!(x < width - 40)) break;
      pen.fillStyle = colors.line;
      pen.fillRect(x, 6, 1, height);
      pen.fillStyle = colors.muted;
      pen.fillText(`${Number(((tick * step) / size).toPrecision(10))} ${unit}`, x + 4, AXIS_HEIGHT / 2 + 1);
    }
  }

  function paintLabel(name, x, y, width, height) {
    const fits = (text) => pen.measureText(text).width <= width - 7;
    let label = fits(name) ? name : name.slice(name.lastIndexOf("/") + 1).slice(0, width / 3);
    while (label.length > 2 && !fits(label)) label = `${label.slice(0, -2)}…`;
    pen.fillText(label, x + 5, y + height / 2 + 1);
  }

  /** A tint from a parent's bar down over its children's lanes. */
  function paintSubgraphBand(bar, color) {
    const [x, y, width] = rectOf(bar);
    bar.lastLane ??= bar.children.reduce((last, child) => Math.max(last, child.lane), bar.lane);
    Object.assign(pen, { globalAlpha: 0.22, fillStyle: color });
    pen.fillRect(x, y, width, (bar.lastLane - bar.lane + 1) * laneHeight - 1);
  }

  function paint() {
    const { clientWidth: width, clientHeight: height, scrollLeft, scrollTop } = scroller;
    const style = getComputedStyle(scroller);
    const names = [...Object.keys(STATUS), "line", "muted", "panel", "accent"];
    const colors = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${style.fontFamily}`;
    pen.textBaseline = "middle";
    paintAxis(colors, width, height);

    pen.beginPath();
    pen.rect(0, AXIS_HEIGHT, width, height);
    pen.clip();
    pen.translate(-scrollLeft, -scrollTop);
    for (const bar of bars) if (bar.children) paintSubgraphBand(bar, colors[bar.status]);
    for (const bar of drawOrder) {
      const [x, y, barWidth, barHeight] = rectOf(bar);
      const left = Math.max(x, scrollLeft);
      const visible = Math.min(x + barWidth, scrollLeft + width) - left;
      if (visible <= 0 || y > scrollTop + height || y + barHeight < scrollTop) continue;
      pen.globalAlpha = scope && bar.owner !== scope && bar.parent?.owner !== scope ? 0.4 : 1;
      pen.fillStyle = colors[bar.status];
      pen.fillRect(left, y, visible, barHeight);
      pen.fillStyle = colors.panel;
      if (visible > 30 && barHeight > 12) paintLabel(bar.name, left, y, visible, barHeight);
    }
    if (chosen) {
      const [x, y, barWidth, barHeight] = rectOf(chosen);
      Object.assign(pen, { globalAlpha: 1, strokeStyle: colors.accent, lineWidth: 2 });
      pen.strokeRect(x - 1.5, y - 1.5, barWidth + 3, barHeight + 3);
    }
  }

  function measure() {
    const room = Math.max(scroller.clientHeight - AXIS_HEIGHT - 12, 1);
    laneHeight = Math.min((room / lanes) * zoom, LANE_HEIGHT);
    pixelsPerMs = (Math.max(scroller.clientWidth - 2 * SIDE_PADDING, 1) * zoom) / (span || 1);
    content.style.width = `${zoom * 100}%`;
    content.style.height = `${Math.floor(Math.max(lanes * laneHeight, room)) + AXIS_HEIGHT + 12}px`;
  }

  function pointer(event) {
    const { left, top } = scroller.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  function zoomBy(factor, event) {
    const [x, y] = event ? pointer(event) : [scroller.clientWidth / 2, scroller.clientHeight / 2];
    const time = (scroller.scrollLeft + x - SIDE_PADDING) / pixelsPerMs;
    const lane = (scroller.scrollTop + y - AXIS_HEIGHT) / laneHeight;
    zoom = clamp(zoom * factor, 1, MAX_ZOOM);
    measure();
    scroller.scrollTo(time * pixelsPerMs + SIDE_PADDING - x, lane * laneHeight + AXIS_HEIGHT - y);
    if (!event) revealChosen();
    paint();
  }

  function revealChosen() {
    if (!chosen) return;
    const [x, y, width, height] = rectOf(chosen);
    reveal(scroller, x, y - AXIS_HEIGHT, Math.min(width, scroller.clientWidth / 2), height + AXIS_HEIGHT);
  }

  /** The nearest bar within a few pixels, and the topmost of several. */
  function barAt(event) {
    const [pointerX, pointerY] = pointer(event);
    const [atX, atY] = [pointerX + scroller.scrollLeft, pointerY + scroller.scrollTop];
    let [nearest, least] = [undefined, 4];
    for (const bar of drawOrder) {
      const [x, y, width, height] = rectOf(bar);
      const distance = Math.max(x - atX, atX - x - width, y - atY, atY - y - height, 0);
      if (distance <= least) [nearest, least] = [bar, distance];
    }
    return nearest;
  }

  const choose = (bar) => bar && onChoose(bar);
  const moveBy = (step) => () => choose(bars[bars.indexOf(chosen) + step]);
  canvas.onclick = (event) => choose(barAt(event));
  canvas.onmousemove = (event) => {
    const bar = barAt(event);
    canvas.title = bar ? `${bar.name} · step ${bar.step} · ${duration(bar.ms)}` : "";
  };
  onKeys(scroller, {
    ArrowRight: moveBy(1),
    ArrowDown: moveBy(1),
    ArrowLeft: moveBy(-1),
    ArrowUp: moveBy(-1),
    Home: () => choose(bars[0]),
    End: () => choose(bars.at(-1)),
  });
  zoomControls("timeline", 2, zoomBy, () => zoomBy(0));
  scroller.addEventListener("scroll", paint);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", paint);
  new ResizeObserver(() => {
    measure();
    paint();
  }).observe(scroller);
  byId("parallelism").textContent = atOnce > 1 ? `up to ${count(atOnce)} at once` : "";
  measure();

  return {
    select(bar, node) {
      [chosen, scope] = [bar, node];
      revealChosen();
      paint();
    },
  };
}
