/* A patient's diary, with the rhythm at each entry. */
(() => {
  const { make, button, table, firstFrom, shared, unreadableSeconds, EPISODES } = protoserveReport;
  const SHORTEST_S = 10; // the rhythm of a shorter entry is that of so long around it
  const FEWEST_BEATS = 3;

  /** @typedef {{start_s: number, end_s: number, name: string}} Entry */

  /**
   * As `periods.py` has it.
   * @param {Entry} entry
   * @param {Whole} whole
   * @param {Model} model
   */
  function rhythmAt({ start_s, end_s }, whole, { fs, received, rules }) {
    const more_s = Math.max(SHORTEST_S - (end_s - start_s), 0) / 2;
    const [from, to] = [start_s - more_s, end_s + more_s];
    const under = whole.episodes.filter(({ time, duration_s }) => time < to && time + duration_s > from);
    const labels = EPISODES.filter((/** @type {string} */ label) => under.some((one) => one.label === label));
    if (labels.length) return labels.join("; ");
    const readable_s = shared(0, received / fs, from, to) - unreadableSeconds(whole, fs, from, to);
    const beats = firstFrom(whole.samples, to * fs) - firstFrom(whole.samples, from * fs);
    return readable_s >= rules.verdict_read * (to - from) && beats >= FEWEST_BEATS ? "sinus" : "unreadable";
  }

  /**
   * Each entry as a finding that a strip can show, if it `isWithin` the recording.
   * @param {any} recording
   */
  function diaryOf({ diary, review, model, clock, duration }) {
    return /** @type {Entry[]} */ (diary).map((entry) => {
      const { start_s, end_s } = entry;
      const name = entry.name || "An entry";
      const isWithin = start_s < duration && (start_s >= 0 || end_s > 0);
      const rhythm = isWithin ? rhythmAt(entry, review.whole, model) : "outside the recording";
      const [from, to] = [Math.max(start_s, 0), Math.min(end_s, duration)];
      return { name, from, to, isWithin, rhythm, words: `Diary, ${clock(from)}: ${name}. Rhythm: ${rhythm}.` };
    });
  }

  /**
   * @param {any} recording
   * @param {(finding: object) => void} [show] Without it, the table is for paper.
   */
  function diaryTable(recording, show) {
    const rows = diaryOf(recording).map((entry, number) => {
      const start = entry.isWithin ? recording.clock(entry.from) : null;
      const labelled = { ariaLabel: `Show ${entry.name} at ${start}`, id: `diary ${number}` };
      const link = start && show && button(start, () => show(entry), labelled);
      return [make("span", { dir: "auto" }, entry.name), link ?? start, entry.rhythm];
    });
    return table(show ? "Diary" : "Printed diary", ["Entry", "Start", "Rhythm"], rows);
  }

  Object.assign(protoserveReport, { diaryOf, diaryTable });
})();
