/* Unpacking what Python packed. */
(() => {

  async function unpacked(packed) {
    let bytes = Uint8Array.fromBase64?.(packed);
    if (!bytes) {
      const raw = atob(packed);
      bytes = new Uint8Array(raw.length);
      for (let i = 0; i < raw.length; i++) bytes[i] = raw.charCodeAt(i);
    }
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
  }

  /** A lead is stored as pages of 8-bit differences, each with its own offset and gain. */
  async function traceOf({ steps, page, offsets, gains, ...about }) {
    const differences = new Int8Array(await unpacked(steps));
    const slice = (from, to) => {
      from = Math.max(Math.floor(from), 0);
      const values = new Float32Array(Math.max(Math.min(Math.ceil(to), differences.length) - from, 0));
      for (let i = from - (from % page), level = 0; i < from + values.length; i++) {
        level = ((i % page ? level : 0) + differences[i]) << 24 >> 24;
        if (i >= from) values[i - from] = offsets[Math.floor(i / page)] + level * gains[Math.floor(i / page)];
      }
      return values;
    };
    return { ...about, slice, length: differences.length };
  }

  Object.assign(protoserveReport, {
    dataOf: async (content) => JSON.parse(new TextDecoder().decode(await unpacked(content.data))),
    leadsOf: (content) => Promise.all([content.trace, content.second_trace].filter(Boolean).map(traceOf)),
  });
})();
