/* What a recording comes to: its verdict, its findings and its figures, for the screen and for paper. */
(() => {
  const {
    NAMES,
    count,
    counted,
    make,
    button,
    section,
    aside,
    warning,
    table,
    tiles,
    duration,
    length,
    byGravity,
    factsOf,
    SUSTAINED_S,
    rejection,
  } = protoserveReport;
  const VERDICTS = {
    sinus: "Sinus rhythm",
    AF: "Atrial fibrillation",
    other: "Other rhythm",
    unreadable: "Unreadable",
  };
  const VARIABILITY = {
    sdnn_ms: ["SDNN", "ms"],
    rmssd_ms: ["RMSSD", "ms"],
    pnn50: ["pNN50", "%"],
    sdann_ms: ["SDANN", "ms"],
    lf_ms2: ["LF", "ms²"],
    hf_ms2: ["HF", "ms²"],
  };
  const whole = (value) => (value === null ? null : count(Math.round(value)));

  /** Lists of {name, from, to, words, figures, episode}, the gravest first. `example` gives one's {explanation, why}. */
  function findingsOf(recording, withRejected) {
    const {
        review: { episodes, landmarks },
        clock,
        fs,
      } = recording,
      lists = new Map();
    const put = (finding) =>
      lists
        .set(finding.name, lists.get(finding.name) ?? [])
        .get(finding.name)
        .push(finding);
    for (const episode of withRejected ? [...episodes, ...recording.rejected()].sort(byGravity) : episodes) {
      const { label, time, duration_s, beats, rate, rule, rejected } = episode,
        isBrief = label === "VT" && duration_s < SUSTAINED_S;
      put({
        name: label,
        from: time,
        to: time + duration_s,
        episode,
        marks: !!rule,
        example: () => recording.exampleOf(episode),
        why: rejected ? "Rejected." : factsOf(episode),
        figures:
          !rate || ["pause", "flatline"].includes(label)
            ? ""
            : `${isBrief ? "non-sustained, " : ""}${label === "VF" ? "" : `${counted(beats, "beat")}, `}${Math.round(rate)} a minute`,
      });
    }
    for (const { name, figure, first, last } of landmarks) {
      put({
        name,
        from: first / fs,
        to: last / fs,
        figures: figure,
        why: `${figure}.`,
        marks: true,
        example: () => ({ explanation: recording.rows.get(last) ?? recording.rowIn(first / fs, last / fs) }),
      });
    }
    const REASONS = {
      missing: "samples are missing",
      flat: "a flat line",
      noise: "noise, or no ECG",
      fast: "over 300 a minute",
      marked: "marked by a person",
    };
    for (const { start, end, reason } of [...recording.review.summary.unreadable].sort(
      (a, b) => b.end - b.start - (a.end - a.start),
    )) {
      put({
        name: "unreadable",
        from: start / fs,
        to: end / fs,
        figures: REASONS[reason],
        why: `${REASONS[reason]}.`,
        example: () => ({}),
      });
    }
    return [...lists.values()];
  }

  const wordsOf = ({ name, from, to, why, episode }, clock) =>
    `${episode ? "From" : `${name}, from`} ${clock(from)} to ${clock(to)}: ${why}`;

  const totalOf = (list) =>
    list.length > 1
      ? `${count(list.length)}, ${length(list.reduce((total, { from, to }) => total + to - from, 0))} in all`
      : "";

  function headline(summary) {
    const rate = summary.heart_rate;
    const patterns = (found) =>
      found &&
      ["couplets", "runs", "bigeminy"]
        .filter((name) => found[name])
        .map((name) => `${name}\u00a0${count(found[name])}`)
        .join(", ");
    const grave = ["VF", "VT", "pause", "flatline"].filter((label) =>
      summary.episodes.some((episode) => episode.label === label),
    );
    return [
      summary.verdict &&
        make(
          "p",
          { className: "verdict" },
          make("b", {}, VERDICTS[summary.verdict]),
          ` · AF burden ${(summary.af_burden * 100).toFixed(1)}%`,
          grave.length > 0 && make("b", { className: "grave" }, ` · ${grave.join(", ")} found`),
        ),
      summary.verdict &&
        aside(`The verdict does not weigh: ${summary.not_examined.join(", ")}. AF includes irregular flutter.`),
      ...summary.warnings.map((words) => warning(`Warning: ${words}`)),
      tiles([
        ["Analysable", duration(summary.analysable_s), `of ${duration(summary.duration_s)}`],
        ["Beats", count(summary.beats), `${count(summary.counts.N ?? 0)} normal, ${count(summary.unsure)} unsure`],
        [
          "Heart rate",
          whole(rate.mean) ?? "–",
          rate.mean && `${whole(rate.lowest)} to ${whole(rate.highest)} a minute`,
        ],
        ...Object.keys(summary.counts)
          .filter((label) => label !== "N" && (summary.counts[label] || summary.patterns[label]))
          .map((label) => [
            NAMES[label],
            `${count(summary.counts[label])} · ${(summary.burden[label] * 100).toFixed(1)}%`,
            patterns(summary.patterns[label]),
          ]),
      ]),
    ];
  }

  const FIRST = 3,
    MORE = 20;
  /** The longest few of each kind. `shown` remembers how many, from one drawing to the next. */
  function findingsTable(recording, viewer, shown, redraw) {
    const { clock, fs } = recording;
    const rows = findingsOf(recording, true).flatMap((list) => {
      const { name } = list[0],
        number = (shown[name] ??= FIRST),
        left = list.length - number;
      const lines = list.slice(0, number).map((finding, i) => {
        const { from, to, episode } = finding,
          where = `${name} at ${clock(from)}`;
        const reject = (event) => event.detail < 2 && recording.correct(`rejecting ${where}`, [rejection(episode, fs)]);
        const show = (editing) => {
          const { explanation: row, why } = finding.example();
          const reason = episode?.rule === null && why?.replace(/at [\d.]+ s/, `at ${clock(row.time)}`);
          viewer.showFinding(
            { ...finding, row, words: [wordsOf(finding, clock), reason].filter(Boolean).join(" ") },
            editing,
          );
        };
        const actions =
          episode &&
          !episode.rejected &&
          make(
            "span",
            {},
            button("Change", () => show(true), { ariaLabel: `Change ${where}` }),
            " ",
            button("Reject", reject, { ariaLabel: `Reject ${where}` }),
          );
        return [
          i
            ? ""
            : make(
                "span",
                {},
                make("b", {}, name),
                make("span", { className: "aside" }, ` ${totalOf(list.filter((one) => !one.episode?.rejected))}`),
              ),
          button(clock(from), () => show(false), { ariaLabel: `Show ${where}`, id: `finding ${name} ${i}` }),
          length(to - from),
          finding.figures,
          actions || (episode ? "rejected" : ""),
        ];
      });
      const more = () => {
        shown[name] += MORE;
        redraw();
        document.getElementById(`finding ${name} ${number}`).focus();
      };
      return left > 0
        ? [
            ...lines,
            [
              "",
              button(`Show ${left > MORE ? `${MORE} more` : `the last ${left}`}`, more, {
                className: "more",
                title: name,
              }),
              "",
              "",
              "",
            ],
          ]
        : lines;
    });
    return rows.length
      ? table("Findings", ["Finding", "Start", "Length", "", "Correct"], rows)
      : aside("There are none.");
  }

  function variability({ hrv, hrv_withheld: withheld }) {
    if (withheld) return section("Heart-rate variability", aside(`It is not given, since ${withheld}.`));
    const cells = Object.entries(VARIABILITY).map(([key, [, unit]]) =>
      hrv[key] === null ? null : `${key === "pnn50" ? hrv[key].toFixed(1) : whole(hrv[key])} ${unit}`,
    );
    return section(
      "Heart-rate variability",
      table(
        "Heart-rate variability",
        Object.values(VARIABILITY).map(([name]) => name),
        [cells],
      ),
      aside(
        `From ${duration(hrv.normal_s)} of normal-to-normal intervals. pNN50 is a share of adjacent pairs.${cells.includes(null) ? " A dash means that this is too little." : ""}`,
      ),
    );
  }

  const wavesAside = (more = "") =>
    aside(
      `In ms, from the median of each ten seconds' steady normal beats. QTc is Fridericia's. Nothing is measured in noise, or where a bound is unclear. ${more}`,
    );

  const byHour = ({ hours, counts }, clock) =>
    table(
      "By hour",
      ["From", "Lowest", "Mean", "Highest", ...Object.keys(counts)],
      hours.map((hour) => [
        clock(hour.hour * 3600),
        ...Object.values(hour.heart_rate).map(whole),
        ...Object.values(hour.counts).map(count),
      ]),
    );

  Object.assign(protoserveReport, {
    findingsOf,
    wordsOf,
    totalOf,
    headline,
    findingsTable,
    variability,
    wavesAside,
    byHour,
  });
})();
