/* Heart-rate variability, as `variability.py` works it out. */
(() => {
  const { rounded, total, deviation, beatsOf } = protoserveReport;
  const SURE = 90; // per cent
  const EARLY = 0.85; // of the interval before
  // The seconds of normal intervals that each figure needs.
  const LEAST_S = { sdnn_ms: 50, rmssd_ms: 20, pnn50: 50, sdann_ms: 20, lf_ms2: 120, hf_ms2: 60 };
  const BANDS_HZ = { lf_ms2: [0.04, 0.15], hf_ms2: [0.15, 0.4] };
  const SEGMENT_S = 300;
  const FEWEST_SEGMENTS = 3;
  const AROUND = 5; // intervals on each side
  const STRAY = 1.4; // the ratio to their median
  const MOST_PACED = 0.2; // of the time
  const DOUBLED = [1.7, 2.3]; // an interval over the one before, where a beat is dropped
  const [FEWEST_DROPPED, MOST_DROPPED] = [3, 0.003];
  const GRID_HZ = 4;
  const LEAST_COVERED = 0.8;

  /**
   * The N beats that lie in no episode of these labels.
   * @param {Whole} whole
   * @param {number} fs
   * @param {string[]} labels
   */
  function normalOutside(whole, fs, labels) {
    const normal = whole.labels.map((label) => label === "N");
    for (const one of whole.episodes) if (labels.includes(one.label)) normal.fill(false, ...beatsOf(one, whole, fs));
    return normal;
  }

  /**
   * Whether an interval is near the median of those around it. Beyond either end, they are mirrored.
   * @param {number[]} seconds
   * @param {number} place
   */
  function isInLine(seconds, place) {
    const own_s = Math.max(seconds[place], 1e-3);
    const period = 2 * (seconds.length - 1) || 1;
    let [below, above] = [0, 0];
    for (let other = place - AROUND; other <= place + AROUND; other++) {
      const within = Math.abs(other) % period;
      const theirs_s = seconds[Math.min(within, period - within)];
      if (own_s / theirs_s >= STRAY) below++;
      else if (theirs_s / own_s >= STRAY) above++;
    }
    return below <= AROUND && above <= AROUND;
  }

  /**
   * The beats that end an interval between two N beats that is no pause, in sinus rhythm.
   * A doubtful early beat does not count.
   * @param {Whole} whole
   * @param {Model} model
   */
  function normalToNormal(whole, { fs, rules }) {
    const normal = normalOutside(whole, fs, ["AF", "VT", "VF", "paced"]);
    const isEarly = (/** @type {number} */ beat) => whole.before_s[beat] < EARLY * whole.before_s[beat - 1];
    const counts = (/** @type {number} */ beat) => normal[beat] && !(whole.sure[beat] < SURE && isEarly(beat));
    /** @type {number[]} */
    const beats = [];
    whole.before_s.forEach(
      (own_s, beat) => own_s < rules.pause_s && counts(beat) && counts(beat - 1) && beats.push(beat),
    );
    const seconds = beats.map((beat) => whole.before_s[beat]);
    return beats.filter((_, place) => isInLine(seconds, place));
  }

  /**
   * @param {Whole} whole
   * @param {Model} model
   */
  function whyWithheld(whole, { fs, received }) {
    const paced_s = total(whole.episodes.filter((one) => one.label === "paced").map((one) => one.duration_s));
    if (paced_s > (MOST_PACED * received) / fs) return "a pacemaker sets the rate for much of the recording";
    const normal = normalOutside(whole, fs, ["AF"]);
    let [doubled, count] = [0, 0];
    whole.before_s.forEach((own_s, beat) => {
      if (!normal[beat]) return;
      count++;
      const ratio = own_s / Math.max(whole.before_s[beat - 1], 1e-3);
      if (ratio > DOUBLED[0] && ratio < DOUBLED[1] && normal[beat - 1] && normal[beat - 2]) doubled++;
    });
    const isOften = doubled >= Math.max(FEWEST_DROPPED, MOST_DROPPED * count);
    return isOften ? "intervals often double at once, as when beats are blocked or missed" : null;
  }

  /**
   * Over whole segments that normal intervals fill at least half of.
   * @param {number[]} times
   * @param {number[]} normal_ms
   * @param {number} duration_s
   */
  function sdann(times, normal_ms, duration_s) {
    const segments = Array.from({ length: Math.floor(duration_s / SEGMENT_S) }, () => ({ total_ms: 0, count: 0 }));
    times.forEach((time, i) => {
      const segment = segments[Math.floor(time / SEGMENT_S)];
      if (!segment) return;
      segment.total_ms += normal_ms[i];
      segment.count++;
    });
    const filled = segments.filter(({ total_ms }) => total_ms >= (SEGMENT_S * 1000) / 2);
    return filled.length >= FEWEST_SEGMENTS ? deviation(filled.map(({ total_ms, count }) => total_ms / count)) : null;
  }

  /**
   * A function that joins the points by straight lines. It is quickest for times that follow one another.
   * @param {number[]} times
   * @param {ArrayLike<number>} values
   */
  function interpolating(times, values) {
    let place = 0;
    return (/** @type {number} */ time) => {
      while (place > 0 && times[place] > time) place--;
      while (place < times.length - 2 && times[place + 1] <= time) place++;
      const share = Math.min((time - times[place]) / (times[place + 1] - times[place]), 1);
      return values[place] + share * (values[place + 1] - values[place]);
    };
  }

  /**
   * The squared sizes of the first Fourier coefficients, by Goertzel's recurrence. They are worked out side by side,
   * which is quicker than one after another.
   * @param {Float64Array} series
   * @param {number} bins
   */
  function spectrumOf(series, bins) {
    const factors = new Float64Array(bins).map((_, bin) => 2 * Math.cos((2 * Math.PI * bin) / series.length));
    let [last, before] = [new Float64Array(bins), new Float64Array(bins)];
    for (const value of series) {
      for (let bin = 0; bin < bins; bin++) before[bin] = value - before[bin] + factors[bin] * last[bin];
      [last, before] = [before, last];
    }
    return factors.map((factor, bin) => last[bin] ** 2 + before[bin] ** 2 - factor * last[bin] * before[bin]);
  }

  // By a digest of a segment's points. A correction changes few of a long recording's segments.
  /** @type {Map<string, number[]>} */
  const knownPowers = new Map();

  /** The power in each band. @param {Float64Array} series */
  function bandPowers(series) {
    const size = series.length;
    const mean = series.reduce((sum, value) => sum + value) / size;
    const key = `${size} ${mean} ${series.reduce((sum, value, i) => sum + value * i * i, 0)}`;
    const known = knownPowers.get(key);
    if (known) return known;
    const taper = series.map((_, i) => 0.5 - 0.5 * Math.cos((2 * Math.PI * i) / (size - 1)));
    const tapered = series.map((value, i) => (value - mean) * taper[i]);
    const scale = 2 / (size * taper.reduce((sum, value) => sum + value ** 2, 0));
    const step_hz = 1 / (size / GRID_HZ);
    const spectrum = spectrumOf(tapered, Math.ceil(BANDS_HZ.hf_ms2[1] / step_hz) + 1);
    const powers = Object.values(BANDS_HZ).map(([low, high]) => {
      let power = 0;
      for (let bin = 1; bin * step_hz < high; bin++) {
        // Straight lines between beats damp a wave by a known factor, up to half the heart's rate.
        const cycles = (bin * step_hz * mean) / 1000;
        const damping = (Math.sin(Math.PI * cycles) / (Math.PI * cycles)) ** 4;
        if (bin * step_hz >= low && cycles <= 0.5) power += (scale * spectrum[bin]) / damping;
      }
      return power;
    });
    knownPowers.set(key, powers);
    return powers;
  }

  /**
   * Welch's mean over five-minute segments, less those with too few normal intervals.
   * @param {number[]} times
   * @param {number[]} normal_ms
   */
  function powers(times, normal_ms) {
    const points = Math.ceil((times[times.length - 1] - times[0]) * GRID_HZ);
    const size = Math.min(SEGMENT_S * GRID_HZ, points);
    let sum_ms = 0;
    const sums_ms = normal_ms.map((own_ms) => (sum_ms += own_ms));
    const [filledAt, intervalAt] = [sums_ms, normal_ms].map((values) => interpolating(times, values));
    /** @type {number[][]} */
    const segments = [];
    for (let first = 0; first + size <= points; first += size >> 1) {
      const start = times[0] + first / GRID_HZ;
      const filled_s = (filledAt(start + (size - 1) / GRID_HZ) - filledAt(start)) / 1000;
      if ((filled_s * GRID_HZ) / size < LEAST_COVERED) continue;
      segments.push(bandPowers(new Float64Array(size).map((_, i) => intervalAt(start + i / GRID_HZ))));
    }
    const [lf_ms2, hf_ms2] = [0, 1].map((band) => total(segments.map((one) => one[band])) / segments.length);
    return segments.length ? { lf_ms2, hf_ms2 } : {};
  }

  /**
   * A figure is null where there is too little sinus rhythm for it.
   * @param {Whole} whole
   * @param {Model} model
   * @param {number[]} normal The beats whose intervals count.
   */
  function variabilityOf({ samples }, { fs, received }, normal) {
    const normal_ms = normal.map((beat) => ((samples[beat] - samples[beat - 1]) * 1000) / fs);
    const times = normal.map((beat) => samples[beat] / fs);
    const normal_s = total(normal_ms) / 1000;
    const steps_ms = normal_ms
      .map((own_ms, i) => own_ms - normal_ms[i - 1])
      .filter((_, i) => normal[i - 1] === normal[i] - 1);
    /** @type {Record<string, number | null | undefined>} */
    const found = {
      sdnn_ms: deviation(normal_ms),
      sdann_ms: sdann(times, normal_ms, received / fs),
      ...(normal_s >= LEAST_S.hf_ms2 && powers(times, normal_ms)),
    };
    if (steps_ms.length >= LEAST_S.rmssd_ms / 2) {
      found.rmssd_ms = Math.sqrt(total(steps_ms.map((step_ms) => step_ms ** 2)) / steps_ms.length);
      found.pnn50 = (100 * steps_ms.filter((step_ms) => Math.abs(step_ms) > 50 + 1e-6).length) / steps_ms.length;
    }
    const figures = Object.entries(LEAST_S).map(([name, least_s]) => {
      const value = normal_s >= least_s ? (found[name] ?? null) : null;
      return [name, value === null ? null : rounded(value, 2)];
    });
    return { ...Object.fromEntries(figures), normal_s: rounded(normal_s, 2) };
  }

  Object.assign(protoserveReport, { SURE, normalToNormal, whyWithheld, variabilityOf });
})();
