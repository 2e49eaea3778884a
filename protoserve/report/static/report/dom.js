/* The plain parts that pages are built from. Each module adds its own to `protoserveReport`. */
globalThis.protoserveReport = (() => {
  const NAMES = {
    N: "Normal",
    S: "Supraventricular",
    V: "Ventricular",
    F: "Fusion",
    Q: "Paced or unknown",
    artefact: "Artefact",
  };
  const count = new Intl.NumberFormat("en").format;
  const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

  const colours = new CSSStyleSheet();
  colours.replaceSync(protoserve.theme(":root"));
  document.adoptedStyleSheets = [colours];

  const present = (children) => children.flat().filter((child) => child || child === 0);
  /** Strings among `children` become text nodes, never markup. */
  function make(name, properties = {}, ...children) {
    const node = Object.assign(document.createElement(name), properties);
    node.append(...present(children));
    return node;
  }
  const fill = (node, ...children) => node.replaceChildren(...present(children));
  const button = (words, onclick, properties) => make("button", { type: "button", onclick, ...properties }, words);
  const section = (title, ...children) => make("section", {}, make("h2", {}, title), ...children);
  const aside = (words) => make("p", { className: "aside" }, words);
  const warning = (words) => make("p", { className: "warning" }, words);
  const line = (cells, kind = "td") =>
    make(
      "tr",
      {},
      cells.map((cell) => make(kind, {}, cell ?? "–")),
    );
  const table = (name, header, rows) =>
    make(
      "div",
      { className: "scroll", tabIndex: 0, role: "group", ariaLabel: name },
      make(
        "table",
        {},
        make("thead", {}, line(header, "th")),
        make(
          "tbody",
          {},
          rows.map((cells) => line(cells)),
        ),
      ),
    );
  const tiles = (entries) =>
    make(
      "dl",
      { className: "tiles" },
      entries.map(([name, value, detail]) =>
        make(
          "div",
          {},
          make("dt", {}, name),
          make("dd", {}, value),
          detail && make("dd", { className: "aside" }, detail),
        ),
      ),
    );
  const drawn = (name, content, width) =>
    make("span", { className: "figure", innerHTML: protoserve.draw(name, content, width, true) });

  /** A picture that follows its box's width. `content` is asked again at every `redraw`. */
  function figure(name, content, properties) {
    const node = make("div", { className: `figure ${name}`, ...properties });
    let width = 0;
    node.redraw = () => {
      width = node.clientWidth;
      if (width) node.innerHTML = protoserve.draw(name, content(width), width, true, node);
    };
    new ResizeObserver(() => node.clientWidth !== width && requestAnimationFrame(node.redraw)).observe(node);
    return node;
  }

  /** A list that shows a page of items at a time. `reach` shows them up to a place. */
  function paged(items, render, size, className) {
    const list = make("div", { className }),
      more = button("", () => reach(list.children.length + size - 1), { className: "more" });
    function reach(place) {
      list.append(
        ...items.slice(list.children.length, place + 1).map((item, i) => render(item, list.children.length + i)),
      );
      const left = items.length - list.children.length;
      more.textContent = left > size ? `Show ${size} more of the ${count(left)} left` : `Show the last ${count(left)}`;
      more.hidden = !left;
    }
    reach(size - 1);
    return Object.assign(make("div", {}, list, more), { reach, items: list.children });
  }

  /** Calls the function that `keys` has for a key, unless it is typed into a field. */
  const byKey = (keys) => (event) => {
    const act = keys[event.key.length === 1 ? event.key.toLowerCase() : event.key];
    if (
      !act ||
      event.ctrlKey ||
      event.metaKey ||
      event.altKey ||
      event.target.matches("input:not([type=range]), select, textarea")
    )
      return;
    event.preventDefault();
    act(event);
  };

  function save(name, text) {
    const href = URL.createObjectURL(new Blob([text], { type: name.endsWith(".csv") ? "text/csv" : "" }));
    make("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  }
  const download = (name, rows) => save(name, rows.map((row) => `${row.join(",")}\n`).join(""));

  /** The first place in a sorted list whose value is `value` or more. */
  function firstFrom(list, value, of = (item) => item) {
    let low = 0,
      high = list.length;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (of(list[middle]) < value) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  return {
    NAMES,
    count,
    counted,
    make,
    fill,
    button,
    section,
    aside,
    warning,
    table,
    tiles,
    drawn,
    figure,
    paged,
    byKey,
    save,
    download,
    firstFrom,
  };
})();
