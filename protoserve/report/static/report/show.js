/* The page for some content: a recording, rows of a file, an audit, a comparison, or a model. */
(() => {
  const { count, make, button, section, aside, warning, table, tiles, figure, paged, dataOf, recordingView } =
    protoserveReport;
  const { clockFrom, length, auditView, comparisonView } = protoserveReport;

  function rowsView({ counts, unfamiliar, prototypes }, { rows }) {
    const detail = make("protoserve-explanation", { prototypes, explanation: rows[0] });
    const preview = (row) =>
      (typeof [row.input].flat()[0] === "string" ? [row.input].flat().join(" → ") : row.sentence).slice(0, 200);
    // The rows of a scan are episodes, which have times in place of ids.
    const isScan = rows.length > 0 && "duration_s" in rows[0],
      clock = clockFrom({ start: null, duration_s: 0, clock_changes: [] });
    const name = (row) => (isScan ? `${clock(row.time)} · ${length(row.duration_s)}` : `#${row.id}`);
    const timeline = isScan && figure("scan", () => ({ episodes: rows, chosen: detail.explanation, clock }));
    const line = (row) =>
      button(
        [
          make("b", {}, row.tags ? row.tags.join("; ") || "No tag" : row.label),
          make("span", { className: "aside" }, `${name(row)}${row.unfamiliar ? " · unfamiliar" : ""}`),
          make("span", { dir: "auto" }, preview(row)),
        ],
        (event) => {
          detail.explanation = row;
          if (timeline) timeline.redraw();
          list.querySelector("[aria-current]")?.removeAttribute("aria-current");
          event.currentTarget.ariaCurrent = "true";
          detail.scrollIntoView({ block: "nearest" });
        },
      );
    const lines = paged(rows, line, 100, "lines"),
      list = make("div", { className: "list" }, lines);
    if (timeline)
      timeline.onclick = ({ target: { dataset } }) => {
        if (!dataset.row) return;
        lines.reach(Math.max(+dataset.row, lines.items.length - 1));
        lines.items[dataset.row].focus();
        lines.items[dataset.row].click();
      };
    return make(
      "div",
      {},
      tiles(
        [...Object.entries(counts).slice(0, 12), ...(unfamiliar ? [["Unfamiliar", unfamiliar]] : [])].map(
          ([label, number]) => [label, count(number)],
        ),
      ),
      Object.keys(counts).length > 12 && aside(`The commonest 12 of ${Object.keys(counts).length} labels.`),
      timeline,
      make("div", { className: "split" }, list, detail),
    );
  }

  function modelView(content) {
    const scores = (name, figures) =>
      figures &&
      section(
        name,
        table(
          name,
          ["Class", "Examples", "Recall", "Precision", "F1"],
          Object.entries(figures.classes).map(([label, one]) => [
            label,
            count(one.count),
            ...[one.recall, one.precision, one.f1].map((value) => value?.toFixed(3)),
          ]),
        ),
      );
    // Python has rendered the card, and made text of any markup in it.
    const card = make("div", { className: "model-card scroll", innerHTML: content.card });
    card.querySelector("h1")?.remove();
    const field = make("input", { type: "search", oninput: () => drawing.redraw() });
    const matches = (one) =>
      field.value
        .toLowerCase()
        .split(/\s+/)
        .every((word) =>
          [one.id, one.label, one.input]
            .flat()
            .filter((part) => typeof part === "string")
            .join(" ")
            .toLowerCase()
            .includes(word),
        );
    const drawing = figure("model", () => ({
      ...content,
      prototypes: content.prototypes.filter(matches),
      searched: !!field.value,
    }));
    return make(
      "div",
      {},
      content.prototypes.length > 0 && make("label", { className: "screen" }, "Search the prototypes ", field),
      drawing,
      scores("Validation", content.metrics.validation),
      scores("Test", content.metrics.test),
      section("Model card", make("details", {}, make("summary", {}, "Data, figures and limits"), card)),
    );
  }

  function about({ summary, name, version }) {
    const leads = summary?.lead && `Lead ${summary.leads.join(" and ")}`;
    return [
      summary?.start &&
        `From ${summary.start
          .replace("T", " ")
          .replace(/\.\d+/, "")
          .replace(/(?=[-+]\d\d:\d\d$)/, " UTC")}`,
      leads,
      summary && `${+summary.fs.toFixed(3)} Hz`,
      `Model ${name}, version ${version}`,
    ]
      .filter(Boolean)
      .join(" · ");
  }

  /** A `server` has `reworded`, which puts a message in the words of its page, and `heldBack` for unsaved work. */
  async function pageOf(content, server = {}) {
    const data = content.data && (await dataOf(content));
    const view = content.summary
      ? await recordingView(content, data, server)
      : data
        ? ({ audit: auditView, comparison: comparisonView }[content.view] ?? rowsView)(content, data)
        : modelView(content);
    return [
      make("header", {}, make("h1", { dir: "auto" }, content.title), aside(about(content))),
      view,
      make("div", { className: "screen" }, (content.omissions ?? []).map(server.reworded ?? String).map(warning)),
      make(
        "footer",
        { className: "aside" },
        "Labels come from a model, and can be wrong. protoserve is no medical device.",
      ),
    ];
  }

  protoserveReport.pageOf = pageOf;
  const embedded = document.getElementById("content");
  if (embedded)
    pageOf(JSON.parse(embedded.textContent)).then((parts) => document.querySelector("main").replaceChildren(...parts));
})();
