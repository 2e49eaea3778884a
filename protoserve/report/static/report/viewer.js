/* The strip, its calipers, and the explanation of what is chosen on it. */
protoserveReport.viewerOf = (recording) => {
  const { NAMES, count, counted, make, fill, button, aside, figure, byKey, firstFrom, episodeEditor } =
    protoserveReport;
  const { fs, leads, clock, duration } = recording;
  const KEYS = { N: "n", S: "s", V: "v", F: "f", Q: "q", artefact: "x" },
    MOST_ROWS = 10,
    LONG_S = 58,
    AROUND_S = 2.6;
  const detail = make("protoserve-explanation", { prototypes: recording.prototypes }),
    status = make("p", { role: "status" });
  // What is in view is a span, around its middle; how many rows it takes depends on the width.
  let span = [0, 0],
    chosen,
    picked = [],
    calipers,
    finding,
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
  const editor = episodeEditor(
    recording,
    () => calipers,
    () => {
      finding = undefined;
      editor.edit();
      telling = () => "";
      measure();
    },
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
    fill(status, telling());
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
    [finding, pickedInGroup, reasons.open] = [undefined, false, true];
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

  function timeAt({ clientX, clientY }) {
    const rows = [...strip.querySelectorAll("[data-from]")],
      box = strip.firstChild.getBoundingClientRect();
    const { from, seconds } = (rows.findLast((row) => row.firstChild.getBoundingClientRect().top <= clientY) ?? rows[0])
      .dataset;
    return +from + Math.min(Math.max((clientX - box.left) / box.width, 0), 1) * seconds;
  }
  strip.onpointerdown = (down) => {
    if (down.button) return;
    const from = timeAt(down),
      beat = recording.beats[down.target.closest("[data-beat]")?.dataset.beat];
    let dragged = false;
    strip.setPointerCapture(down.pointerId);
    strip.onpointermove = (event) => {
      if ((dragged ||= Math.abs(event.clientX - down.clientX) > 5)) measure(from, timeAt(event));
    };
    strip.onpointerup = strip.onpointercancel = ({ type }) => {
      strip.onpointermove = strip.onpointerup = strip.onpointercancel = null;
      if (dragged || type === "pointercancel") return;
      if (beat) choose(beat.sample, true);
      else if (layout().seconds > 10) moveTo(from);
      else measure(from);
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
        u: recording.undo,
        r: recording.redo,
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
      button("Print this strip", () => recording.printStrip(layout().start, layout().end)),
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
      add,
      spoil,
    ),
    editor.node,
    opened,
    reasons,
    aside(
      "Drag on the strip to measure and to select beats; click between beats to place one. Keys: ← and → move between beats, with Shift between " +
        "abnormal ones; N, S, V, F, Q and X relabel; U undoes and R redoes; J and K step through an open group. A ring marks a person's label.",
    ),
  );

  return {
    node,
    redraw,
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
