/* A recording as it is after corrections. It follows `amending.py` step by step, and a test holds the two equal. */
(() => {
  const { firstFrom, nearestWhole, shared, REJECTED, pause, episodesOf, edited } = protoserveReport;
  const TICKS = 10_000; // a second

  /** @param {Span[]} spans */
  function united(spans) {
    /** @type {Span[]} */
    const every = [];
    for (const [start, end, reason] of [...spans].sort((a, b) => a[0] - b[0] || a[1] - b[1])) {
      const last = every.at(-1);
      if (last && start < last[1]) {
        every[every.length - 1] = [last[0], Math.max(end, last[1]), last[2] === "marked" ? "marked" : reason];
      } else every.push([start, end, reason]);
    }
    return every;
  }

  /**
   * Whether any of the sorted, separate `spans` lies between two samples.
   * @param {Span[]} spans
   * @param {number} start
   * @param {number} end
   */
  const liesBetween = (spans, start, end) =>
    spans.length > 0 && spans[firstFrom(spans, start + 0.5, (/** @type {Span} */ span) => span[1])]?.[0] <= end;

  /** The stretches that a person marked as VF, and did not reject later. @param {Row[]} rows */
  function fibrillating(rows) {
    /** @type {Span[]} */
    let spans = [];
    for (const [action, first, end] of rows.filter((row) => row[3] === "VF")) {
      if (action === "episode") spans = united([...spans, [first, end, "marked"]]);
      else spans = spans.filter(([from, to]) => shared(from, to, first, end) / (to - from) < REJECTED);
    }
    return spans;
  }

  /**
   * A person's label for each sample. The later holds, but a beat's own outranks its group's.
   * @param {Model} model
   * @param {Row[]} rows
   */
  function labelled({ samples, rules, fs }, rows) {
    const reach = rules.same_beat_s * fs;
    /** @type {number[]} */
    const added = [];
    const [ofGroups, own] = [new Map(), new Map()];
    for (const [action, sample, , label] of rows) {
      if (!["relabel", "add", "group"].includes(action)) continue;
      const place = firstFrom(samples, sample);
      const isNear = (/** @type {number} */ at) => Math.abs(at - sample) <= reach;
      const around = [samples[place - 1], samples[place]].filter(isNear);
      const beat = around.sort((a, b) => Math.abs(a - sample) - Math.abs(b - sample))[0] ?? added.find(isNear);
      if (beat === undefined) added.push(sample);
      (action === "group" ? ofGroups : own).set(beat ?? sample, label);
    }
    /** @type {Map<number, string>} */
    const said = new Map([...ofGroups, ...own]);
    return { said, added: added.sort((a, b) => a - b) };
  }

  /**
   * Every beat that the model found or a person added, artefacts too. `row` is -1 for one that was added.
   * @param {Model} model
   * @param {Row[]} rows
   * @param {Span[]} beatless
   */
  function amendedBeats(model, rows, beatless) {
    const { said, added } = labelled(model, rows);
    const samples = [...model.samples];
    const places = samples.map((_, row) => row);
    for (const sample of added) {
      const place = firstFrom(samples, sample);
      samples.splice(place, 0, sample);
      places.splice(place, 0, -1);
    }
    /** @type {string[]} */
    const corrected = Array(samples.length).fill("");
    for (const [sample, label] of said) corrected[firstFrom(samples, sample)] = label;
    for (const [start, end] of beatless) corrected.fill("artefact", firstFrom(samples, start), firstFrom(samples, end));
    return { samples, rows: places, corrected, added };
  }
  /** @typedef {ReturnType<typeof amendedBeats>} Amended */

  /**
   * Of two beats that did not follow one another before.
   * @param {Model} model
   * @param {number} start
   * @param {number} end
   */
  function newInterval({ samples, before, unreadable, fs, longest_next_s }, start, end) {
    const gap_s = (end - start) / fs;
    const [first, last] = [start + 1, end].map((sample) => firstFrom(samples, sample));
    const isDoubtful = last === samples.length || before.slice(first, last + 1).includes(0);
    const isBroken = (isDoubtful && gap_s >= longest_next_s) || liesBetween(unreadable, start, end);
    return isBroken ? NaN : nearestWhole(gap_s * TICKS) / TICKS;
  }

  /**
   * @param {Model} model
   * @param {Amended} every
   * @param {Span[]} beatless
   */
  function trueBeats(model, { samples, rows, corrected }, beatless) {
    /** @type {Beats} */
    const beats = { samples: [], labels: [], before_s: [], sure: [] };
    let previous = -1;
    samples.forEach((sample, place) => {
      if (corrected[place] === "artefact") return;
      const row = rows[place];
      let before_s = NaN;
      if (previous >= 0 && !liesBetween(beatless, samples[previous], sample)) {
        const isAsBefore = rows[previous] >= 0 && row === rows[previous] + 1;
        before_s = isAsBefore ? model.before[row] / TICKS || NaN : newInterval(model, samples[previous], sample);
      }
      beats.samples.push(sample);
      beats.labels.push(corrected[place] || model.labels[row]);
      beats.before_s.push(before_s);
      beats.sure.push(corrected[place] ? 100 : model.sure[row]);
      previous = place;
    });
    return beats;
  }

  /**
   * What only the signal can show, less marked stretches.
   * VT also loses the beats said not to be V, and a flatline is split by a beat that is added.
   * @param {Model} model
   * @param {Amended} every
   * @param {Span[]} noise
   * @param {Span[]} beatless
   * @returns {Finding[]}
   */
  function standing({ findings, fs, rules }, { samples, corrected, added }, noise, beatless) {
    const notVt = [...beatless];
    corrected.forEach((label, place) => {
      if (label && label !== "V") notVt.push([samples[place - 1] ?? -Infinity, samples[place + 1] ?? Infinity]);
    });
    /** @type {Record<string, (number | string | undefined)[][]>} */
    const cutsOf = { VT: notVt, VF: noise, flatline: [...beatless, ...added.map((sample) => [sample, sample])] };
    return findings.flatMap((finding) => {
      const spans = /** @type {number[][]} */ (cutsOf[finding.label] ?? beatless);
      const cuts = spans.filter(([start, end]) => start / fs < finding.end_s && end / fs > finding.start_s);
      if (!cuts.length) return [finding];
      const edges = (/** @type {number} */ side) => cuts.map((cut) => cut[side] / fs).sort((a, b) => a - b);
      const ends_s = [...edges(0), finding.end_s];
      return [finding.start_s, ...edges(1)]
        .map((start_s, i) => ({ ...finding, start_s, end_s: ends_s[i] }))
        .filter(({ start_s, end_s }) => end_s - start_s >= rules.shortest_kept_s);
    });
  }

  /**
   * Each runs from what is now the last beat before its end, and stops at a marked stretch.
   * @param {Model} model
   * @param {number[]} samples
   * @param {Span[]} interruptions
   * @returns {Finding[]}
   */
  function silences({ silences: ends, rules, fs }, samples, interruptions) {
    return ends.flatMap((until) => {
      const last = samples[firstFrom(samples, until) - 1];
      const end = Math.min(until, interruptions.find((span) => span[1] > last)?.[0] ?? Infinity);
      return end - last >= (rules.open_pause_s ?? Infinity) * fs ? [pause(rules, last / fs, end / fs)] : [];
    });
  }

  /**
   * @param {Model} model
   * @param {Row[]} given
   * @returns {{whole: Whole, every: Amended}}
   */
  function amended(model, given) {
    /** @type {Row[]} */
    const rows = given.map(([action, sample, end, label]) => [action, sample, Math.min(end, model.received), label]);
    const noise = united(rows.filter((row) => row[0] === "unreadable").map(([, from, to]) => [from, to, "marked"]));
    const inVf = fibrillating(rows);
    const beatless = united([...noise, ...inVf]);
    const every = amendedBeats(model, rows, beatless);
    const beats = trueBeats(model, every, beatless);
    const unreadable = united([...model.unreadable, ...noise]);
    const findings = [
      ...standing(model, every, noise, beatless),
      ...silences(model, beats.samples, united([...unreadable, ...inVf])),
    ];
    const episodes = edited(episodesOf(model, beats, findings), rows, beats, model.fs);
    return { whole: { ...beats, unreadable, episodes }, every };
  }

  /**
   * The places of an episode's first beat and of the one after its last.
   * @param {Episode} episode
   * @param {Beats} beats
   * @param {number} fs
   */
  const beatsOf = ({ time, duration_s }, { samples }, fs) =>
    [time - 1e-3, time + duration_s + 1e-3].map((edge_s) => firstFrom(samples, Math.ceil(edge_s * fs)));

  Object.assign(protoserveReport, { amended, beatsOf });
})();
