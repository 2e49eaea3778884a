/* A reader's corrections: a list of actions, kept in the browser until they are saved. */
protoserveReport.correctionsOf = (name, { fingerprint, corrections: given }, changed) => {
  const { download } = protoserveReport;
  // Each action is {words, rows}, and each row [action, sample, end, label], as in the file.
  const first = given.map(({ action, sample, end, label }) => [action, sample, end, label]), firstText = JSON.stringify(first);
  const key = `protoserve ${fingerprint} ${firstText.length}`;
  let actions = first.length ? [{ words: "the corrections that it was made with", rows: first }] : [], saved = firstText, kept = true;
  try { ({ actions, saved } = JSON.parse(localStorage.getItem(key)) ?? { actions, saved }); } catch { kept = false; }

  /** Less the labels that later ones replace. */
  function rows() {
    const all = actions.flatMap((action) => action.rows), latest = new Map(all.map((row, i) => [row[0] === "relabel" ? row[1] : -1 - i, row]));
    return all.filter((row) => row[0] !== "relabel" || latest.get(row[1]) === row);
  }
  function keep() {
    try { localStorage.setItem(key, JSON.stringify({ actions, saved })); kept = true; } catch { kept = false; }
    changed();
  }
  const isSaved = () => JSON.stringify(rows()) === saved;
  globalThis.onbeforeunload = (event) => { if (!kept && !isSaved()) event.preventDefault(); };

  return {
    rows,
    isSaved,
    isKept: () => kept,
    /** Whether the page's figures were made with just these. */
    isGiven: () => JSON.stringify(rows()) === firstText,
    latest: () => actions.at(-1)?.words,
    add(words, added) { actions.push({ words, rows: added }); keep(); },
    undo() { actions.pop(); keep(); },
    save() {
      const lines = rows().map((row) => [...row, ""]);
      download(name, [["action", "sample", "end", "label", "recording"], ["", "", "", "", fingerprint], ...lines]);
      saved = JSON.stringify(rows());
      keep();
    },
  };
};
