/* An audit's page: the findings, and a copy of the table with the labels that the reader chose. */
(() => {
  const { count, counted, make, fill, button, section, aside, tiles, paged, drawn, save } = protoserveReport;
  const PAGE = 20;
  const SERIES = { width: 220, height: 36 };
  const SCALE_WIDTH = 44;

  protoserve.extend(({ colour, path, scale, extent, curve, tag, note }) => ({
    channel(/** @type {number[]} */ values) {
      const [low, high] = extent(values);
      const x = scale(0, values.length - 1, SCALE_WIDTH, SERIES.width - 1);
      const y = scale(low, high, SERIES.height - 2, 2);
      const level = (/** @type {number} */ value, /** @type {number} */ top) =>
        note(SCALE_WIDTH - 4, top, +value.toPrecision(2), { "text-anchor": "end", "font-size": 10 });
      const drawing = level(high, 9) + level(low, SERIES.height) + path(curve(values, x, y), colour.text, 1.1);
      return tag("svg", { ...SERIES, "aria-hidden": "true" }, drawing);
    },
  }));

  /** @param {AuditRow} row */
  const content = ({ text, series }) =>
    series
      ? make(
          "span",
          { className: "channels" },
          series.slice(0, 4).map((values) => drawn("channel", values, SERIES.width)),
        )
      : make("span", { dir: "auto" }, text.length > 600 ? `${text.slice(0, 600)}…` : text);

  /** @param {AuditRow} row */
  const example = (row) =>
    make("li", {}, content(row), make("span", { className: "aside" }, ` ${row.label} · ${row.place}`));

  /** The labels that a reader has changed, and the bar that saves them.
      @param {TableCopy} copy */
  function corrections(copy) {
    /** @type {Map<number, string>} */
    const chosen = new Map();
    /** A row may be listed twice, and both of its controls follow a choice. @type {(() => void)[]} */
    const watchers = [];
    const status = make("span", { role: "status" });
    let unsaved = false;

    function saveCopy() {
      const lines = [...copy.lines];
      const cells = new Map(copy.labels);
      for (const [key, label] of chosen) {
        const [line, before, after] = copy.slots[key];
        lines[line] = before + cells.get(label) + after;
      }
      save(copy.name, copy.head + lines.join(""));
      unsaved = false;
    }
    const saving = button("Save a corrected copy", saveCopy);

    function show() {
      fill(status, `${counted(chosen.size, "label")} changed. The original stays as it is.`);
      saving.disabled = !chosen.size;
      for (const watcher of watchers) watcher();
    }

    /** @param {AuditRow} row @param {string} suggested */
    function control(row, suggested) {
      const current = () => chosen.get(row.key) ?? row.label;
      const choose = (/** @type {string} */ label) => {
        if (label === row.label) chosen.delete(row.key);
        else chosen.set(row.key, label);
        unsaved = chosen.size > 0;
        show();
      };
      const accept = button(`Accept ${suggested}`, () => choose(current() === suggested ? row.label : suggested));
      const options = copy.labels.map(
        ([label]) => new Option(label === row.label ? `${label} (as it is)` : label, label),
      );
      const select = make(
        "select",
        { ariaLabel: `Label of ${row.place}`, onchange: () => choose(select.value) },
        options,
      );
      const follow = () => {
        select.value = current();
        accept.ariaPressed = String(current() === suggested);
      };
      watchers.push(follow);
      follow();
      return make("div", { className: "controls screen" }, accept, select);
    }

    addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
    show();
    return { control, bar: make("div", { className: "controls bar screen" }, status, saving) };
  }

  /** @param {AuditFinding} finding @param {ReturnType<typeof corrections>} correcting */
  function card({ finding, text, label, suggested, evidence, subject, examples, figures }, correcting) {
    const isOpen = subject && finding !== "unlike";
    const about = [finding !== "confusion" && label, subject?.place].filter(Boolean).join(" · ");
    return make(
      "div",
      { className: "card" },
      make(
        "h3",
        {},
        subject ? content(subject) : make("span", { dir: "auto" }, text),
        " ",
        make("span", { className: "aside" }, about),
      ),
      make("p", { className: figures.fits === false ? "warning" : "" }, evidence),
      examples.length > 0 && make("ul", {}, examples.map(example)),
      isOpen && correcting.control(subject, suggested),
    );
  }

  /** @typedef {{name: string, title: string, advice: string, findings: AuditFinding[], count: number}} Part */

  /** @param {Record<string, {count: number, shown: AuditFinding[]}>} kinds @returns {Part[]} */
  function partsOf(kinds) {
    /** @param {string} kind @param {string} name @param {string} title @param {string} advice @param {(one: AuditFinding) => boolean} [belongs] */
    function part(kind, name, title, advice, belongs) {
      if (!kinds[kind]) return [];
      const findings = kinds[kind].shown.filter(belongs ?? Boolean);
      return [{ name, title, advice, findings, count: belongs ? findings.length : kinds[kind].count }];
    }
    const isTextual = kinds.phrase.shown.some((one) => "fits" in one.figures);
    const isShortcut = (/** @type {AuditFinding} */ one) => !!one.figures.shortcut;
    const inPart = (/** @type {string} */ name) => (/** @type {AuditFinding} */ one) => one.figures.part === name;
    const shortcuts = part(
      "phrase",
      "Likely shortcuts",
      "Phrases that may be shortcuts",
      "If one says nothing about its class, train again with --ignore and the phrase.",
      isShortcut,
    );
    return [
      ...(isTextual ? shortcuts : []),
      ...part(
        "label",
        "Doubtful labels",
        "Labels that are probably wrong",
        "The most doubtful come first. Under each are the nearest rows of the likelier class.",
      ),
      ...part("duplicate", "Clashing duplicates", "Equal rows with different labels", "Give both the same label."),
      ...part(
        "unlike",
        "Unfamiliar groups",
        "New rows that are like nothing in training",
        "To add a class, label a few of its rows and pass them to edit --add.",
        inPart("group"),
      ),
      ...part(
        "unlike",
        "Shifted classes",
        "Classes whose share has shifted",
        "From the training rows to the new ones.",
        inPart("shift"),
      ),
      ...part(
        "confusion",
        "Confused pairs",
        "Classes that are hard to keep apart",
        "With rows that lie between the two.",
      ),
      ...part(
        "unlike",
        "Rows to label",
        "New rows that are most worth labelling",
        "The model is unsure of each, and they are unlike one another.",
        inPart("next"),
      ),
      ...part(
        "phrase",
        isTextual ? "Other phrases" : "Places",
        "What the classes lean on",
        "Check that each is a reason that you would give.",
        (one) => !isShortcut(one),
      ),
    ];
  }

  /** @param {{rows: number}} about @param {{findings: Parameters<typeof partsOf>[0], copy: TableCopy}} data */
  function auditView({ rows }, { findings, copy }) {
    const correcting = corrections(copy);
    const parts = partsOf(findings);
    const link = (/** @type {Part} */ part, /** @type {number} */ place) =>
      part.count ? make("a", { href: `#part-${place}` }, count(part.count)) : "0";
    const sections = parts.map((part, place) => {
      if (!part.count) return null;
      const cards = paged(part.findings, (/** @type {AuditFinding} */ one) => card(one, correcting), PAGE, "audit");
      const omitted = part.count - part.findings.length;
      const rest = omitted > 0 && aside(`${count(omitted)} more are in the table that -o audit.csv writes.`);
      return Object.assign(section(part.title, aside(part.advice), cards, rest), { id: `part-${place}` });
    });
    const summary = tiles([["Rows", count(rows)], ...parts.map((part, place) => [part.name, link(part, place)])]);
    return make("div", {}, summary, sections, Object.keys(copy.slots).length > 0 && correcting.bar);
  }

  protoserveReport.auditView = auditView;
})();
