/* One time, as people write it. Python's `tables/times.py` reads the same. */
(() => {
  const MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
  const MONTH = `(?:${MONTHS.join("|")})[a-z]*\\.?`;
  const DATE = `\\d{1,4}[-/.](?:\\d\\d?|${MONTH})[-/.]\\d{1,4}|\\d\\d? ${MONTH},? \\d{4}|${MONTH} \\d\\d?,? \\d{4}`;
  const WRITTEN = new RegExp(
    `^(?:(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<date>${DATE})(?:t|,? |$))?` +
      "(?:(?<first>\\d+)(?::(?<second>[0-5]\\d))?(?::(?<third>[0-5]\\d))?(?<fraction>[.,]\\d+)?" +
      " ?(?:(?<half>[ap])\\.? ?m\\.?)?" +
      " ?(?<zone>z|utc|gmt|(?:utc|gmt)?(?<sign>[-+])(?<hours>[01]\\d):?(?<minutes>[0-5]\\d)?)?)?$",
  );
  /** @type {[RegExp, number][]} */
  const UNITS_S = [
    [/^(|s|secs?|seconds)$/, 1],
    [/^(ms|msec|millis|milliseconds)$/, 1e-3],
    [/^(mins?|minutes)$/, 60],
    [/^(h|hours)$/, 3600],
  ];

  /**
   * The date in each order that gives one, as UTC's midnight in milliseconds.
   * @param {string} text
   */
  function datesOf(text) {
    const [a, b, c] = text.match(/\d+|[a-z]+/g) ?? [];
    const orders = [
      [c, b, a],
      [c, a, b],
      [a, b, c],
    ];
    return orders.flatMap(([year = "", month = "", day = ""]) => {
      const number = /\d/.test(month) ? Number(month) - 1 : MONTHS.indexOf(month.slice(0, 3));
      const date = new Date(Date.UTC(Number(year) + (year.length === 2 ? 2000 : 0), number, Number(day)));
      return year.length % 2 === 0 && day.length < 3 && date.getUTCMonth() === number ? [date.getTime()] : [];
    });
  }

  /** @param {string} text */
  function count(text) {
    const [, digits, unit] = text.match(/^([-+]?\d+(?:[.,]\d*)?) ?([a-z]*)$/) ?? [];
    const seconds = digits && UNITS_S.find(([names]) => names.test(unit))?.[1];
    return seconds ? { kind: "seconds", value: Number(digits.replace(",", ".")) * seconds, dates: [] } : undefined;
  }

  /**
   * Its kind is "seconds" from the start, a "moment" of the day, or "digits" that may be either.
   * @param {string} typed
   * @returns {{kind: string, value: number, dates: number[], zone?: number, isShort?: boolean} | undefined}
   */
  function readTime(typed) {
    const text = typed.trim().toLowerCase().replace(/\s+/g, " ");
    const found = text.match(WRITTEN)?.groups;
    if (!found || !(found.date || found.second || found.half)) return count(text);
    const [first, second, third, hours, minutes] = ["first", "second", "third", "hours", "minutes"].map((name) =>
      Number(found[name] ?? 0),
    );
    const fraction = Number((found.fraction ?? "0").replace(",", "."));
    const isOfTheDay = found.date || found.half || found.zone;
    if (found.fraction && !found.third) {
      return isOfTheDay ? undefined : { kind: "seconds", value: 60 * first + second + fraction, dates: [] };
    }
    if (found.half && !(first > 0 && first <= 12)) return undefined;
    const hour = found.half ? (first % 12) + (found.half === "p" ? 12 : 0) : first;
    const value = 3600 * hour + 60 * second + third + fraction;
    if (!isOfTheDay) return { kind: "digits", value, dates: [], isShort: !found.third };
    const dates = found.date ? datesOf(found.date) : [];
    if (found.date && !dates.length) return undefined;
    const zone = found.zone ? (found.sign === "-" ? -60 : 60) * (60 * hours + minutes) : undefined;
    return { kind: "moment", value, dates, zone };
  }

  Object.assign(protoserveReport, { readTime });
})();
