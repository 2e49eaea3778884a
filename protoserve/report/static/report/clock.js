/* Times, as the page writes them and as a reader types them. */
(() => {
  const { readTime } = protoserveReport;
  const DAY_S = 86400;
  const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

  /** @param {number} value */
  const two = (value) => String(value).padStart(2, "0");

  /** @param {number} seconds */
  function duration(seconds) {
    const whole = Math.floor(seconds);
    return `${Math.floor(whole / 3600)}:${two(Math.floor(whole / 60) % 60)}:${two(whole % 60)}`;
  }

  /** @param {number} seconds */
  const length = (seconds) => (seconds < 120 ? `${seconds.toFixed(1)} s` : duration(seconds));

  /**
   * Seconds from the start to the time of day, with the day if there are several. With no start, to the time since.
   * @param {{start: string | null, duration_s: number, clock_changes: {time: number, shift_s: number}[]}} summary
   */
  function clockFrom({ start, duration_s, clock_changes: changes }) {
    const offset = readTime(start ?? "")?.value ?? 0;
    const firstDay = start?.match(/^\d{4}-\d\d-\d\d/)?.[0];

    /** @param {number} elapsed */
    const sinceMidnight = (elapsed) =>
      changes.reduce((total, change) => total + (change.time <= elapsed ? change.shift_s : 0), offset + elapsed);
    const crossesMidnight = sinceMidnight(duration_s) > DAY_S;

    /** @param {number} elapsed */
    function day(elapsed) {
      const days = Math.floor(sinceMidnight(elapsed) / DAY_S);
      if (!firstDay) return `day\u00a0${days + 1}`;
      const date = new Date(Date.parse(firstDay) + days * DAY_S * 1000);
      return `${date.getUTCDate()}\u00a0${MONTHS[date.getUTCMonth()]}`;
    }

    /** @param {number} elapsed */
    const time = (elapsed) => (start ? duration(sinceMidnight(elapsed) % DAY_S).padStart(8, "0") : duration(elapsed));

    /** @param {number} elapsed */
    function exact(elapsed) {
      const milliseconds = Math.round(sinceMidnight(elapsed) * 1000) % 1000;
      return `${time(elapsed + 0.0005)}.${String(milliseconds).padStart(3, "0")}`;
    }

    /** @param {number} shown Seconds from the first midnight. A time that the clock skipped gives the jump. */
    const elapsedAt = (shown) =>
      changes.reduce(
        (at, change) => (at >= change.time ? Math.max(at - change.shift_s, change.time) : at),
        shown - offset,
      );

    /** @param {number} elapsed */
    const isWithin = (elapsed) => elapsed >= -1 && elapsed <= duration_s + 1;

    /**
     * Each time in the recording at which its clock showed this.
     * @param {{value: number, dates: number[], zone?: number}} moment
     */
    function occurrences({ value, dates, zone }) {
      if (!start || (dates.length && !firstDay)) return [];
      const everyDay = Array.from({ length: Math.ceil(sinceMidnight(duration_s) / DAY_S) + 2 }, (_, i) => i - 1);
      const days = dates.length ? dates.map((date) => (date - Date.parse(firstDay ?? "")) / DAY_S / 1000) : everyDay;
      const ownZone = readTime(start)?.zone;
      const place = (/** @type {number} */ shown) =>
        zone === undefined || ownZone === undefined ? elapsedAt(shown) : shown - zone + ownZone - offset;
      return days.map((count) => place(count * DAY_S + value)).filter(isWithin);
    }

    /**
     * Seconds from the start; NaN if it is no time in the recording, or could be two. A time of day is the one nearest
     * to `near`. Python's `placing.py` reads a table's times by the same rules.
     * @param {string} typed
     * @param {number} near
     */
    function parse(typed, near) {
      const written = readTime(typed);
      if (!written) return NaN;
      const { kind, value, isShort } = written;
      if (kind === "seconds") return isWithin(value) ? value : NaN;
      const [ofDay = NaN] =
        value > DAY_S ? [] : occurrences(written).sort((a, b) => Math.abs(a - near) - Math.abs(b - near));
      const looksLikeADiary = start && isShort && value >= 3600;
      if (kind === "moment" || looksLikeADiary) return ofDay;
      const counts = [...new Set([value, isShort ? value / 60 : value])].filter(isWithin);
      if (!Number.isNaN(ofDay)) return /^0:/.test(typed.trim()) && counts.length && counts[0] !== ofDay ? NaN : ofDay;
      return counts.length === 1 ? counts[0] : NaN;
    }

    /** @param {number} elapsed */
    const clock = (elapsed) => (start && crossesMidnight ? `${day(elapsed)}\u00a0${time(elapsed)}` : time(elapsed));
    return Object.assign(clock, { offset, day, time, exact, parse });
  }

  Object.assign(protoserveReport, { duration, length, clockFrom });
})();
