/* An episode in words, and the controls with which a reader marks or changes one. */
(() => {
  const { make, button, count, rounded, EPISODES, BY_A_PERSON, SUSTAINED_S } = protoserveReport;
  /** @type {Record<string, string>} */
  const NAMES = {
    VF: "Ventricular fibrillation or flutter",
    AF: "Atrial fibrillation (which includes irregular flutter)",
    SVT: "Supraventricular tachycardia",
    paced: "Paced rhythm",
  };

  /** @param {number} seconds */
  function lengthInWords(seconds) {
    if (seconds < 120) return `${rounded(seconds, 1).toFixed(1)} s`;
    return seconds < 7200 ? `${rounded(seconds / 60, 0)} minutes` : `${(seconds / 3600).toFixed(1)} hours`;
  }

  /** As `wording.py` has it. @param {Episode} episode */
  function factsOf({ label, duration_s, beats, rate, rule }) {
    const ofVt = `${duration_s >= SUSTAINED_S ? "Sustained" : "Non-sustained"} VT`;
    const name = label === "VT" ? ofVt : (NAMES[label] ?? label[0].toUpperCase() + label.slice(1));
    let words = `${name} for ${lengthInWords(duration_s)}`;
    if (label === "VF" && !rule) words += `, with about ${rounded(rate, 0)} waves a minute`;
    else if (beats > 1) words += `: ${count(beats)} beats at ${rounded(rate, 0)} a minute`;
    if (rule === BY_A_PERSON) return `${words}, ${rule}.`;
    return rule ? `${words}. The rule is: ${rule}.` : `${words}.`;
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
      EPISODES.map((/** @type {string} */ label) => new Option(label)),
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
    const cancel = button("Cancel", done);
    return {
      node: make(
        "div",
        { className: "controls", role: "group", ariaLabel: "Episode" },
        "Episode",
        choice,
        apply,
        cancel,
      ),
      /** @param {Episode} [episode] */
      edit(episode) {
        open = episode;
        if (episode) choice.value = episode.label;
      },
      isOpen: () => Boolean(open),
      update() {
        const [from = 0, to = 0] = calipers() ?? [];
        apply.disabled = to <= from;
        apply.textContent = open ? "Change it to this label and these times" : "Mark the calipers' stretch";
        cancel.hidden = !open;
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

  Object.assign(protoserveReport, { factsOf, episodeEditor, rejection });
})();
