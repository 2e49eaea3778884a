/* Two models on the same rows: the verdict, each class's change, and both explanations of each row that changed. */
(() => {
  const { count, make, section, aside, table, tiles, paged } = protoserveReport;
  const PAGE = 10;

  const percent = (/** @type {number} */ share) => `${(share * 100).toFixed(1)}%`;
  const points = (/** @type {number} */ share) => `${share < 0 ? "−" : "+"}${Math.abs(share * 100).toFixed(1)}`;
  const interval = (/** @type {Difference} */ one) => one.interval.map(points).join(" to ");

  /** @param {Record<string, Difference>} recall */
  function classes(recall) {
    const moved = Object.entries(recall).filter(([, one]) => one.fixed + one.broken > 0);
    const still = Object.keys(recall).length - moved.length;
    const lines = moved
      .sort(([, a], [, b]) => a.difference - b.difference)
      .map(([label, one]) => [
        label,
        count(one.count),
        percent(one.old),
        percent(one.new),
        points(one.difference),
        interval(one),
      ]);
    return section(
      "Each class's recall",
      lines.length > 0 && table("Recall", ["Class", "Rows", "Old", "New", "Points", "Interval"], lines),
      still > 0 && aside(`Classes in which nothing changed: ${count(still)}.`),
    );
  }

  /** @param {unknown} _ @param {Comparison} comparison */
  function comparisonView(_, { verdict, sentence, accuracy, recall, changed, sides }) {
    /** @param {Comparison["changed"][number]} row @param {number} place */
    const pair = ({ id, label, before, after, outcome }, place) =>
      make(
        "div",
        { className: "changed" },
        make("h3", { className: outcome === "broken" ? "grave" : "" }, `#${id} is ${label}: ${outcome}`),
        sides.map(({ rows, prototypes }, side) =>
          make(
            "div",
            {},
            aside(side ? `New: ${after}` : `Old: ${before}`),
            make("protoserve-explanation", { explanation: rows[place], prototypes }),
          ),
        ),
      );
    return make(
      "div",
      {},
      make("p", { className: verdict === "worse" ? "verdict grave" : "verdict" }, sentence),
      tiles([
        ["Old accuracy", percent(accuracy.old), sides[0].version],
        ["New accuracy", percent(accuracy.new), sides[1].version],
        ["Difference, in points", points(accuracy.difference), `95% interval: ${interval(accuracy)}`],
        ["Fixed", count(accuracy.fixed), `of ${count(accuracy.count)} rows`],
        ["Broken", count(accuracy.broken)],
      ]),
      classes(recall),
      changed.length > 0 && section("Rows whose answer changed", paged(changed, pair, PAGE, "")),
    );
  }

  protoserveReport.comparisonView = comparisonView;
})();
