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
    wavesAside,
    diaryOf,
    diaryTable,
    byHour,
  } = protoserveReport;
  const {
      clock,
      review: { summary },
    } = recording,
    SECONDS = 7,
    WIDTH = Math.floor((SECONDS * 25 * 96) / 25.4),
    EACH = 5,
    MOST_ROWS = 3,
    ROWS_FOR = ["pause", "flatline", "VT", "VF", "AF"];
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
    const most = finding.isWhole ? Infinity : ROWS_FOR.includes(name) || finding.rhythm ? MOST_ROWS : 1,
      rows = Math.min(Math.ceil((to - from + 1) / SECONDS), most),
      whole = rows * SECONDS;
    const start = Math.max(Math.min(Math.max((from + to - whole) / 2, 0), from - 0.5, recording.duration - whole), 0);
    const caption = make("figcaption", { dir: "auto" }, words, to > start + whole && " Its start is shown.");
    // A long strip is in several pictures, between which a sheet may end.
    return Array.from({ length: Math.ceil(rows / MOST_ROWS) }, (_, part) => {
      const count = Math.min(rows - part * MOST_ROWS, MOST_ROWS),
        first = start + part * MOST_ROWS * SECONDS,
        shown = { start: first, seconds: SECONDS, rows: count, end: first + count * SECONDS };
      const content = { ...recording.stripOf(shown, new Set(), finding.marks && finding), tall: count > 1 ? 130 : 100 };
      return make("figure", {}, !part && caption, drawn("strip", content, WIDTH));
    });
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

  const entries = diaryOf(recording);
  const sheets = [
    ...notes.map(warning),
    ...headline(recording.told()),
    conclusion && section("Conclusion", make("p", { className: "conclusion", dir: "auto" }, conclusion)),
    section(
      "Findings",
      lines.length ? table("Printed findings", ["Finding", "Start", "Length", ""], lines) : aside("There are none."),
      lists.some((list) => list.length > EACH) && aside(`Of each kind, the longest ${EACH} are listed.`),
    ),
    entries.length > 0 &&
      section("Diary", diaryTable(recording), entries.filter((entry) => entry.isWithin).flatMap(sample)),
    section("Trend", drawn("timeline", recording.timelineOf(), WIDTH)),
    section(
      "PR, QRS and QT",
      drawn("trends", { trends: recording.trends, duration: recording.duration, clock }, WIDTH),
      wavesAside(),
    ),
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
        strips.flatMap((one) => sample({ ...one, isWhole: true, words: `From ${clock(one.from)}.` })),
      ),
    section("Groups of beats, by the model's label", groups),
    section(
      "Sample strips, at 25 mm/s when printed at 100%",
      [...lists.map(([longest]) => longest), ...shapes].flatMap(sample),
    ),
    make(
      "p",
      { className: "signature" },
      ["Read by", "Date", "Signature"].map((words) => make("span", {}, words)),
    ),
  ];
  // Browsers repeat a table's head on every sheet.
  const head = patient && make("p", { className: "patient", dir: "auto" }, `Patient: ${patient}`);
  return make(
    "div",
    { className: "sheets" },
    make("div", { className: "sheet-head" }, head),
    make("div", { className: "sheet-body" }, sheets),
  );
};
