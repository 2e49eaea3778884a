/* What a recording comes to: its verdict, its findings and its figures, for the screen and for paper. */
(() => {
  const { NAMES, count, counted, make, button, section, aside, warning, table, tiles, duration, length } = protoserveReport;
  const VERDICTS = { sinus: "Sinus rhythm", AF: "Atrial fibrillation", other: "Other rhythm", unreadable: "Unreadable" };
  const VARIABILITY = { sdnn_ms: ["SDNN", "ms"], rmssd_ms: ["RMSSD", "ms"], pnn50: ["pNN50", "%"], sdann_ms: ["SDANN", "ms"], lf_ms2: ["LF", "ms²"], hf_ms2: ["HF", "ms²"] };
  const whole = (value) => (value === null ? null : count(Math.round(value)));

  /** Lists of {name, from, to, words, figures, episode}, the gravest first. `row` gives one's explanation. */
  function findingsOf(recording) {
    const { standing: { episodes, landmarks }, clock, fs } = recording, lists = new Map();
    const put = (finding) => lists.set(finding.name, lists.get(finding.name) ?? []).get(finding.name).push(finding);
    for (const episode of episodes) {
      const { label, time, duration_s, beats, rate, rule } = episode;
      put({
        name: label, from: time, to: time + duration_s, episode, row: () => recording.exampleOf(episode), why: rule ?? "decided by a network",
        figures: ["pause", "flatline"].includes(label) ? "" : `${label === "VF" ? "" : `${counted(beats, "beat")}, `}${Math.round(rate)} a minute`,
      });
    }
    for (const { name, figure, first, last } of landmarks) {
      put({ name, from: first / fs, to: last / fs, figures: figure, why: figure, row: () => recording.rows.get(last) ?? recording.rowIn(first / fs, last / fs) });
    }
    const REASONS = { missing: "samples are missing", flat: "a flat line", noise: "noise, or no ECG", fast: "over 300 a minute", marked: "marked by a person" };
    for (const { start, end, reason } of [...recording.standing.summary.unreadable].sort((a, b) => b.end - b.start - (a.end - a.start))) {
      put({ name: "unreadable", from: start / fs, to: end / fs, figures: REASONS[reason], why: REASONS[reason], row: () => undefined });
    }
    for (const finding of [...lists.values()].flat()) finding.words = `${finding.name} at ${clock(finding.from)}, ${length(finding.to - finding.from)}: ${finding.why}.`;
    return [...lists.values()];
  }

  const totalOf = (list) => (list.length > 1 ? `${count(list.length)}, ${length(list.reduce((total, { from, to }) => total + to - from, 0))} in all` : "");

  function headline(summary) {
    const rate = summary.heart_rate;
    const patterns = (found) => found && ["couplets", "runs", "bigeminy"].filter((name) => found[name]).map((name) => `${name}\u00a0${count(found[name])}`).join(", ");
    const grave = ["VF", "VT", "pause", "flatline"].filter((label) => summary.episodes.some((episode) => episode.label === label));
    return [
      summary.verdict && make("p", { className: "verdict" }, make("b", {}, VERDICTS[summary.verdict]), ` · AF burden ${(summary.af_burden * 100).toFixed(1)}%`,
        grave.length > 0 && make("b", { className: "grave" }, ` · ${grave.join(", ")} found`)),
      ...summary.warnings.map((words) => warning(`Warning: ${words}`)),
      tiles([
        ["Analysable", duration(summary.analysable_s), `of ${duration(summary.duration_s)}`],
        ["Beats", count(summary.beats), `${count(summary.counts.N ?? 0)} normal`],
        ["Heart rate", whole(rate.mean) ?? "–", rate.mean && `${whole(rate.lowest)} to ${whole(rate.highest)} a minute`],
        ...Object.keys(summary.counts).filter((label) => label !== "N" && (summary.counts[label] || summary.patterns[label])).map((label) =>
          [NAMES[label], `${count(summary.counts[label])} · ${(summary.burden[label] * 100).toFixed(1)}%`, patterns(summary.patterns[label])]),
      ]),
    ];
  }

  const FIRST = 3, MORE = 20;
  /** The longest few of each kind. `shown` remembers how many, from one drawing to the next. */
  function findingsTable(recording, viewer, shown, redraw) {
    const { clock, fs } = recording;
    const rows = findingsOf(recording).flatMap((list) => {
      const { name } = list[0], number = shown[name] ??= FIRST, left = list.length - number;
      const lines = list.slice(0, number).map((finding, i) => {
        const { from, to, episode } = finding, where = `${name} at ${clock(from)}`;
        const reject = () => recording.correct(`rejecting ${where}`, [["reject", Math.floor(from * fs), Math.ceil(to * fs), name]]);
        const show = () => {
          const row = finding.row();
          viewer.showFinding({ from, to, row, words: finding.words + (row ? ` Below is its moment at ${clock(row.time)}.` : "") });
        };
        return [i ? "" : make("span", {}, make("b", {}, name), make("span", { className: "aside" }, ` ${totalOf(list)}`)),
          button(clock(from), show, { ariaLabel: `Show ${where}`, id: `finding ${name} ${i}` }), length(to - from), finding.figures,
          !episode ? "" : recording.isRejected(episode) ? "rejected" : button("Reject", reject, { ariaLabel: `Reject ${where}` })];
      });
      const more = () => { shown[name] += MORE; redraw(); document.getElementById(`finding ${name} ${number}`).focus(); };
      return left > 0 ? [...lines, ["", button(`Show ${left > MORE ? `${MORE} more` : `the last ${left}`}`, more, { className: "more", title: name }), "", "", ""]] : lines;
    });
    return rows.length ? table("Findings", ["Finding", "Start", "Length", "", "Correct"], rows) : aside("There are none.");
  }

  function variability({ hrv }) {
    const cells = Object.entries(VARIABILITY).map(([key, [, unit]]) => (hrv[key] === null ? null : `${key === "pnn50" ? hrv[key].toFixed(1) : whole(hrv[key])} ${unit}`));
    return section("Heart-rate variability", table("Heart-rate variability", Object.values(VARIABILITY).map(([name]) => name), [cells]),
      aside(`From ${duration(hrv.normal_s)} of normal-to-normal intervals.${cells.includes(null) ? " A dash means that this is too little." : ""}`));
  }

  const byHour = ({ hours, counts }, clock) => table("By hour", ["From", "Lowest", "Mean", "Highest", ...Object.keys(counts)],
    hours.map((hour) => [clock(hour.hour * 3600), ...Object.values(hour.heart_rate).map(whole), ...Object.values(hour.counts).map(count)]));

  Object.assign(protoserveReport, { findingsOf, totalOf, headline, findingsTable, variability, byHour });
})();
