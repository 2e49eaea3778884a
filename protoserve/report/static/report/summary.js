/* All that a page tells of a recording, derived from the model's findings and a list of corrections.
   The summary is that of `figures.py`, `rates.py`, `verdict.py` and `landmarks.py`. */
(() => {
  const { firstFrom, rounded, sumUpTo, total, runs, shared, amended, beatsOf, byGravity, EPISODES } = protoserveReport;
  const { SURE, normalToNormal, whyWithheld, variabilityOf } = protoserveReport;
  const NEAR = 0.12; // of an interval, within which another counts as equal
  const SUSTAINED_S = 30;
  const BINS = 288; // of the timeline: to a day, or to a shorter recording
  const [SINUS, OTHER, NOISE] = [0, 2, 3]; // places among the passage model's votes

  /** @type {(ours: number, theirs: number) => boolean} */
  const isNear = (ours, theirs) => Math.abs(Math.fround(ours) - theirs) < Math.fround(Math.fround(NEAR) * theirs);

  /**
   * Beats a minute at each beat. NaN where an interval behind it is unknown, lies beside a beat that may be false, or
   * may hide a missed one.
   * @param {Whole} whole
   * @param {Model} model
   */
  function movingRates(whole, { fs, rules }) {
    const own_s = Float32Array.from(whole.before_s);
    const unknown = whole.labels.map((label) => label === "Q");
    for (const one of whole.episodes) if (one.label === "paced") unknown.fill(false, ...beatsOf(one, whole, fs));
    const mayBeFalse = unknown.map((isUnknown, beat) => {
      const both_s = own_s[beat] + own_s[beat + 1];
      return isUnknown || (isNear(both_s, own_s[beat - 1]) && isNear(both_s, own_s[beat + 2]));
    });
    const trusted_s = whole.before_s.map((seconds, beat) => {
      const isDouble = isNear(own_s[beat], 2 * own_s[beat - 1]) && isNear(own_s[beat], 2 * own_s[beat + 1]);
      return mayBeFalse[beat] || mayBeFalse[beat - 1] || (isDouble && seconds < rules.pause_s) ? NaN : seconds;
    });
    const count = rules.rate_intervals;
    return trusted_s.map((_, beat) => (60 * count) / Math.max(sumUpTo(trusted_s, beat, count), 1e-3));
  }

  /**
   * Of the beats from one place to another.
   * @param {Whole} whole
   * @param {number[]} rates
   * @param {string[]} classes
   * @param {number} first
   * @param {number} end
   */
  function figuresBetween({ labels, before_s }, rates, classes, first, end) {
    const counts = Object.fromEntries(classes.map((label) => [label, 0]));
    let [total_s, intervals, lowest, highest] = [0, 0, Infinity, 0];
    for (let beat = first; beat < end; beat++) {
      if (labels[beat] in counts) counts[labels[beat]]++;
      if (rates[beat] < lowest) lowest = rates[beat];
      if (rates[beat] > highest) highest = rates[beat];
      if (!(before_s[beat] > 0)) continue;
      total_s += before_s[beat];
      intervals++;
    }
    const mean = 60 / (total_s / intervals);
    const shown = (/** @type {number} */ rate) => (intervals ? rounded(rate, 1) : null);
    const heart_rate = {
      lowest: shown(Math.min(lowest, mean)),
      mean: shown(mean),
      highest: shown(Math.max(highest, mean)),
    };
    return { heart_rate, counts };
  }

  /**
   * The first and last beat of each run of two or more.
   * @param {Whole} whole
   * @param {string} label
   * @returns {[number, number][]}
   */
  const runsOf = ({ labels, before_s }, label) =>
    runs(
      labels.length - 1,
      (/** @type {number} */ beat) =>
        labels[beat] === label && labels[beat + 1] === label && !Number.isNaN(before_s[beat + 1]),
    );

  /**
   * @param {Whole} whole
   * @param {string} label
   * @param {number} leastCycles
   */
  function patternsOf(whole, label, leastCycles) {
    const { labels, before_s } = whole;
    const lengths = runsOf(whole, label).map(([first, last]) => last - first + 1);
    const long = lengths.filter((length) => length > 2);
    // At each ectopic beat: how many times in a row a normal beat has been followed by one.
    const cycles = new Int32Array(labels.length);
    let bigeminy = 0;
    labels.forEach((own, beat) => {
      if (own !== label || labels[beat - 1] !== "N" || Number.isNaN(before_s[beat])) return;
      cycles[beat] = 1 + (Number.isNaN(before_s[beat - 1]) ? 0 : (cycles[beat - 2] ?? 0));
      if (cycles[beat] === leastCycles) bigeminy++;
    });
    const longest_run = long.reduce((most, length) => Math.max(most, length), 0);
    return { couplets: lengths.length - long.length, runs: long.length, longest_run, bigeminy };
  }

  /**
   * @param {Whole} whole
   * @param {number} fs
   * @param {number} from
   * @param {number} to
   */
  const unreadableSeconds = ({ unreadable }, fs, from, to) =>
    unreadable.reduce((sum, [start, end]) => sum + Math.max(shared(start / fs, end / fs, from, to), 0), 0);

  /**
   * @param {Whole} whole
   * @param {Model} model
   * @param {{analysable_s: number, af_s: number, mean: number | null}} figures
   */
  function verdictOf({ episodes, samples }, { rules, votes, limits, fs, received }, { analysable_s, af_s, mean }) {
    const duration_s = received / fs;
    const has = (/** @type {string[]} */ labels) => episodes.some(({ label }) => labels.includes(label));
    const hasBeats = samples.length >= rules.verdict_beats;
    const isRead = hasBeats && analysable_s >= rules.verdict_read * duration_s && votes[NOISE] <= total(votes) / 2;
    if (af_s >= rules.verdict_af_s || (isRead && af_s >= analysable_s * rules.verdict_af_share)) {
      const isSustained = episodes.some((one) => one.label === "VT" && one.duration_s >= SUSTAINED_S);
      return has(["VF"]) || isSustained ? "other" : "AF";
    }
    const mayBeNoEcg = !hasBeats && analysable_s < rules.warned_share * duration_s;
    if (has(rules.verdict_dangerous) && !mayBeNoEcg) return "other";
    if (!isRead) return "unreadable";
    // The passage model takes a rate that is not an adult's for another rhythm.
    const allow = (/** @type {number[]} */ [slow, fast]) => mean !== null && slow <= mean && mean <= fast;
    const isUsualForThem = allow(limits) && !allow([rules.slow_bpm, rules.fast_bpm]);
    return has(rules.verdict_not_sinus) || (votes[OTHER] > votes[SINUS] && !isUsualForThem) ? "other" : "sinus";
  }

  /**
   * @param {Whole} whole
   * @param {Model} model
   * @param {number[]} rates
   * @param {number[]} normal
   */
  function summaryOf(whole, model, rates, normal) {
    const { fs, received, classes, rules, tells_af } = model;
    const { samples, episodes, unreadable } = whole;
    const { heart_rate, counts } = figuresBetween(whole, rates, classes, 0, samples.length);
    const analysable_s = (received - total(unreadable.map(([start, end]) => end - start))) / fs;
    const inAf = episodes.filter((one) => one.label === "AF");
    const af_s = total(
      inAf.map(({ time, duration_s }) => duration_s - unreadableSeconds(whole, fs, time, time + duration_s)),
    );
    const hrv_withheld = whyWithheld(whole, model);
    const hourStart = (/** @type {number} */ hour) => firstFrom(samples, hour * 3600 * fs);
    const ectopic = ["S", "V"].filter((label) => classes.includes(label));
    return {
      verdict: tells_af ? verdictOf(whole, model, { analysable_s, af_s, mean: heart_rate.mean }) : null,
      most_serious: EPISODES.find((/** @type {string} */ label) => episodes.some((one) => one.label === label)) ?? null,
      af_burden: tells_af ? rounded(Math.min(af_s / (analysable_s || 1), 1), 4) : null,
      duration_s: rounded(received / fs, 3),
      analysable_s: rounded(analysable_s, 3),
      beats: samples.length,
      unsure: whole.sure.reduce((count, sure) => count + Number(sure < SURE), 0),
      heart_rate,
      hrv: variabilityOf(whole, model, hrv_withheld ? [] : normal),
      hrv_withheld,
      counts,
      burden: Object.fromEntries(classes.map((label) => [label, rounded(counts[label] / (samples.length || 1), 5)])),
      patterns: Object.fromEntries(ectopic.map((label) => [label, patternsOf(whole, label, rules.bigeminy_cycles)])),
      episodes: episodes.map(({ label, time, duration_s, beats, rate }) => ({ label, time, duration_s, beats, rate })),
      unreadable: unreadable.map(([start, end, reason]) => ({ start, end, reason })),
      hours: Array.from({ length: Math.ceil(received / fs / 3600) }, (_, hour) => ({
        hour,
        ...figuresBetween(whole, rates, classes, hourStart(hour), hourStart(hour + 1)),
      })),
    };
  }

  /**
   * Where its extremes lie, so that a reader can check them.
   * @param {Whole} whole
   * @param {number[]} rates
   * @param {number} intervals That a rate is taken over.
   */
  function landmarksOf(whole, rates, intervals) {
    const { samples } = whole;
    const longest = ["V", "S"].flatMap((label) =>
      runsOf(whole, label)
        .sort((a, b) => b[1] - b[0] - (a[1] - a[0]))
        .slice(0, 1)
        .map(([first, last]) => ({
          name: `Longest run of ${label}`,
          figure: `${last - first + 1} beats`,
          first,
          last,
        })),
    );
    const known = rates.findIndex((rate) => rate > 0);
    const extremes = Object.entries(known < 0 ? {} : { Highest: 1, Lowest: -1 }).map(([name, sign]) => {
      const last = rates.reduce((best, rate, beat) => (sign * rate > sign * rates[best] ? beat : best), known);
      const figure = `${rounded(rates[last], 0)} a minute over ${intervals} intervals`;
      return { name: `${name} rate`, figure, first: last - intervals, last };
    });
    return [...longest, ...extremes].map((one) => ({ ...one, first: samples[one.first], last: samples[one.last] }));
  }

  /**
   * @param {Whole} whole
   * @param {Model} model
   * @param {number[]} rates
   */
  function timelineOf({ samples, labels }, { received, fs }, rates) {
    const count = Math.max(Math.floor(Math.min(samples.length / 4, BINS * Math.max(received / fs / 86_400, 1))), 1);
    const [totals, known] = [new Float64Array(count), new Float64Array(count)];
    /** @type {Record<string, number[]>} */
    const counts = {};
    samples.forEach((sample, beat) => {
      const bin = Math.floor((sample * count) / received);
      if (labels[beat] !== "N") (counts[labels[beat]] ??= Array(count).fill(0))[bin]++;
      if (Number.isNaN(rates[beat])) return;
      totals[bin] += rates[beat];
      known[bin]++;
    });
    return {
      rates: Array.from(totals, (sum, bin) => (known[bin] ? sum / known[bin] : null)),
      counts: Object.fromEntries(Object.entries(counts).sort(([a], [b]) => a.localeCompare(b))),
    };
  }

  /**
   * @param {Model} model
   * @param {Row[]} rows
   */
  function reviewOf(model, rows) {
    const { whole, every } = amended(model, rows);
    const rates = movingRates(whole, model);
    const normal = normalToNormal(whole, model);
    return {
      whole,
      every,
      normal,
      summary: summaryOf(whole, model, rates, normal),
      episodes: [...whole.episodes].sort(byGravity),
      landmarks: landmarksOf(whole, rates, model.rules.rate_intervals),
      timeline: timelineOf(whole, model, rates),
    };
  }

  /** The record as Python packed it, with each beat's sample. @param {Omit<Model, "samples"> & {gaps: number[]}} record */
  function modelOf(record) {
    let at = 0;
    return { ...record, samples: record.gaps.map((gap) => (at += gap)) };
  }

  Object.assign(protoserveReport, { SUSTAINED_S, modelOf, reviewOf, unreadableSeconds });
})();
