/* Episodes from beats and findings, as `rules.py`, `tracker.py`, `growing.py` and `episode_edits.py` make them. */
(() => {
  const { firstFrom, rounded, sumUpTo, total, shared } = protoserveReport;
  // The most serious first.
  const EPISODES = "VF VT pause flatline AF SVT bradycardia tachycardia bigeminy trigeminy paced".split(" ");
  const WITHOUT_BEATS = ["pause", "flatline"];
  const BY_A_PERSON = "marked by a person";
  const NEAR_S = 1e-6;
  const REJECTED = 0.5; // the share of an episode that a rejection must cover

  /**
   * `back` gives, where the rule holds, over how many intervals up to a beat, and 0 elsewhere.
   * @typedef {{label: string, words: string, back: (beat: number) => number, sure?: (beat: number) => boolean}} Rule
   * @typedef {(beat: number) => boolean} Test
   */

  /**
   * @param {Test} test
   * @param {number} last
   * @param {number} count
   */
  function holdsThroughout(test, last, count) {
    for (let beat = last; beat > last - count; beat--) if (beat < 0 || !test(beat)) return false;
    return true;
  }

  /**
   * Where enough of the last few beats are flagged: how far back the first of those is.
   * @param {Test} flagged
   * @param {Test} valid
   * @param {number[]} needed
   * @param {number} last
   */
  function mostly(flagged, valid, [few, least], last) {
    if (!flagged(last) || !holdsThroughout(valid, last, few)) return 0;
    let count = 0;
    let first = last;
    for (let beat = last; beat > last - few; beat--) {
      if (!flagged(beat)) continue;
      count++;
      first = beat;
    }
    return count >= least ? last - first : 0;
  }

  /**
   * @param {Model} model
   * @param {Beats} beats
   * @returns {Rule[]}
   */
  function rulesOver({ rules, limits: [slowBpm, fastBpm] }, { labels, before_s }) {
    /** @type {Test} */
    const linked = (beat) => !Number.isNaN(before_s[beat]);

    /** @type {(label: string, ectopic: string) => Rule} */
    function run(label, ectopic) {
      const intervals = rules.run_beats - 1;
      /** @type {Test} */
      const goesOn = (beat) =>
        labels[beat] === ectopic && labels[beat - 1] === ectopic && before_s[beat] <= 60 / rules.run_ends_bpm;
      /** @type {Test} */
      const isFast = (beat) => sumUpTo(before_s, beat, intervals) <= (intervals * 60) / rules.fast_bpm;
      return {
        label,
        words: `${rules.run_beats} or more ${ectopic} beats in a row that reach ${rules.fast_bpm} a minute`,
        back: (beat) => Number(goesOn(beat)),
        sure: (beat) => isFast(beat) && holdsThroughout(goesOn, beat, intervals),
      };
    }

    /** @type {(label: string, period: number) => Rule} */
    function pattern(label, period) {
      const count = rules.bigeminy_cycles * period;
      /** @type {Test} */
      const ends = (last) =>
        labels[last] === "V" &&
        holdsThroughout((beat) => labels[beat] === ((last - beat) % period ? "N" : "V"), last, count) &&
        holdsThroughout(linked, last, count - 1);
      const words = `${"N ".repeat(period - 1)}V, ${rules.bigeminy_cycles} or more times in a row`;
      return { label, words, back: (beat) => (ends(beat) ? count - 1 : 0) };
    }

    /** @type {(label: string, bpm: number, valid: Test) => Rule} */
    function rate(label, bpm, valid) {
      const isFast = label === "tachycardia";
      const [few] = rules[label];
      const beyond_s = before_s.map((own_s) => (60 / bpm - own_s) * (isFast ? 1 : -1));
      /** @type {Test} */
      const isBeyond = (beat) => beyond_s[beat] > 0;
      const words = `${isFast ? "over" : "under"} ${bpm} a minute for ${few} intervals or more`;
      return {
        label,
        words: words + (isFast ? ", with few V beats" : ""),
        back(beat) {
          const back = mostly(isBeyond, valid, rules[label], beat);
          return back && sumUpTo(beyond_s, beat, few) > 0 ? back + 1 : 0;
        },
      };
    }

    /** @type {Test} */
    const isPaced = (beat) => labels[beat] === "Q";
    return [
      run("VT", "V"),
      pattern("bigeminy", 2),
      pattern("trigeminy", 3),
      run("SVT", "S"),
      rate("tachycardia", fastBpm, (beat) => linked(beat) && !(labels[beat] === "V" && labels[beat - 1] === "V")),
      rate("bradycardia", slowBpm, linked),
      {
        label: "paced",
        words: `${rules.paced[1]} or more of ${rules.paced[0]} beats in a row are Q`,
        back: (beat) => mostly(isPaced, linked, rules.paced, beat),
      },
    ];
  }

  /**
   * Beats at which a rule holds make one finding, as long as their reaches touch.
   * @param {Rule} rule
   * @param {number[]} times
   * @returns {Finding[]}
   */
  function findingsBy({ label, words, back, sure }, times) {
    /** @type {{first: number, last: number, sure: boolean}[]} */
    const groups = [];
    for (let beat = 0; beat < times.length; beat++) {
      const first = beat - back(beat);
      if (first === beat) continue;
      if (!groups.length || first > groups[groups.length - 1].last) groups.push({ first, last: beat, sure: false });
      const group = groups[groups.length - 1];
      group.first = Math.min(group.first, first);
      group.last = beat;
      group.sure ||= sure?.(beat) ?? true;
    }
    return groups
      .filter((group) => group.sure || group.last === times.length - 1)
      .map(({ first, last, sure }) => ({
        label,
        start_s: times[first],
        end_s: times[last],
        merit: 0,
        sure,
        rule: words,
      }));
  }

  /** @type {(rules: Model["rules"], start_s: number, end_s: number) => Finding} */
  function pause(rules, start_s, end_s) {
    const rule = `no beat for ${rules.pause_s} s or more, in a signal that is readable throughout`;
    return { label: "pause", start_s, end_s, merit: 0, sure: true, rule };
  }

  /**
   * Of one label. A network explains an episode before a rule does.
   * @param {Finding[]} findings
   * @param {number} reach_s
   */
  function joined(findings, reach_s) {
    /** @type {Finding[]} */
    const every = [];
    for (const later of findings.sort((a, b) => a.start_s - b.start_s)) {
      const one = every.at(-1);
      if (!one || later.start_s > one.end_s + reach_s) {
        every.push(later);
        continue;
      }
      const best = !later.rule && (one.rule || later.merit > one.merit) ? later : one;
      const end_s = Math.max(one.end_s, later.end_s);
      every[every.length - 1] = { ...best, start_s: one.start_s, end_s, sure: one.sure || later.sure };
    }
    return every;
  }

  /**
   * @param {Finding} finding
   * @param {number[]} times
   * @param {{intervals: Float64Array, seconds: Float64Array}} tallies The known intervals up to each beat.
   * @param {number} now_s
   * @returns {Episode}
   */
  function counted({ label, start_s, end_s, rule, waves_bpm }, times, tallies, now_s) {
    const first = firstFrom(times, start_s - NEAR_S);
    const last = firstFrom(times, end_s + NEAR_S) - 1;
    const hasBeats = first <= last && !WITHOUT_BEATS.includes(label);
    const intervals = hasBeats ? tallies.intervals[last] - tallies.intervals[first] : 0;
    const seconds = hasBeats ? tallies.seconds[last] - tallies.seconds[first] : 0;
    const duration_s = Math.min(end_s, now_s) - start_s;
    const byBeats = seconds ? (60 * intervals) / seconds : 60 / duration_s;
    const rate = waves_bpm && (label === "VF" || intervals < duration_s) ? waves_bpm : byBeats;
    const beats = hasBeats ? last - first + 1 : 0;
    return {
      label,
      time: rounded(start_s, 3),
      duration_s: rounded(duration_s, 3),
      beats,
      rate: rounded(rate, 1),
      rule,
    };
  }

  /** @param {number[]} before_s */
  function talliesOf(before_s) {
    const intervals = new Float64Array(before_s.length);
    const seconds = new Float64Array(before_s.length);
    before_s.forEach((own_s, beat) => {
      intervals[beat] = (beat && intervals[beat - 1]) + Number(!Number.isNaN(own_s));
      seconds[beat] = (beat && seconds[beat - 1]) + (own_s || 0);
    });
    return { intervals, seconds };
  }

  /**
   * @param {Model} model
   * @param {Beats} beats
   * @param {Finding[]} standing What only the signal can show.
   */
  function episodesOf(model, beats, standing) {
    const { fs, rules } = model;
    const times = beats.samples.map((sample) => sample / fs);
    const findings = [standing, ...rulesOver(model, beats).map((rule) => findingsBy(rule, times))].flat();
    beats.before_s.forEach((own_s, beat) => {
      if (own_s >= rules.pause_s) findings.push(pause(rules, times[beat - 1], times[beat]));
    });
    const tallies = talliesOf(beats.before_s);
    return EPISODES.flatMap((label) => {
      // Two pauses share the beat between them, and stay two.
      const reach_s = label === "pause" ? -rules.pause_overlap_s : NEAR_S;
      const own = findings.filter((one) => one.label === label);
      const sure = joined(own, reach_s).filter((one) => one.sure);
      return sure.map((one) => counted(one, times, tallies, model.received / fs));
    });
  }

  /** @type {(label: string, start_s: number, end_s: number, beats: Beats, fs: number) => Episode} */
  function marked(label, start_s, end_s, { samples, before_s }, fs) {
    const first = firstFrom(samples, start_s * fs - 1);
    const beats = WITHOUT_BEATS.includes(label) ? 0 : firstFrom(samples, end_s * fs + 1) - first;
    const known_s = before_s.slice(first + 1, first + beats).filter((own_s) => own_s > 0);
    const rate = known_s.length ? rounded(60 / (total(known_s) / known_s.length), 1) : 0;
    return {
      label,
      time: rounded(start_s, 3),
      duration_s: rounded(end_s - start_s, 3),
      beats,
      rate,
      rule: BY_A_PERSON,
    };
  }

  /**
   * A rejection takes the episodes that lie at least half within it. A marked episode takes in those that it overlaps.
   * @param {Episode[]} found
   * @param {Row[]} rows
   * @param {Beats} beats
   * @param {number} fs
   */
  function edited(found, rows, beats, fs) {
    let episodes = found;
    for (const [action, first, end, label] of rows) {
      if (action !== "reject" && action !== "episode") continue;
      const least = action === "reject" ? REJECTED : 1e-9;
      const taken = episodes.filter(
        ({ label: own, time, duration_s }) =>
          own === label && shared(time, time + duration_s, first / fs, end / fs) >= least * duration_s,
      );
      episodes = episodes.filter((one) => !taken.includes(one));
      if (action === "reject") continue;
      const start_s = Math.min(first / fs, ...taken.map((one) => one.time));
      const end_s = Math.max(end / fs, ...taken.map((one) => one.time + one.duration_s));
      episodes.push(marked(label, start_s, end_s, beats, fs));
    }
    return episodes.sort((a, b) => a.time - b.time || EPISODES.indexOf(a.label) - EPISODES.indexOf(b.label));
  }

  /** @type {(a: Episode, b: Episode) => number} */
  const byGravity = (a, b) => EPISODES.indexOf(a.label) - EPISODES.indexOf(b.label) || b.duration_s - a.duration_s;

  Object.assign(protoserveReport, { EPISODES, BY_A_PERSON, REJECTED, pause, episodesOf, edited, byGravity });
})();
