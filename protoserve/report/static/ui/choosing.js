/* The files of one recording, which a user may choose in several goes. */
(() => {
  const COLUMNS = ["action", "sample", "end", "label", "recording"]; // of a corrections file
  const isCorrections = (/** @type {File} */ file) => file.name.includes(".corrections");
  const stemOf = (/** @type {File} */ file) => file.name.replace(/\.[^.]*$/, "");

  /**
   * What must be asked for before these files can be scored, or "".
   * @param {File[]} files
   */
  async function lacking(files) {
    const names = files.map((file) => file.name);
    const own = files.filter((file) => !isCorrections(file));
    if (!own.length) return "These are corrections. Now choose the recording that they are for.";
    const header = own.find((file) => file.name.endsWith(".hea"));
    if (!header) {
      const signal = own.find((file) => file.name.endsWith(".dat"));
      return signal
        ? `${signal.name} is the signal of a WFDB record. Now choose its header, ${stemOf(signal)}.hea.`
        : "";
    }
    const lines = (await header.slice(0, 100_000).text()).split("\n").map((line) => line.trim());
    const named = lines
      .filter((line) => line && !line.startsWith("#"))
      .slice(1)
      .map((line) => line.split(/\s/)[0]);
    const missing = [...new Set(named)].filter((name) => name.includes(".") && !names.includes(name));
    return missing.length ? `${header.name} is a WFDB header. Now choose its signal, ${missing.join(" and ")}.` : "";
  }

  /** @param {File} file */
  async function checkUnchanged(file) {
    await file
      .slice(0, 1)
      .arrayBuffer()
      .catch(() => {
        throw new Error(`${file.name} has changed since it was chosen. Choose it again.`);
      });
  }

  /** A signal may have the columns `sample` and `label` too, but then it has others, and no `action`. @param {string} line */
  function isHeaderOfCorrections(line) {
    /** @type {string[]} */
    const columns = line.toLowerCase().match(/\w+/g) ?? [];
    if (!columns.includes("sample") || !columns.includes("label")) return false;
    return columns.includes("action") || columns.every((name) => COLUMNS.includes(name));
  }

  /** The server knows corrections by their name, so a file that was renamed gets it back. @param {File} file */
  async function namedByContent(file) {
    const head = await file
      .slice(0, 2000)
      .text()
      .catch(() => "");
    const lines = head.replaceAll("\0", "").split(/[\r\n]/);
    if (isCorrections(file) || !lines.some(isHeaderOfCorrections)) return file;
    return new File([file], `${stemOf(file)}.corrections.csv`, { lastModified: file.lastModified });
  }

  protoserveReport.fileChoice = () => {
    /** @type {File[]} */
    let files = [];
    let waiting = false;
    return {
      /** New files complete those that wait for them, and otherwise replace them. @param {File[]} given */
      async add(given) {
        const chosen = await Promise.all(given.map(namedByContent));
        const belongs = (/** @type {File} */ old) =>
          !chosen.some(({ name }) => name === old.name) &&
          (isCorrections(old) || chosen.some((file) => stemOf(file) === stemOf(old) || file.name.endsWith(".dat")));
        const joins = waiting || chosen.every(isCorrections);
        const kept = chosen.every(isCorrections) ? files.filter((old) => !isCorrections(old)) : files.filter(belongs);
        files = [...(joins ? kept : []), ...chosen];
      },
      /** Throws what to ask for, unless the recording is whole. */
      async whole() {
        if (!files.length) throw new Error("Choose a recording first.");
        await Promise.all(files.map(checkUnchanged));
        const words = await lacking(files);
        waiting = Boolean(words);
        if (words) throw new Error(words);
        return files;
      },
    };
  };
})();
