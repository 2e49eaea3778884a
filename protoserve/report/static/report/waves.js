/* PR, QRS and QT through a recording, as `waves.py` measured them on each ten seconds' median beat. */
(() => {
  const { firstFrom } = protoserveReport;
  const BINS = 288;
  /** @type {Record<string, [number, number]>} The places of each interval's bounds. */
  const INTERVALS = { PR: [0, 1], QRS: [1, 2], QT: [1, 3] };

  /**
   * A beat's sample, its lead, and in ms its interval and the four bounds from its R peak.
   * @typedef {[sample: number, lead: number, rr_ms: number, ...bounds: (number | null)[]]} Segment
   * @typedef {{sample: number, lead: number, rr_ms: number, bounds: (number | null)[]}} Measured
   */

  /**
   * Those whose beat is still normal. In AF there is no P wave.
   * @param {Segment[]} segments
   * @param {Whole} whole
   * @param {number} fs
   * @returns {Measured[]}
   */
  function measuredIn(segments, { samples, labels, episodes }, fs) {
    const inAf = episodes.filter(({ label }) => label === "AF");
    return segments.flatMap(([sample, lead, rr_ms, ...bounds]) => {
      const beat = firstFrom(samples, sample);
      if (samples[beat] !== sample || labels[beat] !== "N") return [];
      const lastAf = inAf[firstFrom(inAf, sample / fs + 1e-3, (/** @type {Episode} */ one) => one.time) - 1];
      if (lastAf && sample / fs < lastAf.time + lastAf.duration_s + 1e-3) bounds[0] = null;
      return [{ sample, lead, rr_ms, bounds }];
    });
  }

  /**
   * Its two ends in seconds; undefined if it was not measured.
   * @param {Measured} one
   * @param {string} name
   * @param {number} fs
   */
  function endsOf({ sample, bounds }, name, fs) {
    const [from, to] = INTERVALS[name].map((bound) => bounds[bound]);
    return from === null || to === null ? undefined : [sample / fs + from / 1000, sample / fs + to / 1000];
  }

  /**
   * NaN if it was not measured. QTc is Fridericia's.
   * @type {(one: Measured, name: string) => number}
   */
  function lengthOf(one, name) {
    if (name === "QTc") return lengthOf(one, "QT") / Math.cbrt(one.rr_ms / 1000);
    const [from, to] = INTERVALS[name];
    return (one.bounds[to] ?? NaN) - (one.bounds[from] ?? NaN);
  }

  /** Null if there are none. @param {number[]} values */
  function median(values) {
    const sorted = Float64Array.from(values).sort();
    return sorted.length ? (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2 : null;
  }

  /**
   * For each interval: its median, and its medians in equal parts of the recording.
   * @param {Measured[]} measured
   * @param {Model} model
   */
  function trendsOf(measured, { received, fs }) {
    const count = Math.min(Math.ceil(received / fs / 10), BINS);
    return [...Object.keys(INTERVALS), "QTc"].map((name) => {
      /** @type {number[][]} */
      const bins = Array.from({ length: count }, () => []);
      for (const one of measured) {
        const length_ms = lengthOf(one, name);
        if (!Number.isNaN(length_ms)) bins[Math.floor((one.sample * count) / received)].push(length_ms);
      }
      return { name, median: median(bins.flat()), values: bins.map(median) };
    });
  }

  /**
   * Of those in which this interval was measured, the one nearest to a time.
   * @param {Measured[]} measured
   * @param {string} name
   * @param {number} sample
   */
  function nearestMeasured(measured, name, sample) {
    const own = measured.filter((one) => !Number.isNaN(lengthOf(one, name)));
    const place = firstFrom(own, sample, (/** @type {Measured} */ one) => one.sample);
    const around = own.slice(Math.max(place - 1, 0), place + 1);
    return around.sort((a, b) => Math.abs(a.sample - sample) - Math.abs(b.sample - sample)).at(0);
  }

  Object.assign(protoserveReport, { INTERVALS, measuredIn, endsOf, trendsOf, nearestMeasured });
})();
