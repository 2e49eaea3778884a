/* Arithmetic as Python and NumPy do it, so that a page and a file agree to the last digit. */
(() => {
  /** A half goes to the even side. @param {number} value */
  const nearestWhole = (value) => (Math.abs(value % 1) === 0.5 ? 2 * Math.round(value / 2) : Math.round(value));

  /**
   * @param {number} value
   * @param {number} decimals
   */
  function rounded(value, decimals) {
    const isHalfway = Math.abs((value * 10 ** decimals) % 1) === 0.5 && /50{30}$/.test(value.toFixed(decimals + 31));
    return isHalfway ? nearestWhole(value * 10 ** decimals) / 10 ** decimals : Number(value.toFixed(decimals));
  }

  /**
   * The `count` values up to a place, added from the first. NaN if there are too few.
   * @param {ArrayLike<number>} values
   * @param {number} last
   * @param {number} count
   */
  function sumUpTo(values, last, count) {
    if (last < count - 1) return NaN;
    let total = 0;
    for (let i = last - count + 1; i <= last; i++) total += values[i];
    return total;
  }

  /** @param {number[]} values */
  const total = (values) => values.reduce((sum, value) => sum + value, 0);

  /** The sample standard deviation. @param {number[]} values */
  function deviation(values) {
    const mean = total(values) / values.length;
    return Math.sqrt(values.reduce((sum, value) => sum + (value - mean) ** 2, 0) / (values.length - 1));
  }

  /**
   * The half-open stretches of places at which something holds.
   * @param {number} count
   * @param {(place: number) => boolean} holds
   */
  function runs(count, holds) {
    /** @type {[number, number][]} */
    const found = [];
    for (let place = 0; place < count; place++) {
      if (!holds(place)) continue;
      const last = found.at(-1);
      if (last?.[1] === place) last[1]++;
      else found.push([place, place + 1]);
    }
    return found;
  }

  /**
   * What two stretches have in common; negative if they lie apart.
   * @param {number} start
   * @param {number} end
   * @param {number} from
   * @param {number} to
   */
  const shared = (start, end, from, to) => Math.min(end, to) - Math.max(start, from);

  Object.assign(protoserveReport, { nearestWhole, rounded, sumUpTo, total, deviation, runs, shared });
})();
