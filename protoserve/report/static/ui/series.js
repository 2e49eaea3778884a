/* A series as people paste it: from a spreadsheet, in rows or in columns, with gaps and with decimal commas. */
(() => {
  /** What parts the cells of a line. @param {string[]} lines @param {number} channels */
  function separatorOf(lines, channels) {
    const text = lines.join("\n");
    if (text.includes("\t")) return /\t/;
    if (text.includes(";")) return /;/;
    const isOneColumn = channels === 1 && lines.length > 1 && lines.every((line) => /^[^,]*,?[^,]*$/.test(line));
    const isSpaced = /\d +[-+\d.]/.test(text) && !/, /.test(text);
    return isOneColumn || isSpaced || !text.includes(",") ? / +/ : /,/;
  }

  /** An empty cell is a missing value. @param {string} cell */
  function numberIn(cell) {
    const written = cell.trim();
    if (/^(|nan|na|n\/a|null)$/i.test(written)) return null;
    const value = Number(written.replace("−", "-").replace(",", "."));
    if (!Number.isFinite(value)) throw new Error(`“${written.slice(0, 30)}” is no number. Correct it, or take it out.`);
    return value;
  }

  /**
   * A list of numbers for each of the model's channels.
   * @param {string} text
   * @param {number} channels
   */
  protoserveReport.seriesIn = (text, channels) => {
    const lines = text.replace(/^\n+|\n+$/g, "").split("\n");
    const separator = separatorOf(lines, channels);
    const rows = lines.map((line) =>
      line
        .replace(/^ +| +$/g, "")
        .split(separator)
        .map(numberIn),
    );
    const isByColumn = rows.length !== channels && rows.every((row) => row.length <= channels);
    if (!isByColumn) return rows;
    return Array.from({ length: channels }, (_, channel) => rows.map((row) => row[channel] ?? null));
  };
})();
