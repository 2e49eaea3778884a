/* A recording's page: what it knows, and how its parts follow one another and the reader's corrections. */
protoserveReport.recordingView = async (content, data, { recount, reworded = (words) => words, heldBack = {} }) => {
  const { NAMES, counted, make, fill, button, section, aside, figure, byKey, download, firstFrom, clockFrom, places } = protoserveReport;
  const { leadsOf, correctionsOf, viewerOf, groupsOf, printedOf, headline, findingsTable, variability, byHour, CHART_LEFT } = protoserveReport;
  const { record } = data, { fs, received } = record, duration = received / fs, clock = clockFrom(content.summary), leads = await leadsOf(content);
  const stem = content.title.replace(/\.gz$/i, "").replace(/(?<=.)\.[^.]*$/, ""), file = `${stem}.corrections.csv`, TACHOGRAM_S = 300;

  const summed = (gaps, at = 0) => gaps.map((gap) => (at += gap));
  const found = summed(record.gaps).map((sample, i) => ({ sample, model: record.labels[i], label: record.labels[i], person: undefined, sure: data.groups.sure[i] }));
  const groups = data.groups.prototypes.map((prototype) => ({ prototype, members: [] }));
  found.forEach((beat, i) => groups[data.groups.numbers[i]]?.members.push(beat));
  for (const { members } of groups) members.sort((a, b) => a.sure - b.sure);

  const corrections = correctionsOf(file, data, { version: [content.version, record.gaps], heldBack, fitted, changed: follow });
  const placeOf = (beats, sample) => firstFrom(beats, sample, (beat) => beat.sample);
  let marked = [], rejected = [], intervals = [], longest = 1.5, cursor = [0, 10], asked = 0, trouble = "", printing, upToDate = true;

  const recording = {
    fs, received, duration, clock, leads, groups, prototypes: content.prototypes, beats: found, standing: data.standing,
    rows: new Map(data.rows.map((row) => [row.sample, row])),
    between: (from, to) => recording.beats.slice(placeOf(recording.beats, from * fs), placeOf(recording.beats, to * fs)),
    nearest(sample) {
      const place = placeOf(recording.beats, sample);
      return recording.beats.slice(Math.max(place - 1, 0), place + 1).sort((a, b) => Math.abs(a.sample - sample) - Math.abs(b.sample - sample))[0];
    },
    /** The interval before a beat, over the mean of the sixteen before that. */
    earliness(sample) {
      const place = placeOf(found, sample), earlier = record.before.slice(Math.max(place - 16, 0), place).filter(Boolean);
      return (record.before[place] * earlier.length) / earlier.reduce((total, one) => total + one, 0);
    },
    rowIn: (from, to) => recording.between(from - 0.01, to + 0.01).map((beat) => recording.rows.get(beat.sample)).findLast(Boolean),
    exampleOf: ({ label, time, duration_s }) => data.examples.find((one) => one.label === label && one.explanation.time >= time - 2.5 &&
      one.explanation.time <= time + duration_s + 2.5 && one.time < time + duration_s && one.time + one.duration_s > time)?.explanation ?? recording.rowIn(time, time + duration_s),
    isRejected: ({ label, time, duration_s }) => rejected.some(([, from, to, what]) => what === label && from <= (time + duration_s / 2) * fs && (time + duration_s / 2) * fs <= to),
    unreadable: () => [...record.unreadable, ...marked].map(([from, to, reason]) => [from / fs, to / fs, reason]),
    stripOf({ start, end, seconds, rows }, picked) {
      const rate = fs / leads[0].step, first = Math.floor(start * rate), place = placeOf(recording.beats, start * fs);
      return {
        start, seconds, rows, clock, fs: rate, first: first / rate, unreadable: recording.unreadable(),
        leads: leads.map((lead) => ({ ...lead, values: lead.slice(first, end * rate + 1) })),
        beats: recording.between(start, end).map((beat, i) => ({ ...beat, time: beat.sample / fs, index: place + i, chosen: picked.has(beat.sample) })),
        episodes: recording.standing.episodes.filter((episode) => !recording.isRejected(episode)),
      };
    },
    timelineOf: () => ({ ...recording.standing.timeline, duration, clock, hours: recording.standing.summary.hours, episodes: recording.standing.episodes, unreadable: recording.unreadable() }),
    correct: corrections.add,
    relabel: (samples, label) => corrections.add(`labelling ${counted(samples.length, "beat")} ${NAMES[label].toLowerCase()}`, samples.map((sample) => ["relabel", sample, null, label])),
    undo: corrections.undo,
    moved(shown) { cursor = shown; timeline.redraw(); tachogram.redraw(); grouped.mark(); },
  };

  const viewer = viewerOf(recording), grouped = groupsOf(recording, viewer);
  const timeline = figure("timeline", () => ({ ...recording.timelineOf(), cursor }));
  timeline.onclick = (event) => {
    const box = timeline.getBoundingClientRect();
    viewer.moveTo(Math.max((event.clientX - box.left - CHART_LEFT) / (box.width - CHART_LEFT), 0) * duration);
  };

  /** A plot whose points lead to their beats: by a click, or by the arrow keys, in time or in the given `order`. */
  function plot(name, ariaLabel, contentOf, order) {
    const node = figure(name, contentOf, { tabIndex: 0, role: "group", ariaLabel });
    let place = -1;
    const step = (direction) => {
      const { beats } = contentOf();
      if (order) beats.sort(order); else place = placeOf(beats, viewer.picked()[0] ?? ((cursor[0] + cursor[1]) / 2) * fs);
      viewer.choose(beats[place = Math.min(Math.max(place + direction, 0), beats.length - 1)]?.sample);
    };
    node.onkeydown = byKey({ ArrowLeft: () => step(-1), ArrowRight: () => step(1), Enter: viewer.reveal });
    node.onclick = (event) => {
      const box = node.getBoundingClientRect(), shown = contentOf(), at = places[name](shown, box.width);
      let best, least = 40;
      for (const beat of shown.beats) {
        const { x, y } = at(beat), apart = Math.hypot(x - event.clientX + box.left, y - event.clientY + box.top);
        if (apart < least) [best, least] = [beat, apart];
      }
      if (best) { viewer.choose(best.sample); viewer.reveal(); }
    };
    return node;
  }
  const tachogram = plot("tachogram", "Tachogram. Arrow keys move between its beats, and Enter goes to the strip.", () => {
    const seconds = Math.min(Math.max(TACHOGRAM_S, cursor[1] - cursor[0]), duration), from = Math.max(Math.min((cursor[0] + cursor[1] - seconds) / 2, duration - seconds), 0);
    return { from, to: from + seconds, cursor, clock, longest, beats: intervals.slice(placeOf(intervals, from * fs), placeOf(intervals, (from + seconds) * fs)) };
  });
  const poincare = plot("poincare", "Poincaré plot. Arrow keys move between its beats, the most uneven first, and Enter goes to the strip.",
    () => ({ longest, beats: intervals.filter((beat) => beat.after) }), (a, b) => Math.abs(b.after - b.before) - Math.abs(a.after - a.before));

  const [top, findings, figures, printed] = ["", "findings", "", "printed"].map((className) => make("div", { className })), shown = {};
  const state = make("span", { role: "status" }), undo = button("Undo", corrections.undo), save = button("Save corrections", corrections.save);
  const bar = make("div", { className: "bar controls", role: "group", ariaLabel: "Corrections" }, undo, save, state);
  const offerWords = make("span", { role: "status" });
  const offer = make("div", { className: "warning controls offer" }, offerWords, button("Add them", corrections.accept), button("Discard them", corrections.discard));
  const drawFindings = () => fill(findings, findingsTable(recording, viewer, shown, drawFindings));
  const exportEpisodes = () => download(`${stem}.episodes.csv`, [["label", "time", "duration_s", "beats", "rate"], ...recording.standing.summary.episodes.map(Object.values)]);
  const exportIntervals = () => download(`${stem}.intervals.csv`, [["sample", "time", "label", "interval_ms", "normal"],
    ...intervals.map(({ sample, time, label, before, normal }) => [sample, time.toFixed(3), label, (before * 1000).toFixed(2), normal ? "True" : "False"])]);

  function drawStanding() {
    const { summary, gaps, labels, links } = recording.standing, secondsTo = (i) => (+links[i] ? gaps[i] / fs : 0);
    intervals = summed(gaps).map((sample, i) => ({ sample, time: sample / fs, label: labels[i], before: secondsTo(i), after: secondsTo(i + 1), normal: links[i] === "2" })).filter((beat) => beat.before);
    longest = Math.min(Math.ceil(2 * intervals.reduce((most, beat) => Math.max(most, beat.before), 1.1)) / 2, 3);
    fill(top, headline({ ...summary, warnings: summary.warnings.map(reworded) }));
    fill(figures, variability(summary), summary.hours.length > 1 && make("details", {}, make("summary", {}, "By hour"), byHour(summary, clock)));
    poincare.redraw();
  }

  /** A correction from another version of this page, on this one's beats; or undefined if there is no such beat. */
  function fitted([action, sample, end, label]) {
    if (!["relabel", "add"].includes(action)) return [action, sample, end, label];
    const beat = recording.nearest(sample);
    if (beat && Math.abs(beat.sample - sample) <= 0.075 * fs) return ["relabel", beat.sample, end, label];
    return action === "add" ? [action, sample, end, label] : undefined;
  }

  /** Lays the person's labels over the model's. All else that follows from them is Python's to work out. */
  function overlay() {
    const rows = corrections.rows(), of = (action) => rows.filter((row) => row[0] === action);
    const said = new Map(rows.filter((row) => ["add", "relabel"].includes(row[0])).map(([, sample, , label]) => [sample, label]));
    const added = of("add").map(([, sample]) => ({ sample, sure: -1 }));
    recording.beats = added.length ? [...found, ...added].sort((a, b) => a.sample - b.sample) : found;
    [marked, rejected] = [of("unreadable").map(([, from, to]) => [from, to, "marked"]), of("reject")];
    for (const beat of recording.beats) beat.person = said.get(beat.sample);
    for (const [from, to] of marked) for (const beat of recording.between(from / fs, to / fs)) beat.person = "artefact";
    for (const beat of recording.beats) beat.label = beat.person ?? beat.model;
  }

  function drawCorrections() {
    const number = corrections.rows().length, focused = findings.contains(document.activeElement);
    const uncounted = upToDate ? "" : trouble || (recount ? "Counting…" : `The figures do not count them yet: save them, and score again with --corrections ${file}`);
    const keeping = corrections.isSaved() ? "" : corrections.isKept() ? ", not yet saved" : ", not saved, and this browser cannot keep them";
    state.textContent = `${counted(number, "correction")}${keeping}. ${uncounted}`;
    const offered = corrections.offered().length;
    offer.hidden = !offered;
    offerWords.textContent = `This browser holds ${counted(offered, "unsaved correction")} from another version of this recording's page.`;
    bar.hidden = !number && upToDate && corrections.isSaved();
    undo.disabled = !corrections.latest();
    undo.ariaLabel = undo.title = `Undo ${corrections.latest() ?? ""}`;
    drawFindings();
    if (focused) findings.firstChild.focus();
    grouped.update();
    viewer.redraw();
    clearTimeout(printing);
    printing = setTimeout(drawPrinted, 1000);
  }

  /** It is slow for a long recording, so it waits for a lull, or for the printer. */
  const drawPrinted = globalThis.onbeforeprint = () => {
    const number = corrections.rows().length;
    const notes = [!upToDate && "The figures and findings below do not count the latest corrections. The labels on the strips do.",
      upToDate && number && `A person has made ${counted(number, "correction")}, which are counted. A ring marks their labels.`];
    fill(printed, printedOf(recording, grouped.printed(), notes.filter(Boolean)));
  };

  async function follow() {
    const turn = ++asked, given = corrections.isGiven();
    overlay();
    [upToDate, trouble] = [given, ""];
    if (!given) drawCorrections();
    try {
      const each = corrections.rows().map(([action, sample, end, label]) => ({ action, sample, end, label }));
      const standing = given || !recount ? data.standing : await recount(record, each);
      if (turn !== asked) return;
      upToDate = given || !!recount;
      if (standing !== recording.standing) { recording.standing = standing; drawStanding(); }
    } catch (error) {
      trouble = `The figures do not count them: ${error.message}`;
    }
    drawCorrections();
  }

  const unknown = leads.filter((lead) => !lead.millivolts);
  const view = make("div", {}, make("div", { className: "screen" }, offer, top,
    section("Findings, the most serious first", findings),
    section("The recording", timeline, viewer.node,
      aside(`The signal is filtered below 35 Hz. ${unknown.length ? "The file gives no units, so heights are scaled to fit, and are not millivolts." : "A small square is 40 ms wide."}`)),
    section("Groups of beats, by prototype and shape", grouped.node),
    section("Intervals", make("div", { className: "plots" }, tachogram, poincare),
      make("div", { className: "controls" }, button("Export intervals", exportIntervals), button("Export episodes", exportEpisodes), button("Print", () => print()))),
    figures, bar), printed, unknown.length > 0 && make("p", { className: "printed aside" }, "The file gives no units, so heights are not millivolts."));
  drawStanding();
  follow();
  const typical = groups[0]?.members.filter((beat) => recording.rows.has(beat.sample)) ?? [];
  viewer.choose((typical[typical.length >> 1] ?? found[0])?.sample);
  return view;
};
