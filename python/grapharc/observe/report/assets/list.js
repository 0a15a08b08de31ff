const ROW_HEIGHT = 28;

/** A list box that keeps only the rows in sight in the document. */
function createList(scroller, renderRow, onChoose) {
  const content = scroller.appendChild(element("div", "rows"));
  const rows = new Map();
  let items = [];
  let chosen = -1;
  scroller.role = "listbox";
  scroller.tabIndex = 0;

  function addRow(index) {
    const row = renderRow(items[index]);
    Object.assign(row, { id: `${scroller.id}-${index}`, role: "option" });
    Object.assign(row, { ariaPosInSet: index + 1, ariaSetSize: items.length });
    Object.assign(row.style, { top: `${index * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px` });
    row.onclick = () => onChoose(items[index]);
    rows.set(index, content.appendChild(row));
  }

  function paint() {
    const first = Math.max(Math.floor(scroller.scrollTop / ROW_HEIGHT) - 4, 0);
    const end = Math.min(first + Math.ceil(scroller.clientHeight / ROW_HEIGHT) + 8, items.length);
    for (const [index, row] of rows) {
      if (index >= first && index < end) continue;
      row.remove();
      rows.delete(index);
    }
    for (let index = first; index < end; index++) {
      if (!rows.has(index)) addRow(index);
      rows.get(index).ariaSelected = index === chosen;
    }
    scroller.setAttribute("aria-activedescendant", rows.get(chosen)?.id ?? "");
  }

  const moveTo = (index) => items.length && onChoose(items[clamp(index, 0, items.length - 1)]);
  const page = () => Math.floor(scroller.clientHeight / ROW_HEIGHT);
  onKeys(scroller, {
    ArrowDown: () => moveTo(chosen + 1),
    ArrowUp: () => moveTo(chosen - 1),
    PageDown: () => moveTo(chosen + page()),
    PageUp: () => moveTo(chosen - page()),
    Home: () => moveTo(0),
    End: () => moveTo(Infinity),
  });
  scroller.addEventListener("scroll", paint);
  new ResizeObserver(paint).observe(scroller);

  return {
    show(newItems) {
      items = newItems;
      chosen = -1;
      rows.clear();
      content.replaceChildren();
      content.style.height = `${items.length * ROW_HEIGHT}px`;
      scroller.scrollTop = 0;
      paint();
    },
    select(item) {
      chosen = items.indexOf(item);
      const top = chosen * ROW_HEIGHT;
      if (chosen >= 0) scroller.scrollTop = clamp(scroller.scrollTop, top + ROW_HEIGHT - scroller.clientHeight, top);
      paint();
    },
  };
}
