/* A recording of several days, with a row for each. */
(() => {
  const { make, figure, count } = protoserveReport;
  const DAY_S = 86400;

  /**
   * What the timeline draws for each calendar day.
   * @param {any} recording
   */
  function daysOf(recording) {
    const { clock, duration, review } = recording;
    const whole = recording.timelineOf();
    return Array.from({ length: Math.ceil((clock.offset + duration) / DAY_S) }, (_, day) => {
      const from = day * DAY_S - clock.offset;
      const to = from + DAY_S;
      /** @type {{label: string, time: number, duration_s: number}[]} */
      const every = review.episodes;
      const episodes = every.filter(({ time, duration_s }) => time < to && time + duration_s > from);
      const tally = [...new Set(episodes.map(({ label }) => label))].map(
        (label) => `${label} ${count(episodes.filter((one) => one.label === label).length)}`,
      );
      return { ...whole, from, to, episodes, name: clock.day(Math.max(from, 0)), words: tally.join(" · ") };
    });
  }

  /**
   * @param {any} recording
   * @param {(seconds: number) => void} moveTo
   */
  function daysView(recording, moveTo) {
    const node = make("div", { className: "days" });
    node.update = () =>
      node.replaceChildren(
        ...daysOf(recording).map((day) => {
          const row = figure("day", () => day);
          row.onclick = (/** @type {MouseEvent} */ event) => {
            const box = row.getBoundingClientRect();
            const share =
              (event.clientX - box.left - protoserveReport.CHART_LEFT) / (box.width - protoserveReport.CHART_LEFT);
            moveTo(Math.min(Math.max(day.from + share * DAY_S, 0), recording.duration));
          };
          return row;
        }),
      );
    return node;
  }

  Object.assign(protoserveReport, {
    daysOf,
    daysView,
    isSeveralDays: (/** @type {number} */ seconds) => seconds > 26 * 3600,
  });
})();
