/* A reader's corrections: those that the page was made with, and the steps taken since.

   The browser keeps each step under a key of its own, so that two tabs never overwrite each other.
   A step belongs to the version of the page on which it was taken. Unsaved steps of other versions
   are offered, and never applied unasked. */
protoserveReport.correctionsOf = (
  name,
  { fingerprint, corrections },
  { version, heldBack, fitted, isBeat, changed },
) => {
  const { download } = protoserveReport;
  const prefix = `protoserve ${fingerprint} `;
  // A row is [action, sample, end, label], as in the file.
  const given = corrections.map(({ action, sample, end, label }) => [action, sample, end, label]);
  const base = digest(JSON.stringify([version, given]));
  const savedKey = `protoserve-saved ${fingerprint} ${base}`;
  // By key: {base, time, words, rows, saved, undoesGiven}. `unkept` has those that the browser refused.
  const unkept = new Map();
  let steps = new Map();
  let undone = []; // steps that can be taken again
  let savedText = JSON.stringify(given);

  const inOrder = () => [...steps].sort(([, a], [, b]) => a.time - b.time);

  /** FNV-1a. The browser's own digests need a secure origin. */
  function digest(text) {
    let hash = 0xcbf29ce484222325n;
    for (const byte of new TextEncoder().encode(text))
      hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
    return hash.toString(16);
  }

  function read() {
    steps = new Map(unkept);
    try {
      for (const key of Object.keys(localStorage).filter((one) => one.startsWith(prefix) && !unkept.has(one))) {
        steps.set(key, migrated(JSON.parse(localStorage.getItem(key))));
      }
      if (shown().length) savedText = localStorage.getItem(savedKey) ?? savedText;
    } catch {
      /* storage is turned off */
    }
  }

  /** Pages of format 2 kept all of a version's steps in one item. */
  function migrated(item) {
    if (!item.actions) return item;
    const rows = latestLabels(item.actions.flatMap((action) => action.rows));
    return { time: 0, words: "earlier corrections", rows, saved: JSON.stringify(rows) === item.saved };
  }

  function put(key, step) {
    unkept.delete(key);
    try {
      if (step) localStorage.setItem(key, JSON.stringify(step));
      else localStorage.removeItem(key);
    } catch {
      if (step) unkept.set(key, step);
    }
  }

  function take(step) {
    const time = Math.max(Date.now(), ...[...steps.values()].map((one) => one.time + 1));
    const key = prefix + crypto.getRandomValues(new Uint32Array(3)).join("-");
    put(key, { base, time, saved: false, ...step });
    read();
    return key;
  }

  function takeBack(key, step) {
    put(key, null);
    undone.push(() => put(key, step));
    refresh();
  }

  function takeBackGiven(what) {
    const key = take({ words: "taking a correction back", rows: [], ...what });
    undone.push(() => put(key, null));
    refresh();
  }

  const isShown = ([key, step]) => step.base === base && !heldBack.keys?.has(key);
  const shown = () => inOrder().filter(isShown);
  const others = () => inOrder().filter((entry) => !isShown(entry) && !entry[1].saved && entry[1].rows.length);
  const keepsGiven = () => given.length > 0 && !shown().some(([, step]) => step.undoesGiven);

  /** Less the labels that later ones replace, and what two tabs both did. */
  function latestLabels(all) {
    // The order of episodes' rows matters, so only a repeat with nothing else between is dropped.
    const isAboutEpisodes = ([action]) => ["reject", "episode"].includes(action);
    const edits = all.filter(isAboutEpisodes),
      repeats = new Set(edits.filter((row, i) => row.join() === edits[i - 1]?.join()));
    const subject = (row) => (["relabel", "group", "add"].includes(row[0]) ? `${row[0]} ${row[1]}` : row.join());
    const latest = new Map(all.map((row) => [subject(row), row]));
    return all.filter((row) => (isAboutEpisodes(row) ? !repeats.has(row) : latest.get(subject(row)) === row));
  }

  /** Less the labels of beats whose adding was taken back, which scoring would refuse. */
  function rows() {
    const dropped = new Set(shown().flatMap(([, step]) => step.drops ?? []));
    const all = [
      ...(keepsGiven() ? given.filter((_, i) => !dropped.has(i)) : []),
      ...shown().flatMap(([, step]) => step.rows),
    ];
    const added = new Set(all.filter(([action]) => action === "add").map(([, sample]) => sample));
    return latestLabels(
      all.filter(([action, sample]) => !["relabel", "group"].includes(action) || added.has(sample) || isBeat(sample)),
    );
  }
  const matches = (text) => JSON.stringify(rows()) === JSON.stringify(latestLabels(JSON.parse(text)));
  const lastStep = () => shown().findLast(([, step]) => !step.undoesGiven);
  const isSaved = () => matches(savedText) || (!shown().length && keepsGiven() && matches(JSON.stringify(given)));
  const refresh = () => {
    read();
    changed();
  };

  read();
  // A file that the reader has just opened wins over what was done on top of it before.
  if (heldBack.wanted && !heldBack.keys) {
    heldBack.keys = new Set(steps.keys());
    savedText = JSON.stringify(given);
  }
  globalThis.onstorage = refresh;
  globalThis.onbeforeunload = (event) => {
    if (unkept.size && !isSaved()) event.preventDefault();
  };

  return {
    rows,
    isSaved,
    isKept: () => !unkept.size,
    latest: () => lastStep()?.[1].words ?? (keepsGiven() ? "the corrections that it was made with" : undefined),
    offered: () => latestLabels(others().flatMap(([, step]) => step.rows)),
    add(words, added) {
      undone = [];
      take({ words, rows: added });
      changed();
    },
    undo() {
      if (lastStep()) takeBack(...lastStep());
      else if (keepsGiven()) takeBackGiven({ undoesGiven: true });
    },
    canRedo: () => undone.length > 0,
    redo() {
      undone.pop()?.();
      refresh();
    },
    /** Each step, and each row that the page was made with, as {words, takeBack}. The latest comes first. */
    history(describe) {
      const dropped = new Set(shown().flatMap(([, step]) => step.drops ?? []));
      const opened = given
        .map((row, i) => ({ words: describe(row), takeBack: () => takeBackGiven({ drops: [i] }) }))
        .filter((_, i) => keepsGiven() && !dropped.has(i));
      const own = shown()
        .filter(([, step]) => step.rows.length)
        .map(([key, step]) => ({ words: step.words, takeBack: () => takeBack(key, step) }));
      return [...opened, ...own].reverse();
    },
    /** What fits no beat of this page stays on offer. */
    accept() {
      for (const [key, step] of others()) {
        const placed = step.rows.map(fitted);
        const left = step.rows.filter((_, i) => !placed[i]);
        put(key, left.length ? { ...step, rows: left } : null);
        if (placed.some(Boolean)) take({ words: step.words, rows: placed.filter(Boolean) });
        refresh(); // a later step may be about a beat that this one added
      }
    },
    discard() {
      for (const [key] of others()) put(key, null);
      refresh();
    },
    save() {
      const lines = rows().map((row) => [...row, ""]);
      download(name, [["action", "sample", "end", "label", "recording"], ["", "", "", "", fingerprint], ...lines]);
      savedText = JSON.stringify(rows());
      for (const [key, step] of shown()) put(key, { ...step, saved: true });
      try {
        localStorage.setItem(savedKey, savedText);
      } catch {
        /* the page still knows */
      }
      refresh();
    },
  };
};
