/* Unpacking what Python packed. */
(() => {
  const { firstFrom } = protoserveReport;

  /** @param {string} packed */
  function bytesOf(packed) {
    const native = /** @type {any} */ (Uint8Array).fromBase64?.(packed);
    if (native) return native;
    const raw = atob(packed);
    const bytes = new Uint8Array(raw.length);
    for (let i = 0; i < raw.length; i++) bytes[i] = raw.charCodeAt(i);
    return bytes;
  }

  /** @param {string} packed */
  const unpacked = (packed) =>
    new Response(new Blob([bytesOf(packed)]).stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();

  /**
   * A lead is stored as pages of 8-bit differences, each with its own offset and gain. `held` are the runs of pages that are there.
   * @param {{steps: string, page: number, length: number, held: [number, number][], offsets: number[], gains: number[]}} trace
   */
  async function traceOf({ steps, page, held, offsets, gains, ...about }) {
    const differences = new Int8Array(await unpacked(steps));
    const places = new Int32Array(Math.ceil(about.length / page)).fill(-1);
    let count = 0;
    for (const [first, end] of held) for (let number = first; number < end; number++) places[number] = count++;

    /**
     * NaN where the report holds no signal.
     * @param {number} from
     * @param {number} to
     */
    function slice(from, to) {
      const first = Math.max(Math.floor(from), 0);
      const values = new Float32Array(Math.max(Math.min(Math.ceil(to), about.length) - first, 0)).fill(NaN);
      for (let number = Math.floor(first / page); number * page < first + values.length; number++) {
        const place = places[number];
        for (let i = 0, level = 0; place >= 0 && i < page; i++) {
          level = ((level + differences[place * page + i]) << 24) >> 24;
          values[number * page + i - first] = offsets[place] + level * gains[place];
        }
      }
      return values;
    }

    /**
     * The stretches between two samples that the report does not hold.
     * @param {number} from
     * @param {number} to
     */
    function absent(from, to) {
      const gaps = [];
      for (let i = firstFrom(held, from / page, (/** @type {number[]} */ run) => run[0]); i <= held.length; i++) {
        const start = (held[i - 1]?.[1] ?? 0) * page;
        const end = Math.min((held[i]?.[0] ?? Infinity) * page, about.length);
        if (start >= to) break;
        if (end > start) gaps.push([start, end]);
      }
      return gaps;
    }

    /** @param {number} sample */
    const holds = (sample) => places[Math.floor(sample / page)] >= 0;
    return { ...about, slice, absent, holds };
  }

  Object.assign(protoserveReport, {
    dataOf: async (/** @type {{data: string}} */ content) =>
      JSON.parse(new TextDecoder().decode(await unpacked(content.data))),
    leadsOf: (/** @type {any} */ content) =>
      Promise.all([content.trace, content.second_trace].filter(Boolean).map(traceOf)),
  });
})();
