/* Times, as the page writes them and as a reader types them. */
(() => {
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

  /** @param {string} time Such as 9:47 or 0:09:47.5, where the first number is the hour. */
  function secondsOf(time) {
    const [hours, minutes, seconds = 0] = time.split(":").map(Number);
    return hours * 3600 + minutes * 60 + seconds;
  }

  /**
   * Seconds from the start to the time of day, with the day if there are several. With no start, to the time since.
   * @param {{start: string | null, duration_s: number, clock_changes: {time: number, shift_s: number}[]}} summary
   */
  function clockFrom({ start, duration_s, clock_changes: changes }) {
    const offset = secondsOf(start?.match(/\d\d:\d\d:[\d.]+/)?.[0] ?? "0:0");
    const firstDay = start?.match(/^\d{4}-\d\d-\d\d/)?.[0];
    const crossesMidnight = offset + duration_s > DAY_S;

    /** @param {number} elapsed */
    const sinceMidnight = (elapsed) =>
      changes.reduce((total, change) => total + (change.time <= elapsed ? change.shift_s : 0), offset + elapsed);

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

    /**
     * Seconds from the start, or NaN. A plain number is just that, and a time of day is the one nearest to `near`.
     * @param {string} typed
     * @param {number} near
     */
    function parse(typed, near) {
      const text = typed.trim().replace(",", ".");
      if (/^\d+(\.\d*)?$/.test(text)) return Number(text);
      if (!/^\d+:[0-5]\d(:[0-5]\d(\.\d*)?)?$/.test(text)) return NaN;
      if (!start) return secondsOf(text);
      const ahead = secondsOf(text) - (sinceMidnight(near) % DAY_S);
      const candidates = [ahead - DAY_S, ahead, ahead + DAY_S].sort((a, b) => Math.abs(a) - Math.abs(b));
      return candidates.map((step) => near + step).find((at) => at > -1 && at < duration_s + 1) ?? NaN;
    }

    /** @param {number} elapsed */
    const clock = (elapsed) => (start && crossesMidnight ? `${day(elapsed)}\u00a0${time(elapsed)}` : time(elapsed));
    return Object.assign(clock, { offset, day, time, exact, parse });
  }

  Object.assign(protoserveReport, { duration, length, clockFrom });
})();
