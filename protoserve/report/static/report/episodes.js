/* A reader's changes to episodes, and the verdict that follows. Python does the same when it is given the corrections. */
(() => {
  const { make, button } = protoserveReport;
  const LABELS = [
    "VF",
    "VT",
    "pause",
    "flatline",
    "AF",
    "SVT",
    "bradycardia",
    "tachycardia",
    "bigeminy",
    "trigeminy",
    "paced",
  ];
  const BY_A_PERSON = "marked by a person";

  /** @typedef {{label: string, time: number, duration_s: number, beats?: number, rate?: number, rule?: string | null, facts?: string}} Episode */
  /** @typedef {[action: string, sample: number, end: number, label: string]} Row */

  /**
   * @param {Episode} episode
   * @param {number} from
   * @param {number} to
   */
  const shared = ({ time, duration_s }, from, to) => Math.min(to, time + duration_s) - Math.max(from, time);

  /**
   * @param {Episode} a
   * @param {Episode} b
   */
  const byGravity = (a, b) => LABELS.indexOf(a.label) - LABELS.indexOf(b.label) || b.duration_s - a.duration_s;

  /**
   * @param {Episode[]} episodes
   * @param {Row[]} rows
   * @param {{fs: number, between: (from: number, to: number) => {sample: number}[]}} recording
   */
  function edited(episodes, rows, { fs, between }) {
    let kept = episodes;
    for (const [action, first, end, label] of rows) {
      if (action !== "reject" && action !== "episode") continue;
      const least = action === "reject" ? 0.5 : 1e-9;
      const taken = kept.filter(
        (one) => one.label === label && shared(one, first / fs, end / fs) >= least * one.duration_s,
      );
      kept = kept.filter((one) => !taken.includes(one));
      if (action === "reject") continue;
      const time = Math.min(first / fs, ...taken.map((one) => one.time));
      const until = Math.max(end / fs, ...taken.map((one) => one.time + one.duration_s));
      const beats = between(time, until);
      const rate =
        beats.length > 1 ? (60 * fs * (beats.length - 1)) / (beats[beats.length - 1].sample - beats[0].sample) : 0;
      kept.push({ label, time, duration_s: until - time, beats: beats.length, rate, rule: BY_A_PERSON });
    }
    return kept;
  }

  /**
   * @param {Episode[]} episodes
   * @param {any} reviewSummary
   */
  function verdictOf(episodes, { summary, grounds }) {
    let fibrillation = 0;
    for (const one of episodes.filter(({ label }) => label === "AF")) {
      fibrillation += one.duration_s;
      for (const { start, end } of summary.unreadable)
        fibrillation -= Math.max(shared(one, start / summary.fs, end / summary.fs), 0);
    }
    const has = (/** @type {string[]} */ labels) => episodes.some(({ label }) => labels.includes(label));
    const isMostlyAf = grounds.read && fibrillation >= summary.analysable_s * grounds.verdict_af_share;
    let verdict = has(grounds.verdict_not_sinus) || grounds.sounds_other ? "other" : "sinus";
    if (!grounds.read) verdict = "unreadable";
    if (has(grounds.verdict_dangerous)) verdict = "other";
    const outranked = episodes.some(
      ({ label, duration_s }) => label === "VF" || (label === "VT" && duration_s >= grounds.sustained_s),
    );
    if (fibrillation >= grounds.verdict_af_s || isMostlyAf) verdict = outranked ? "other" : "AF";
    const most_serious = LABELS.find((label) => has([label])) ?? null;
    return {
      verdict: summary.verdict && verdict,
      most_serious,
      af_burden: Math.min(fibrillation / (summary.analysable_s || 1), 1),
    };
  }

  /**
   * How a recording stands with the rows that Python has not counted.
   * @param {any} reviewSummary
   * @param {Row[]} rows
   * @param {Parameters<typeof edited>[2]} recording
   */
  function withEpisodeEdits(reviewSummary, rows, recording) {
    const changed = edited(reviewSummary.episodes, rows, recording);
    if (changed === reviewSummary.episodes) return reviewSummary;
    const episodes = changed.sort(byGravity);
    const figures = episodes
      .map(({ label, time, duration_s, beats, rate }) => ({ label, time, duration_s, beats, rate }))
      .sort((a, b) => a.time - b.time);
    return {
      ...reviewSummary,
      episodes,
      summary: { ...reviewSummary.summary, ...verdictOf(episodes, reviewSummary), episodes: figures },
    };
  }

  /**
   * The controls that mark the calipers' stretch as an episode, or change the one that is open to it.
   * @param {any} recording
   * @param {() => number[] | undefined} calipers
   * @param {() => void} done
   */
  function episodeEditor(recording, calipers, done) {
    const { fs, clock, received } = recording;
    const choice = make(
      "select",
      { ariaLabel: "Episode's label" },
      LABELS.map((label) => new Option(label)),
    );
    /** @type {Episode | undefined} */
    let open;

    function mark() {
      const [from, to] = (calipers() ?? []).map((seconds) => Math.min(Math.round(seconds * fs), received));
      if (!(to > from)) return;
      const rows = [...(open ? [rejection(open, fs)] : []), ["episode", from, to, choice.value]];
      recording.correct(
        `${open ? `changing ${open.label} to` : "marking"} ${choice.value} at ${clock(from / fs)}`,
        rows,
      );
      done();
    }

    const apply = button("", mark);
    return {
      node: make("div", { className: "controls", role: "group", ariaLabel: "Episode" }, "Episode", choice, apply),
      /** @param {Episode} [episode] */
      edit(episode) {
        open = episode;
        if (episode) choice.value = episode.label;
      },
      update() {
        const [from = 0, to = 0] = calipers() ?? [];
        apply.disabled = to <= from;
        apply.textContent = open ? "Change it to this label and these times" : "Mark the calipers' stretch";
      },
    };
  }

  /**
   * @param {Episode} episode
   * @param {number} fs
   */
  const rejection = ({ label, time, duration_s }, fs) => [
    "reject",
    Math.floor(time * fs),
    Math.ceil((time + duration_s) * fs),
    label,
  ];

  Object.assign(protoserveReport, { byGravity, withEpisodeEdits, episodeEditor, rejection });
})();
