/* The strip, its calipers, and the explanation of what is chosen on it. */
protoserveReport.viewerOf = (recording) => {
  const { NAMES, count, counted, make, fill, button, aside, figure, byKey, firstFrom, episodeEditor } =
    protoserveReport;
  const { INTERVALS, endsOf, nearestMeasured } = protoserveReport;
  const { fs, leads, clock, duration } = recording;
  const KEYS = { N: "n", S: "s", V: "v", F: "f", Q: "q", artefact: "x" },
    MOST_ROWS = 10,
    LONG_S = 58,
    PASSAGE_S = 28,
    AROUND_S = 2.6,
    GRIP = 10; // pixels from an end of the calipers, within which it can be dragged
  const detail = make("protoserve-explanation", { prototypes: recording.prototypes }),
    status = make("p", { role: "status" });
  // What is in view is a span, around its middle; how many rows it takes depends on the width.
  let span = [0, 0],
    chosen,
    picked = [],
    calipers,
    finding,
    subject, // the times that the words above the strip and the evidence below it are about
    telling = () => "";
  let pickedInGroup = false; // then they are in view in the group's list, and not on the strip

  function layout() {
    const usual = strip.clientWidth && strip.clientWidth < 600 ? 4 : 10,
      needed = span[1] - span[0] + (span[1] > span[0] ? 2 : 0);
    if (finding && span[1] - span[0] > LONG_S) return { ...around(span[0], usual), last: around(span[1], usual) };
    const seconds = [usual, 10, 30, 60].find((one, i) => needed <= one * (i < 2 ? 6 : MOST_ROWS)) ?? needed / MOST_ROWS;
    const rows = Math.max(Math.ceil(needed / seconds - 1e-9), 1),
      whole = rows * seconds;
    const start = Math.max(Math.min((span[0] + span[1] - whole) / 2, duration - whole), 0);
    return { start, seconds, rows, end: start + whole };
  }
  function middle() {
    const { start, end } = layout();
    return (start + end) / 2;
  }
  function around(time, seconds) {
    const start = Math.max(Math.min(time - seconds / 2, duration - seconds), 0);
    return { start, seconds, rows: 1, end: start + seconds };
  }
  const contentOf = (shown, width) => ({
    ...recording.stripOf(shown, new Set(picked), finding?.marks && finding),
    calipers,
    touch: width < 600,
    ...(layout().last && { tall: 85 }),
  });
  // A long finding is shown by its onset and its end.
  const ending = figure("strip", (width) => contentOf(layout().last ?? layout(), width), {
    className: "figure ending",
    hidden: true,
  });
  const strip = figure("strip", (width) => contentOf(layout(), width), {
    tabIndex: 0,
    role: "group",
    ariaLabel:
      "ECG strip. Arrow keys move between beats; with Shift, between abnormal ones. N, S, V, F, Q and X relabel.",
  });
  const slider = make("input", {
    type: "range",
    min: 0,
    max: Math.floor(duration),
    value: 0,
    ariaLabel: "Time in the recording",
    oninput: () => moveTo(+slider.value),
  });
  const time = make("output"),
    reading = make("output"),
    target = make("span");
  const ends = ["From", "To"].map((name) =>
    make("input", {
      type: "text",
      className: "time",
      ariaLabel: `${name}, in seconds from the start or as a time`,
      onchange: typed,
    }),
  );
  const editor = episodeEditor(recording, () => calipers, endEdit);
  const intervals = Object.keys(INTERVALS).map((name) =>
    button(name, () => showMeasured(name, middle()), {
      ariaLabel: `Show where ${name} was measured`,
    }),
  );
  const reasons = make(
    "details",
    { className: "reasons", open: true },
    make("summary", {}, "The model's evidence"),
    detail,
  );
  const labels = Object.keys(KEYS).map((label) =>
    button(label === "artefact" ? "Artefact" : label, () => relabel(label), {
      ariaLabel: `Label as ${NAMES[label].toLowerCase()}`,
      title: NAMES[label],
    }),
  );
  const add = button("Add a beat here", () => {
    const sample = Math.min(Math.round(calipers[0] * fs), recording.received - 1),
      near = recording.nearest(sample);
    if (Math.abs(near?.sample - sample) > 0.075 * fs || !near)
      recording.correct(`adding a beat at ${clock(calipers[0])}`, [["add", sample, null, "N"]]);
    choose(recording.nearest(sample).sample);
  });
  const spoil = button("Mark unreadable", () => {
    const [from, to] = calipers.map((seconds) => Math.min(Math.round(seconds * fs), recording.received));
    if (to > from) recording.correct(`marking ${clock(calipers[0])} unreadable`, [["unreadable", from, to, ""]]);
    measure();
  });

  function endEdit() {
    if (finding) span = [middle(), middle()];
    finding = subject = undefined;
    editor.edit();
    measure();
  }

  /** After a correction, a finding that is no longer as it was has nothing to tell. */
  function follow() {
    const { episode } = finding ?? {},
      isSame = (one) => ["label", "time", "duration_s", "beats"].every((key) => one[key] === episode[key]);
    if (finding && !(episode && recording.review.episodes.some(isSame))) {
      subject = undefined;
      finding = { ...finding, marks: false };
      editor.edit();
    }
    intervals.forEach((one) => (one.disabled = !nearestMeasured(recording.measured, one.textContent, 0)));
    redraw();
  }

  /** Sets the calipers as they were set for the measurement that is nearest to a time. */
  function showMeasured(name, seconds) {
    const one = nearestMeasured(recording.measured, name, seconds * fs);
    if (!one) return;
    const at = one.sample / fs,
      { start, end } = layout(),
      lead = leads[one.lead].name ? ` in lead ${leads[one.lead].name}` : "";
    if (finding || at < start + 1 || at > end - 1) span = [at, at];
    [finding, subject] = [undefined, [at, at]];
    telling = () => `${name} at ${clock(at)}, measured${lead} on the median of these ten seconds' steady normal beats.`;
    editor.edit();
    explain();
    measure(...endsOf(one, name, fs));
  }

  function redraw() {
    const { start, end } = layout(),
      apart = calipers && Math.round(1000 * (calipers[1] - calipers[0])) / 1000;
    const inView = (sample) => pickedInGroup || (sample >= start * fs && sample <= end * fs);
    picked = picked.filter((sample) => inView(sample) && recording.nearest(sample)?.sample === sample);
    slider.value = (start + end) / 2;
    slider.ariaValueText = time.textContent = clock(start);
    target.textContent = picked.length ? `Label ${counted(picked.length, "beat")} as` : "Choose beats to label as";
    for (const one of labels) one.disabled = !picked.length;
    add.disabled = apart !== 0;
    spoil.disabled = !apart;
    ends.forEach((input, i) => {
      input.value = calipers ? clock.exact(calipers[i]) : "";
      input.setCustomValidity("");
    });
    editor.update();
    reading.textContent = apart
      ? `${count(Math.round(apart * 1000))} ms, ${Math.round(60 / apart)} a minute${heightIn(calipers)}`
      : "";
    const isInView = subject && subject[0] <= end && subject[1] >= start;
    fill(status, isInView && telling());
    reasons.hidden = !isInView || !detail.explanation;
    strip.redraw();
    ending.hidden = !layout().last;
    ending.redraw();
    recording.moved([start, end]);
  }
  function heightIn([from, to]) {
    const { slice, step, millivolts } = leads[0],
      values = slice((from * fs) / step, (to * fs) / step)
        .filter(Number.isFinite)
        .sort();
    return millivolts && values.length ? `, ${((values.at(-1) - values[0]) * millivolts).toFixed(2)} mV high` : "";
  }
  function moveTo(seconds) {
    span = [seconds, seconds];
    redraw();
  }
  function reveal() {
    node.scrollIntoView({ block: "start" });
    strip.focus({ preventScroll: true });
  }

  /** The signal of a passage of beats, of which the network was given only pieces. */
  function stripAround(time) {
    const { step, slice, name } = leads[0],
      first = Math.max(Math.floor(((time - PASSAGE_S / 2) * fs) / step), 0),
      from = (first * step) / fs;
    const beats = recording.between(from, from + PASSAGE_S).map(({ sample, label }) => ({ time: sample / fs, label }));
    return {
      first: from,
      fs: fs / step,
      values: [...slice(first, first + (PASSAGE_S * fs) / step)],
      lead: name,
      beats,
    };
  }

  /** A beat is drawn among its neighbours. */
  function explain(row) {
    const traced = (beat, { slice, step }) => {
      const from = Math.max(Math.floor((row.sample - AROUND_S * fs) / step), 0),
        values = [...slice(from, from + (2 * AROUND_S * fs) / step)];
      return { ...beat, trace: values.length ? { start: from * step, step, values } : undefined };
    };
    detail.explanation = row;
    detail.input = row?.input?.wave
      ? { ...traced(row.input, leads[0]), second: row.input.second && traced(row.input.second, leads[1]) }
      : row?.input?.waves
        ? { ...row.input, strip: stripAround(row.time) }
        : row?.input;
  }

  function about(sample) {
    const beat = recording.nearest(sample),
      name = (label) => NAMES[label].toLowerCase();
    if (beat?.sample !== sample) return "";
    const said = beat.model ? `the model said ${name(beat.model)}` : "added, and never seen by the model";
    return (
      `Beat at ${clock(sample / fs)}, sample ${count(sample)}: ` +
      (beat.person ? `${name(beat.person)}, by a person; ${said}.` : `${name(beat.model)}, by the model.`) +
      (!beat.model
        ? ""
        : !recording.rows.has(sample)
          ? " Its explanation is not in this report; JSONL and Parquet results have every beat's."
          : beat.person
            ? " Below are the model's reasons."
            : "")
    );
  }
  function choose(sample, stay) {
    if (sample === undefined) return;
    const { start, end, seconds } = layout(),
      at = sample / fs;
    if (!(stay && seconds <= 10 && at > start + 0.2 && at < end - 0.2)) span = [at, at];
    [chosen, picked, calipers, telling] = [sample, [sample], undefined, () => about(sample)];
    [finding, subject, pickedInGroup, reasons.open] = [undefined, [at, at], false, true];
    editor.edit();
    explain(recording.rows.get(sample));
    redraw();
  }
  /** A finding: {from, to, words, row, episode, marks}. With `editing`, the calipers take its ends. */
  function showFinding(shown, editing) {
    const { from, to, words, row, episode } = (finding = shown);
    [span, chosen, picked, calipers, telling] = [
      [from, to],
      undefined,
      [],
      editing ? [from, to] : undefined,
      () => words,
    ];
    subject = [from, to];
    editor.edit(editing ? episode : undefined);
    explain(row);
    reasons.open = episode?.rule === null; // a rule's reason is its numbers, not one beat's evidence
    redraw();
    reveal();
  }
  function measure(from, to = from) {
    calipers =
      from === undefined
        ? undefined
        : [from, to].map((one) => Math.min(Math.max(one, 0), duration)).sort((a, b) => a - b);
    picked = calipers ? recording.between(...calipers).map((beat) => beat.sample) : [];
    pickedInGroup = false;
    redraw();
  }
  function typed() {
    const { start, end } = layout(),
      [from, to] = ends.map((input, i) =>
        input.value.trim() ? clock.parse(input.value, calipers?.[i] ?? start) : undefined,
      );
    const wrong = ends[[from, to].findIndex(Number.isNaN)];
    if (wrong) {
      wrong.setCustomValidity(
        `Type a time within the recording, such as ${clock.time(start)}, or seconds from its start.`,
      );
      wrong.reportValidity();
      return;
    }
    if (from < start || from > end) span = [from, from];
    measure(from ?? to, Math.max(to ?? from, from ?? to));
  }
  function relabel(label) {
    if (picked.length) recording.relabel(picked, label);
  }
  function isOnScreen() {
    const { top, bottom } = (pickedInGroup ? opened : strip).getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  }

  /** From the chosen beat if it is in view, and else from what is. */
  function step(direction, abnormal) {
    const { start, end } = layout(),
      { beats } = recording,
      inView = chosen >= start * fs && chosen <= end * fs;
    const from = inView ? chosen + 0.5 * direction : (direction > 0 ? start : end) * fs;
    let place = firstFrom(beats, from, (beat) => beat.sample) - (direction < 0);
    while (abnormal && ["N", "artefact"].includes(beats[place]?.label)) place += direction;
    choose(beats[place]?.sample, true);
  }

  function timeAt({ currentTarget, clientX, clientY }) {
    const rows = [...currentTarget.querySelectorAll("[data-from]")],
      box = currentTarget.firstChild.getBoundingClientRect();
    const { from, seconds } = (rows.findLast((row) => row.firstChild.getBoundingClientRect().top <= clientY) ?? rows[0])
      .dataset;
    return +from + Math.min(Math.max((clientX - box.left) / box.width, 0), 1) * seconds;
  }
  strip.onpointerdown = ending.onpointerdown = (down) => {
    if (down.button) return;
    const box = down.currentTarget,
      pressed = timeAt(down),
      beat = recording.beats[down.target.closest("[data-beat]")?.dataset.beat];
    // An end of the calipers is dragged while the other stays. Anywhere else, a drag sets them anew.
    const away = (calipers ?? []).map((edge) => (Math.abs(edge - pressed) / layout().seconds) * box.clientWidth),
      gripped = away.findIndex((pixels) => pixels <= GRIP && pixels === Math.min(...away));
    const from = gripped < 0 ? pressed : calipers[1 - gripped];
    let dragged = false;
    box.setPointerCapture(down.pointerId);
    box.onpointermove = (event) => {
      if ((dragged ||= Math.abs(event.clientX - down.clientX) > 5)) measure(from, timeAt(event));
    };
    box.onpointerup = box.onpointercancel = ({ type }) => {
      box.onpointermove = box.onpointerup = box.onpointercancel = null;
      if (dragged || type === "pointercancel" || editor.isOpen()) return;
      if (beat) choose(beat.sample, true);
      else if (layout().seconds > 10) moveTo(pressed);
      else measure(pressed);
    };
  };

  const page = (direction) => {
    const { start, end } = layout();
    moveTo(Math.min(Math.max((start + end) / 2 + direction * (end - start), 0), duration));
  };
  strip.onkeydown = byKey({
    ArrowLeft: (event) => step(-1, event.shiftKey),
    ArrowRight: (event) => step(1, event.shiftKey),
    PageUp: () => page(-1),
    PageDown: () => page(1),
  });
  const opened = make("div");
  const node = make(
    "div",
    {
      className: "viewer",
      onkeydown: byKey({
        ...Object.fromEntries(Object.entries(KEYS).map(([label, key]) => [key, () => isOnScreen() && relabel(label)])),
        Escape: endEdit,
        j: () => opened.firstChild?.step(1),
        k: () => opened.firstChild?.step(-1),
      }),
    },
    status,
    strip,
    ending,
    make(
      "div",
      { className: "controls" },
      button("← Abnormal", () => step(-1, true)),
      button("Abnormal →", () => step(1, true)),
      slider,
      time,
      button("Print this strip", () => {
        for (const part of [layout(), layout().last]) if (part) recording.printStrip(part.start, part.end);
      }),
    ),
    make("div", { className: "controls", role: "group", ariaLabel: "Relabel" }, target, labels),
    make(
      "div",
      { className: "controls", role: "group", ariaLabel: "Calipers" },
      "Calipers",
      ends[0],
      "to",
      ends[1],
      reading,
      ...intervals,
      add,
      spoil,
    ),
    editor.node,
    opened,
    reasons,
    aside(
      "Drag on the strip to measure and to select beats, or drag an end of the calipers; click between beats to place one. Keys: ← and → move between beats, with Shift between " +
        "abnormal ones; N, S, V, F, Q and X relabel; U undoes and R redoes; Escape cancels; J and K step through an open group. A ring marks a person's label.",
    ),
  );

  return {
    node,
    follow,
    showMeasured,
    moveTo,
    reveal,
    choose,
    showFinding,
    pick(samples) {
      picked = samples;
      pickedInGroup = true;
      calipers = undefined;
      redraw();
    },
    picked: () => picked,
    open: (panel) => fill(opened, panel),
  };
};
