/* The printed summary. It is 175 mm wide, which fits A4 and Letter, and makes seven seconds 25 mm each. */
protoserveReport.printedOf = (recording, groups, notes, { name: patient, conclusion, strips }) => {
  const {
    make,
    section,
    aside,
    warning,
    table,
    drawn,
    length,
    findingsOf,
    wordsOf,
    totalOf,
    daysOf,
    isSeveralDays,
    headline,
    variability,
    byHour,
  } = protoserveReport;
  const {
      clock,
      reviewSummary: { summary },
    } = recording,
    SECONDS = 7,
    WIDTH = Math.floor((SECONDS * 25 * 96) / 25.4),
    EACH = 5,
    MOST_ROWS = 3;
  const lists = findingsOf(recording);
  const lines = lists.flatMap((list) =>
    list
      .slice(0, EACH)
      .map(({ name, from, to, figures }, i) => [
        i ? "" : `${name} ${totalOf(list) && `(${totalOf(list)})`}`,
        clock(from),
        length(to - from),
        figures,
      ]),
  );

  function sample(finding) {
    const { from, to, name, words = wordsOf(finding, clock) } = finding;
    const rows = Math.min(
        Math.ceil((to - from + 1) / SECONDS),
        ["pause", "flatline", "VT", "VF", "chosen"].includes(name) ? MOST_ROWS : 1,
      ),
      whole = rows * SECONDS;
    const start = Math.max(Math.min(Math.max((from + to - whole) / 2, 0), from - 0.5, recording.duration - whole), 0);
    const content = {
      ...recording.stripOf({ start, seconds: SECONDS, rows, end: start + whole }, new Set(), finding.marks && finding),
      tall: rows > 1 ? 130 : 100,
    };
    return make(
      "figure",
      {},
      make("figcaption", {}, words, to > start + whole && " Its start is shown."),
      drawn("strip", content, WIDTH),
    );
  }
  const shapes = ["V", "S"]
    .flatMap((label) =>
      recording.beats
        .filter(
          (beat) => beat.label === label && (recording.rows.has(beat.sample) || !isSeveralDays(recording.duration)),
        )
        .sort((a, b) => b.sure - a.sure)
        .slice(0, 1),
    )
    .map(({ sample: at, label }) => ({
      from: at / recording.fs,
      to: at / recording.fs,
      words: `A typical ${label} beat, at ${clock(at / recording.fs)}.`,
    }));

  return [
    patient && make("p", { className: "verdict", dir: "auto" }, `Patient: ${patient}`),
    ...notes.map(warning),
    ...headline(summary),
    conclusion && section("Conclusion", make("p", { className: "conclusion", dir: "auto" }, conclusion)),
    section(
      "Findings",
      lines.length ? table("Printed findings", ["Finding", "Start", "Length", ""], lines) : aside("There are none."),
      lists.some((list) => list.length > EACH) && aside(`Of each kind, the longest ${EACH} are listed.`),
    ),
    section("Trend", drawn("timeline", recording.timelineOf(), WIDTH)),
    variability(summary),
    isSeveralDays(recording.duration)
      ? section(
          "By day",
          daysOf(recording).map((day) => drawn("day", day, WIDTH)),
        )
      : summary.hours.length > 1 && section("By hour", byHour(summary, clock)),
    strips.length > 0 &&
      section(
        "Strips that the reader chose",
        strips.map((one) => sample({ ...one, name: "chosen", words: `From ${clock(one.from)}.` })),
      ),
    section("Groups of beats, by the model's label", groups),
    section(
      "Sample strips, at 25 mm/s when printed at 100%",
      [...lists.map(([longest]) => longest), ...shapes].map(sample),
    ),
    make(
      "p",
      { className: "signature" },
      ["Read by", "Date", "Signature"].map((words) => make("span", {}, words)),
    ),
  ];
};
