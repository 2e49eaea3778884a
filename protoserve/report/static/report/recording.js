/* A recording's page: what it knows, and how its parts follow one another and the reader's corrections. */
protoserveReport.recordingView = async (content, data, { reworded = (words) => words, heldBack = {} }) => {
  const { NAMES, counted, make, fill, button, section, aside, figure, byKey, download, firstFrom, clockFrom, places } =
    protoserveReport;
  const {
    leadsOf,
    correctionsOf,
    viewerOf,
    groupsOf,
    printedOf,
    headline,
    findingsTable,
    variability,
    byHour,
    CHART_LEFT,
  } = protoserveReport;
  const { paged, daysView, isSeveralDays, signOff, modelOf, reviewOf, BY_A_PERSON } = protoserveReport;
  const { measuredIn, trendsOf, wavesAside, diaryTable, keepFocusIn } = protoserveReport;
  const record = modelOf(data.record),
    { fs, received } = record,
    duration = received / fs,
    clock = clockFrom(content.summary),
    leads = await leadsOf(content);
  const stem = content.title.replace(/\.gz$/i, "").replace(/(?<=.)\.[^.]*$/, ""),
    file = `${stem}.corrections.csv`,
    TACHOGRAM_S = 300,
    MOST_DOTS = 50_000;

  const found = record.samples.map((sample, i) => ({
    sample,
    model: record.labels[i],
    label: record.labels[i],
    person: undefined,
    sure: record.sure[i],
  }));
  const groups = data.groups.prototypes.map((prototype) => ({ prototype, members: [] }));
  found.forEach((beat, i) => groups[data.groups.numbers[i]]?.members.push(beat));
  for (const group of groups) group.members = leastSureFirst(group.members);

  /** A counting sort, since two weeks have over a million beats. */
  function leastSureFirst(beats) {
    const bins = Array.from({ length: 102 }, () => []);
    for (const beat of beats) bins[beat.sure + 1].push(beat);
    return [].concat(...bins);
  }

  const placeOf = (beats, sample) => firstFrom(beats, sample, (beat) => beat.sample);
  const isBeat = (sample) => found[placeOf(found, sample)]?.sample === sample;
  const version = [
    content.version,
    found.length,
    record.gaps.reduce((hash, gap) => (Math.imul(hash, 31) + gap) | 0, 0),
  ];
  const corrections = correctionsOf(file, data, { version, heldBack, fitted, isBeat, changed: follow });
  let rejected = [],
    checked = new Set(),
    intervals = [],
    longest = 1.5,
    cursor = [0, 10],
    printing;

  const recording = {
    fs,
    received,
    duration,
    clock,
    leads,
    groups,
    prototypes: content.prototypes,
    beats: found,
    model: record,
    diary: data.diary,
    /** The summary, with what Python said of the signal before any correction. */
    told: () => ({
      ...recording.review.summary,
      not_examined: content.summary.not_examined,
      warnings: content.summary.warnings.map(
        (words) => (corrections.rows().length ? "before any correction, " : "") + reworded(words),
      ),
    }),
    rows: new Map(data.rows.map((row) => [row.sample, row])),
    between: (from, to) =>
      recording.beats.slice(placeOf(recording.beats, from * fs), placeOf(recording.beats, to * fs)),
    nearest(sample) {
      const place = placeOf(recording.beats, sample);
      return recording.beats
        .slice(Math.max(place - 1, 0), place + 1)
        .sort((a, b) => Math.abs(a.sample - sample) - Math.abs(b.sample - sample))[0];
    },
    /** The interval before a beat, over the mean of the sixteen before that. */
    earliness(sample) {
      const place = placeOf(found, sample),
        earlier = record.before.slice(Math.max(place - 16, 0), place).filter(Boolean);
      return (record.before[place] * earlier.length) / earlier.reduce((total, one) => total + one, 0);
    },
    rowIn: (from, to) =>
      recording
        .between(from - 0.01, to + 0.01)
        .map((beat) => recording.rows.get(beat.sample))
        .findLast(Boolean),
    exampleOf: ({ label, time, duration_s }) =>
      data.examples.find(
        (one) =>
          one.label === label &&
          one.explanation.time >= time - 2.5 &&
          one.explanation.time <= time + duration_s + 2.5 &&
          one.time < time + duration_s &&
          one.time + one.duration_s > time,
      ) ?? { explanation: recording.rowIn(time, time + duration_s) },
    /** They keep their rows among the findings, so that nothing moves. */
    rejected: () =>
      rejected
        .map(([, from, to, label]) => ({
          label,
          time: (from + 0.5) / fs,
          duration_s: (to - from - 1) / fs,
          rejected: true,
        }))
        .filter(
          (one) =>
            !recording.review.episodes.some(
              ({ rule, time, duration_s }) =>
                rule === BY_A_PERSON && time < one.time + one.duration_s && time + duration_s > one.time,
            ),
        ),
    isChecked: (sample) => checked.has(sample),
    unreadable: () => recording.review.whole.unreadable.map(([from, to, reason]) => [from / fs, to / fs, reason]),
    stripOf({ start, end, seconds, rows }, picked, finding) {
      const rate = fs / leads[0].step,
        first = Math.floor(start * rate),
        place = placeOf(recording.beats, start * fs);
      return {
        start,
        seconds,
        rows,
        clock,
        fs: rate,
        first: first / rate,
        unreadable: recording.unreadable(),
        absent: leads[0].absent(first, end * rate).map((span) => span.map((sample) => sample / rate)),
        leads: leads.map((lead) => ({ ...lead, values: lead.slice(first, end * rate + 1) })),
        beats: recording.between(start, end).map((beat, i) => ({
          ...beat,
          time: beat.sample / fs,
          index: place + i,
          chosen: picked.has(beat.sample),
          marked: beat.sample / fs > finding?.from - 0.01 && beat.sample / fs < finding?.to + 0.01,
        })),
        episodes: recording.review.episodes,
      };
    },
    timelineOf: () => ({
      ...recording.review.timeline,
      duration,
      clock,
      hours: recording.review.summary.hours,
      episodes: recording.review.episodes,
      unreadable: recording.unreadable(),
    }),
    correct: corrections.add,
    /** A `group`'s label gives way to that of any single beat. */
    relabel: (samples, label, action = "relabel") =>
      corrections.add(
        `labelling ${counted(samples.length, "beat")} ${NAMES[label].toLowerCase()}`,
        samples.map((sample) => [action, sample, null, label]),
      ),
    printStrip: (from, to) => signed.addStrip(from, to),
    moved(shown) {
      cursor = shown;
      timeline.redraw();
      tachogram.redraw();
      grouped.mark();
    },
  };

  derive();
  const viewer = viewerOf(recording),
    grouped = groupsOf(recording, viewer);
  const signed = signOff(clock, printSoon),
    days =
      isSeveralDays(duration) &&
      daysView(recording, (seconds) => {
        viewer.moveTo(seconds);
        viewer.reveal();
      });
  const timeline = figure("timeline", () => ({ ...recording.timelineOf(), cursor }));
  const timeUnder = ({ currentTarget, clientX }) => {
    const box = currentTarget.getBoundingClientRect();
    return Math.max((clientX - box.left - CHART_LEFT) / (box.width - CHART_LEFT), 0) * duration;
  };
  timeline.onclick = (event) => viewer.moveTo(timeUnder(event));
  const trends = figure("trends", () => ({ trends: recording.trends, duration, clock }));
  trends.onclick = (event) => {
    viewer.showMeasured(event.target.closest("[data-interval]")?.dataset.interval ?? "QT", timeUnder(event));
    viewer.reveal();
  };

  /** A plot whose points lead to their beats: by a click, or by the arrow keys, in time or in the given `order`. */
  function plot(name, ariaLabel, contentOf, order) {
    const node = figure(name, contentOf, { tabIndex: 0, role: "group", ariaLabel });
    let place = -1;
    const step = (direction) => {
      const { beats } = contentOf();
      if (order) beats.sort(order);
      else place = placeOf(beats, viewer.picked()[0] ?? ((cursor[0] + cursor[1]) / 2) * fs);
      viewer.choose(beats[(place = Math.min(Math.max(place + direction, 0), beats.length - 1))]?.sample);
    };
    node.onkeydown = byKey({ ArrowLeft: () => step(-1), ArrowRight: () => step(1), Enter: viewer.reveal });
    node.onclick = (event) => {
      const box = node.getBoundingClientRect(),
        shown = contentOf(),
        at = places[name](shown, box.width);
      let best,
        least = 40;
      for (const beat of shown.beats) {
        const { x, y } = at(beat),
          apart = Math.hypot(x - event.clientX + box.left, y - event.clientY + box.top);
        if (apart < least) [best, least] = [beat, apart];
      }
      if (best) {
        viewer.choose(best.sample);
        viewer.reveal();
      }
    };
    return node;
  }
  const tachogram = plot(
    "tachogram",
    "Tachogram. Arrow keys move between its beats, and Enter goes to the strip.",
    () => {
      const seconds = Math.min(Math.max(TACHOGRAM_S, cursor[1] - cursor[0]), duration),
        from = Math.max(Math.min((cursor[0] + cursor[1] - seconds) / 2, duration - seconds), 0);
      return {
        from,
        to: from + seconds,
        cursor,
        clock,
        longest,
        beats: intervals.slice(placeOf(intervals, from * fs), placeOf(intervals, (from + seconds) * fs)),
      };
    },
  );
  const poincare = plot(
    "poincare",
    "Poincaré plot. Arrow keys move between its beats, the most uneven first, and Enter goes to the strip.",
    () => ({
      longest,
      beats: intervals.filter(
        (beat, i) => beat.after && (intervals.length < MOST_DOTS || i % Math.ceil(intervals.length / MOST_DOTS) === 0),
      ),
    }),
    (a, b) => Math.abs(b.after - b.before) - Math.abs(a.after - a.before),
  );

  const [top, findings, diary, figures, printed] = ["", "findings", "diary", "", "printed"].map((className) =>
      make("div", { className }),
    ),
    shown = {};
  const state = make("span", { role: "status" }),
    undo = button("Undo", corrections.undo),
    redo = button("Redo", corrections.redo),
    save = button("Save corrections", corrections.save);
  const bar = make(
    "div",
    { className: "bar controls", role: "group", ariaLabel: "Corrections" },
    undo,
    redo,
    save,
    state,
  );
  const steps = make("div"),
    history = make(
      "details",
      { className: "history", ontoggle: drawHistory },
      make("summary", {}, "Every correction"),
      steps,
    );
  function drawHistory() {
    const describe = ([action, sample, , label]) => `${action} ${label} at ${clock(sample / fs)}`;
    const line = ({ words, takeBack }) =>
      make(
        "div",
        { className: "controls" },
        button("Take back", (event) => event.detail < 2 && takeBack(), { ariaLabel: `Take back ${words}` }),
        words,
      );
    if (history.open) fill(steps, paged(corrections.history(describe), line, 20));
  }
  const offerWords = make("span", { role: "status" });
  const offer = make(
    "div",
    { className: "warning controls offer" },
    offerWords,
    button("Add them", corrections.accept),
    button("Discard them", corrections.discard),
  );
  const drawFindings = () => fill(findings, findingsTable(recording, viewer, shown, drawFindings));
  const exportEpisodes = () =>
    download(`${stem}.episodes.csv`, [
      ["label", "time", "duration_s", "beats", "rate"],
      ...recording.review.summary.episodes.map(Object.values),
    ]);
  const exportIntervals = () =>
    download(`${stem}.intervals.csv`, [
      ["sample", "time", "label", "interval_ms", "normal"],
      ...intervals.map(({ sample, time, label, before, normal }) => [
        sample,
        time.toFixed(3),
        label,
        (before * 1000).toFixed(2),
        normal ? "True" : "False",
      ]),
    ]);

  function drawIntervals() {
    const { samples, labels, before_s } = recording.review.whole,
      secondsTo = (i) => (before_s[i] > 0 ? (samples[i] - samples[i - 1]) / fs : 0),
      isNormal = new Uint8Array(samples.length);
    for (const beat of recording.review.normal) isNormal[beat] = 1;
    intervals = [];
    samples.forEach((sample, i) => {
      if (secondsTo(i))
        intervals.push({
          sample,
          time: sample / fs,
          label: labels[i],
          before: secondsTo(i),
          after: secondsTo(i + 1),
          normal: isNormal[i],
        });
    });
    longest = Math.min(Math.ceil(2 * intervals.reduce((most, beat) => Math.max(most, beat.before), 1.1)) / 2, 3);
    poincare.redraw();
  }

  /** The findings stay where they are on the screen, whatever changes above them. */
  function drawFigures() {
    const { summary } = recording.review,
      before = findings.getBoundingClientRect().top;
    fill(top, headline(recording.told()));
    fill(
      figures,
      variability(summary),
      summary.hours.length > 1 && make("details", {}, make("summary", {}, "By hour"), byHour(summary, clock)),
    );
    if (top.offsetHeight) top.style.minHeight = `${top.offsetHeight}px`;
    scrollBy(0, findings.getBoundingClientRect().top - before);
    if (days) days.update();
  }

  /** A correction from another version of this page, on this one's beats; or undefined if there is no such beat. */
  function fitted([action, sample, end, label]) {
    if (!["relabel", "group", "add"].includes(action)) return [action, sample, end, label];
    const beat = recording.nearest(sample);
    if (beat && Math.abs(beat.sample - sample) <= 0.075 * fs)
      return [action === "add" ? "relabel" : action, beat.sample, end, label];
    return action === "add" ? [action, sample, end, label] : undefined;
  }

  /** All that the page shows follows from the model's record and the corrections, and is worked out only here. */
  function derive() {
    const rows = corrections.rows(),
      of = (action) => rows.filter((row) => row[0] === action);
    const { every, whole } = (recording.review = reviewOf(record, rows));
    recording.beats = every.samples.map((sample, i) => {
      const beat = found[every.rows[i]] ?? { sample, sure: -1 };
      beat.person = every.corrected[i] || undefined;
      beat.label = beat.person ?? beat.model;
      return beat;
    });
    recording.measured = measuredIn(data.waves, whole, fs);
    recording.trends = trendsOf(recording.measured, record);
    rejected = of("reject");
    checked = new Set(of("checked").map(([, sample]) => sample));
  }

  function follow() {
    derive();
    draw();
  }

  function draw() {
    const number = corrections.rows().length;
    drawIntervals();
    drawFigures();
    trends.redraw();
    fill(diary, data.diary.length > 0 && diaryTable(recording, viewer.showFinding));
    const keeping = corrections.isSaved()
      ? ""
      : corrections.isKept()
        ? ", not yet saved"
        : ", not saved, and this browser cannot keep them";
    state.textContent = `${counted(number, "correction")}${keeping}.`;
    const offered = corrections.offered().length;
    offer.hidden = !offered;
    offerWords.textContent = `This browser holds ${counted(offered, "unsaved correction")} from another version of this recording's page.`;
    bar.hidden = history.hidden = !number && corrections.isSaved() && !corrections.canRedo();
    redo.disabled = !corrections.canRedo();
    drawHistory();
    undo.disabled = !corrections.latest();
    undo.ariaLabel = undo.title = `Undo ${corrections.latest() ?? ""}`;
    drawFindings();
    grouped.update();
    viewer.follow();
    printSoon();
  }

  function printSoon() {
    clearTimeout(printing);
    printing = setTimeout(() => drawPrinted(), 1000);
  }

  /** It is slow for a long recording, so it waits for a lull, or for the printer. */
  const drawPrinted = (globalThis.onbeforeprint = () => {
    const number = corrections.rows().length;
    const note = `A person has made ${counted(number, "correction")}, which are counted. A ring marks their labels.`;
    fill(printed, printedOf(recording, grouped.printed(), number ? [note] : [], signed.read()));
  });

  const unknown = leads.filter((lead) => !lead.millivolts);
  const view = make(
    "div",
    {},
    make(
      "div",
      { className: "screen" },
      offer,
      top,
      section("Findings, the most serious first", findings),
      data.diary.length > 0 && section("Diary", diary),
      section(
        "The recording",
        timeline,
        viewer.node,
        aside(
          `The signal is filtered below 35 Hz; tall pacing spikes are put back. ${unknown.length ? "The file gives no units, so heights are scaled to fit, and are not millivolts." : "A small square is 40 ms wide."}`,
        ),
      ),
      days && section("By day", days),
      section("Groups of beats, by prototype and shape", grouped.node),
      section(
        "Intervals",
        make("div", { className: "plots" }, tachogram, poincare),
        make(
          "div",
          { className: "controls" },
          button("Export intervals", exportIntervals),
          button("Export episodes", exportEpisodes),
        ),
      ),
      section("PR, QRS and QT", trends, wavesAside("Click a trend to see where it was measured.")),
      figures,
      section(
        "For the printed summary",
        signed.node,
        button("Print", () => print()),
      ),
      history,
      bar,
    ),
    printed,
    unknown.length > 0 &&
      make("p", { className: "printed aside" }, "The file gives no units, so heights are not millivolts."),
  );
  keepFocusIn(view);
  const whileShown = (act) => () => view.isConnected && act();
  document.onkeydown = byKey({ u: whileShown(corrections.undo), r: whileShown(corrections.redo) });
  draw();
  const typical = groups[0]?.members.filter((beat) => recording.rows.has(beat.sample)) ?? [];
  viewer.choose((typical[typical.length >> 1] ?? found[0])?.sample);
  return view;
};
