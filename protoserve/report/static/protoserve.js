/* protoserve's pictures, as functions from JSON to SVG, and <protoserve-explanation>.
   No dependencies. Python runs this same file to draw static SVG, so nothing above the
   component may touch the DOM. All text passes through `escape`. */
(() => {
  "use strict";

  // Okabe and Ito's hues, with yellow and black replaced. A head always carries its number too.
  const LIGHT = {
    background: "#ffffff",
    text: "#1c2430",
    muted: "#5d6877",
    rule: "#dde2e8",
    paper: "#fffafa",
    grid: "#f8e6e6",
    "grid-bold": "#efc6c6",
    for: "#0072b2",
    against: "#c8500a",
    "head-0": "#0072b2",
    "head-1": "#d55e00",
    "head-2": "#00875f",
    "head-3": "#b65a91",
    "head-4": "#b07400",
    "head-5": "#2f93cc",
    "head-6": "#5b3fa8",
    "head-7": "#6b6f1a",
  };
  const DARK = {
    background: "#14181e",
    text: "#e8ecf1",
    muted: "#9ba7b6",
    rule: "#2d3540",
    paper: "#1a181b",
    grid: "#292226",
    "grid-bold": "#463137",
    for: "#56b4e9",
    against: "#f59b5b",
    "head-0": "#5aa2f0",
    "head-1": "#f5894a",
    "head-2": "#3cc79c",
    "head-3": "#e49ac4",
    "head-4": "#e6b23c",
    "head-5": "#8fd6f7",
    "head-6": "#ad98f2",
    "head-7": "#c3c960",
  };
  const THEMED = Object.fromEntries(Object.keys(LIGHT).map((name) => [name, `var(--_${name})`]));
  const BEAT = { fs: 125, centre: 45, window: 100 };
  const MOST_ROWS = 8,
    MOST_CHARACTERS = 4000,
    MOST_PROTOTYPES = 200;
  // `host` is the node that a picture is drawn for, in which its text can be measured.
  let colour = LIGHT,
    host;

  // ---- SVG ----

  const escape = (value) =>
    String(value)
      .replace(/[\u0000-\u001f\ufffe\uffff]|\p{Surrogate}/gu, " ")
      .replace(/[&<>"']/g, (mark) => `&#${mark.charCodeAt(0)};`);
  const round = (value) => Math.round(value * 10) / 10;
  const tag = (name, attributes, inner = "") =>
    `<${name}${Object.entries(attributes)
      .filter(([, value]) => value !== undefined)
      .map(([key, value]) => ` ${key}="${typeof value === "number" ? +value.toFixed(2) : escape(value)}"`)
      .join("")}>${inner}</${name}>`;
  const text = (x, y, words, style = {}) =>
    tag("text", { x, y, fill: colour.text, "font-size": 12, ...style }, escape(words));
  const note = (x, y, words, style = {}) => text(x, y, words, { fill: colour.muted, "font-size": 11, ...style });
  const rect = (x, y, width, height, fill, style = {}) => tag("rect", { x, y, width, height, fill, ...style });
  const path = (d, stroke, width = 1, style = {}) =>
    tag("path", { d, stroke, "stroke-width": width, fill: "none", "stroke-linejoin": "round", ...style });
  const segment = (x1, y1, x2, y2) => `M${round(x1)} ${round(y1)}L${round(x2)} ${round(y2)}`;
  const moved = (x, y, inner) => tag("g", { transform: `translate(${round(x)} ${round(y)})` }, inner);
  const END = { "text-anchor": "end" },
    MIDDLE = { "text-anchor": "middle" },
    BOLD = { "font-weight": 600 };
  const DASHED = { "stroke-dasharray": "3 2.5" };
  const hue = (head) => colour[`head-${head % 8}`];
  const signed = (value) => (value <= -0.005 ? "−" : "+") + Math.abs(value).toFixed(2);
  const scale = (from, to, low, high) => (value) => low + ((value - from) / (to - from || 1)) * (high - low);
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  const badge = (x, y, head, radius = 8) =>
    tag("circle", { cx: x, cy: y, r: radius, fill: hue(head) }) +
    text(x, y + radius * 0.45, head, { ...MIDDLE, ...BOLD, fill: colour.background, "font-size": radius * 1.3 });

  function extent(...lists) {
    let low = Infinity,
      high = -Infinity;
    for (const list of lists)
      for (const value of list ?? []) {
        if (value !== null && value < low) low = value;
        if (value !== null && value > high) high = value;
      }
    return low <= high ? [low, high] : [0, 1];
  }

  function curve(values, x, y, first = 0, last = values.length - 1) {
    let d = "",
      pen = "M";
    for (let i = Math.max(Math.floor(first), 0); i <= Math.min(Math.ceil(last), values.length - 1); i++) {
      if (Number.isFinite(values[i])) d += `${pen}${round(x(i))} ${round(y(values[i]))}`;
      pen = Number.isFinite(values[i]) ? "L" : "M";
    }
    return d;
  }

  // Text cannot be measured without a browser, so widths are estimates, on the generous side.
  const cells = (letter) =>
    /\p{Mark}|[\u200b-\u200d\ufe0f]/u.test(letter)
      ? 0
      : /[\u1100-\u115f\u2e80-\ud7ff\uf900-\ufaff\uff00-\uff60]|\p{Extended_Pictographic}/u.test(letter)
        ? 2
        : 1;
  const advance = (letter) =>
    cells(letter) !== 1
      ? cells(letter) * 0.6
      : /[ iljtfr.,:;'!|()[\]]/.test(letter)
        ? 0.37
        : /[A-Zmw%@—]/.test(letter)
          ? 0.82
          : 0.62;
  const measure = (words, size) => size * sum(Array.from(words, advance));

  function wrap(words, width, size, most = 12) {
    const lines = [""];
    for (const word of String(words)
      .slice(0, 2000)
      .match(/\S{1,16}\s*/gu) ?? []) {
      if (lines.at(-1) && measure(lines.at(-1) + word.trimEnd(), size) > width) lines.push("");
      lines[lines.length - 1] += word;
    }
    if (lines.length <= most) return lines;
    return [
      ...lines.slice(0, most - 1),
      `${Array.from(lines[most - 1].trimEnd())
        .slice(0, -1)
        .join("")}…`,
    ];
  }
  const clipped = (words, width, size) => isolated(wrap(words, width, size, 1)[0]);

  /** Stack panels of {svg, height} into a whole picture. */
  function picture(panels, width, label, margin = 12) {
    let y = margin,
      inner = "";
    for (const panel of panels.filter(Boolean)) {
      inner += moved(margin, y, panel.svg);
      y += panel.height + margin;
    }
    return tag(
      "svg",
      {
        xmlns: "http://www.w3.org/2000/svg",
        viewBox: `0 0 ${width} ${Math.ceil(y)}`,
        width,
        height: Math.ceil(y),
        role: "img",
        "aria-label": label,
        "font-family": FONT,
      },
      rect(0, 0, width, Math.ceil(y), colour.background) + inner,
    );
  }

  // ---- Text ----
  // A run is {words, head, numbers}: `head` colours it, and `numbers` follow it. The browser orders and joins the
  // letters. On a page it also breaks the lines; a static picture has to estimate where.

  const TEXT_STYLES = {
    title: { size: 15, bold: true },
    sentence: { size: 14.5 },
    input: { size: 15, leading: 1.6 },
    strong: { size: 12.6, bold: true },
    plain: { size: 12 },
    aside: { size: 11.5, ink: "muted" },
    alert: { size: 12, bold: true, ink: "against" },
  };
  const FONT = "system-ui,'Segoe UI',Helvetica,Arial,sans-serif";
  const TEXT_RULES =
    `.ps-text{font-family:var(--protoserve-font,${FONT});overflow-wrap:anywhere;text-align:start}
    .ps-probe{position:absolute;visibility:hidden}
    .ps-text mark{color:inherit;background:color-mix(in srgb,var(--hue) 16%,transparent);border-bottom:3px solid var(--hue)}
    .ps-text [data-numbers]::after{content:attr(data-numbers);font-size:10px;font-weight:700;vertical-align:super;line-height:0;color:var(--hue)}` +
    Object.entries(TEXT_STYLES)
      .map(
        ([name, { size, bold, ink = "text", leading = 1.35 }]) =>
          `.ps-${name}{font-size:${size}px;line-height:${leading};font-weight:${bold ? 600 : 400};color:var(--_${ink})}`,
      )
      .join("") +
    Array.from({ length: 8 }, (_, head) => `.ps-head-${head}{--hue:var(--_head-${head})}`).join("");

  function pageText(runs, width, style) {
    const inner = runs.map(({ words, head, numbers }) =>
      head === undefined
        ? escape(words)
        : tag("mark", { class: `ps-head-${head % 8}`, "data-numbers": numbers }, escape(words)),
    );
    const html = tag(
      "div",
      { xmlns: "http://www.w3.org/1999/xhtml", class: `ps-text ps-${style}`, dir: "auto" },
      inner.join(""),
    );
    const probe = host.appendChild(host.ownerDocument.createElement("div"));
    Object.assign(probe, { className: "ps-probe", innerHTML: html }).style.width = `${width}px`;
    const height = probe.offsetHeight + 3;
    probe.remove();
    return { svg: tag("foreignObject", { width, height }, html), height };
  }

  function staticText(runs, width, style) {
    const { size, bold, ink = "text", leading = 1.35 } = TEXT_STYLES[style];
    const lines = [[]];
    let used = 0;
    for (const run of runs) {
      const pieces = run.words.match(/\S{1,16}\s*|\s+/gu) ?? [];
      pieces.forEach((words, i) => {
        const numbers = i === pieces.length - 1 ? run.numbers : undefined;
        const room = (shown) => measure(shown + (numbers ?? ""), size) * (bold || run.head !== undefined ? 1.08 : 1);
        if (used && used + room(words.trimEnd()) > width) {
          lines.push([]);
          used = 0;
        }
        const last = lines.at(-1).at(-1);
        if (last?.run === run) Object.assign(last, { words: last.words + words, numbers });
        else lines.at(-1).push({ run, words, numbers });
        used += room(words);
      });
    }
    const leftwards = isLeftwards(runs.map((run) => run.words).join(""));
    const marked = ({ run: { head }, words, numbers }) =>
      head === undefined
        ? escape(words)
        : tag("tspan", { fill: hue(head), ...BOLD, "text-decoration": "underline" }, escape(words)) +
          (numbers
            ? tag("tspan", { fill: hue(head), "font-size": 9, "baseline-shift": "super" }, escape(numbers))
            : "");
    const svg = lines.map((line, i) =>
      tag(
        "text",
        {
          x: leftwards ? width : 0,
          y: size + i * size * leading,
          direction: leftwards ? "rtl" : undefined,
          fill: colour[ink],
          "font-size": size,
          ...(bold && BOLD),
        },
        line.map(marked).join(""),
      ),
    );
    return { svg: svg.join(""), height: lines.length * size * leading };
  }

  const flowed = (runs, width, style) => (host ? pageText : staticText)(runs, width, style);
  const prose = (words, width, style) => flowed([{ words: String(words).slice(0, 2000) }], width, style);

  /** A text in runs. Where pieces of evidence overlap, the first gives the colour. */
  function runsOf(words, evidence, most) {
    const all = Array.from(words),
      letters = all.slice(0, most);
    const spans = evidence.flatMap(({ head, spans, unnumbered }) =>
      spans.map((span) => ({ ...span, head, unnumbered })),
    );
    const edges = [...new Set([0, letters.length, ...spans.flatMap(({ start, end }) => [start, end])])]
      .filter((edge) => edge <= letters.length)
      .sort((a, b) => a - b);
    const runs = edges.slice(1).map((end, i) => {
      const covering = spans.filter((span) => span.start <= edges[i] && end <= span.end);
      const ending = covering.filter((span) => span.end === end && !span.unnumbered).map((span) => span.head);
      return {
        words: letters.slice(edges[i], end).join(""),
        head: covering[0]?.head,
        numbers: ending.join(",") || undefined,
      };
    });
    return all.length > letters.length
      ? [...runs, { words: `… and ${all.length - letters.length} more characters` }]
      : runs;
  }

  function textPanel(words, evidence, width, side) {
    const own = evidence.map((piece) => ({
      ...piece,
      spans: piece.spans.filter((span) => !side || span.name === side),
    }));
    return flowed(runsOf(words, own, MOST_CHARACTERS), width, "input");
  }

  /** Panels one under another, as one. */
  function stacked(panels, gap = 1) {
    let height = 0,
      svg = "";
    for (const panel of panels.filter(Boolean)) {
      svg += moved(0, height, panel.svg);
      height += panel.height + gap;
    }
    return { svg, height };
  }

  // ---- Inputs ----

  /** ECG paper: 40 ms and 200 ms squares. */
  function paper(width, height, pixelsPerSecond) {
    if (pixelsPerSecond < 12) return rect(0, 0, width, height, colour.paper);
    const step = pixelsPerSecond * 0.04,
      lines = ["", ""];
    for (let i = 0; i * step <= width; i++) lines[+(i % 5 === 0)] += segment(i * step, 0, i * step, height);
    for (let i = 0; i * step <= height; i++) lines[+(i % 5 === 0)] += segment(0, i * step, width, i * step);
    return (
      rect(0, 0, width, height, colour.paper) +
      (step >= 3.5 ? path(lines[0], colour.grid, 0.7) : "") +
      path(lines[1], colour["grid-bold"], 0.7)
    );
  }

  const isRhythm = (span) => /rhythm/.test(span.name ?? "");
  const percent = (share) => `${Math.round(share * 100)}%`;
  // By the name of a span that stands for a trait of the whole input: its figures in words.
  const TRAITS = {
    rate: ({ rate }) => `About ${rate.per_minute} a minute`,
    width: ({ width }) => `${width.stroke_ms} ms a stroke`,
    baseline: ({ baseline }) => `At rest ${percent(baseline.at_rest)} of the time`,
    regularity: ({ regularity }) => `Waves ${percent(regularity.likeness)} alike`,
    noise: () => "Hiss, sway and stray beats",
    intervals: ({ intervals }) => `Typically ${percent(intervals.change)} from one to the next`,
    "P wave": ({ p_waves }) => `It repeats with a correlation of ${p_waves.likeness.toFixed(2)}`,
    ectopy: ({ ectopy }) => `${ectopy.foreign} of ${ectopy.beats} beats have another shape`,
    "usual QRS": () => "Its shape",
  };
  const isTrait = (span) => Object.hasOwn(TRAITS, span.name ?? "");
  const place = (beat) => beat.place ?? [0, 1, 0, 0, BEAT.window, BEAT.window];

  /** A beat in a signal that the caller holds, in the form of a cut beat with its trace. */
  function beatIn(recording, explanation) {
    const { signal, fs } = recording,
      step = fs / BEAT.fs,
      at = explanation.sample - (recording.start ?? 0);
    const first = Math.max(Math.round(at - 2.6 * fs), 0),
      start = at - BEAT.centre * step;
    const wave = Array.from({ length: BEAT.window }, (_, i) => signal[Math.round(start + i * step)] ?? null);
    const rhythm = explanation.evidence.find((piece) => piece.rhythm)?.rhythm;
    return {
      wave,
      place: [start + explanation.sample - at, step],
      intervals: rhythm && [rhythm.interval_s, rhythm.next_s],
      usual_s: rhythm && [rhythm.usual_s],
      measured_s: rhythm && [
        rhythm.interval_s * (rhythm.interval_measured ?? 1),
        rhythm.next_s * (rhythm.next_measured ?? 1),
      ],
      trace: {
        start: first + explanation.sample - at,
        step: 1,
        values: signal.slice(first, Math.round(at + 2.6 * fs)),
      },
    };
  }

  /** One numbered lane for each piece of evidence, marking its spans. */
  function lanes(evidence, x, width) {
    const svg = evidence
      .map((piece, i) =>
        moved(
          0,
          i * 15 + 9,
          path(segment(0, 0, width, 0), colour.rule) +
            piece.spans
              .map((span) => {
                const from = Math.max(x(span.start), 0),
                  to = Math.min(x(span.end), width);
                if (to <= from) return "";
                return isRhythm(span)
                  ? path(
                      `M${round(from)} -4v8m0 -4H${round(to)}m0 -4v8`,
                      hue(piece.head),
                      1.4,
                      span.name === "rhythm" ? {} : DASHED,
                    )
                  : rect(from, -4, Math.max(to - from, 2), 8, hue(piece.head), { rx: 2 });
              })
              .join("") +
            badge(7, 0, piece.head, 6.5),
        ),
      )
      .join("");
    return { svg, height: evidence.length * 15 + 2 };
  }

  /** The selected stretches of a curve, the strongest evidence on top. */
  const highlights = (evidence, values, index, x, y, width) =>
    [...evidence]
      .reverse()
      .flatMap((piece) =>
        piece.spans
          .filter((span) => !isRhythm(span))
          .map((span) =>
            path(curve(values, x, y, index(span.start), index(span.end)), hue(piece.head), width, {
              "stroke-linecap": "round",
            }),
          ),
      )
      .join("");

  function bracket(from, to, y, words, style = {}) {
    return (
      path(`M${round(from)} ${y - 3}v6m0 -3H${round(to)}m0 -3v6`, colour.muted, 1, style) +
      (words ? note((from + to) / 2, y - 4, words, MIDDLE) : "")
    );
  }

  /** Rounded as the sentence is, from whole milliseconds, so that the two agree. */
  const inSeconds = (seconds) => `${Number(seconds.toFixed(3)).toFixed(2)} s`;

  /** A cut beat in the lead that a piece of evidence was found in. */
  const inLead = (input, piece) => (input?.second && piece.lead === input.second.lead ? input.second : input);
  const leadName = (x, y, lead) => (lead ? text(x, y, clipped(lead, 120, 11), { ...BOLD, "font-size": 11 }) : "");

  function beatPanels(beat, evidence, width) {
    if (!beat.second) return [beatPanel(beat, evidence, width)];
    return [beat, beat.second].map((lead, i) =>
      beatPanel(
        lead,
        evidence.filter((piece) => inLead(beat, piece) === lead),
        width,
        105,
        !i,
      ),
    );
  }

  function beatPanel(beat, evidence, width, height = 150, timed = true) {
    const [start, step] = place(beat),
      centre = start + BEAT.centre * step,
      fs = step * BEAT.fs;
    const [before, after] = beat.intervals?.slice(-2) ?? [],
      usual = beat.usual_s?.[0];
    const [trueBefore, trueAfter] = beat.measured_s ?? [before, after < 2 ? after : 0];
    const reach = (seconds) => Math.min(Math.max((seconds || 0) + 0.4, width / 620), 2.6);
    const first = -reach(Math.max(before, usual)),
      last = reach(after),
      top = before && timed ? 34 : 0;
    const at = scale(first, last, 0, width),
      x = (sample) => at((sample - centre) / fs);
    const trace = beat.trace ?? { start, step, values: beat.wave };
    const index = (sample) => (sample - trace.start) / trace.step;
    const [from, to] = [first, last].map((seconds) => index(centre + seconds * fs));
    const y = scale(...extent(trace.values.slice(Math.max(from, 0), to + 1)), height - 10, 10);
    const along = (i) => x(trace.start + i * trace.step);
    let svg = moved(
      0,
      top,
      paper(width, height, width / (last - first)) +
        path(curve(trace.values, along, y, from + 1, to - 1), colour.text, 1.3) +
        highlights(evidence, trace.values, index, along, y, 3.2) +
        leadName(4, 13, beat.lead),
    );
    if (top) {
      const previous = at(Math.max(-before, first)),
        expected = at(Math.min(usual - before, last));
      svg +=
        bracket(previous, at(0), 28, trueBefore ? inSeconds(trueBefore) : "not known") +
        bracket(at(0), at(after), 28, trueAfter ? inSeconds(trueAfter) : after < 2 ? "not known" : "2 s or more") +
        (usual ? bracket(previous, Math.max(expected, previous), 11, `usually ${inSeconds(usual)}`, DASHED) : "");
    }
    const marks = lanes(evidence, x, width);
    return { svg: svg + moved(0, top + height + 2, marks.svg), height: top + height + marks.height };
  }

  /** A stretch of ECG on paper. Its `values` lie `step` samples apart, from the sample `start`. */
  function stretchPanel({ values, start, step }, lead, evidence, width) {
    const x = scale(0, values.length - 1, 18, width),
      y = scale(...extent(values), 140, 10),
      index = (sample) => (sample - start) / step;
    const marks = lanes(evidence, (sample) => x(index(sample)), width),
      seconds = values.length / BEAT.fs;
    const svg =
      moved(18, 0, paper(width - 18, 150, (width - 18) / seconds)) +
      path(curve(values, x, y), colour.text, 1.1) +
      highlights(evidence, values, index, x, y, seconds > 10 ? 1.4 : 2.4) +
      leadName(22, 13, lead) +
      note(width - 4, 13, `${seconds.toFixed(1)} s`, END);
    return { svg: svg + moved(0, 152, marks.svg), height: 152 + marks.height };
  }

  const windowShape = ({ samples, place: [start, step] = [0, 1] }) => ({ values: samples, start, step, paper: true });

  const PASSAGE = { centre: 40, longest: 3 * BEAT.fs };
  const placesOf = ({ places, intervals }) =>
    places ?? intervals.map((_, i) => PASSAGE.centre + BEAT.fs * sum(intervals.slice(1, i + 1).map((one) => one || 1)));

  /** A passage's beats at their times, with nothing between them. */
  function passageShape(passage) {
    const places = placesOf(passage),
      step = passage.step ?? 1,
      start = places[0] - PASSAGE.centre * step;
    const at = (sample) =>
      Math.min(Math.max(Math.round((sample - places[0]) / step) || 0, 0), places.length * PASSAGE.longest * 10);
    const values = Array(at(places.at(-1)) + passage.usual.length).fill(null);
    passage.waves.forEach((wave, i) =>
      wave.forEach((value, j) => {
        values[at(places[i]) + j] = value;
      }),
    );
    return { values, start, step, paper: true };
  }

  /** The interval before each beat as a dot, ringed where a head selects the beat. */
  function tachogram(passage, evidence, left, width, height, radius) {
    const places = placesOf(passage),
      { values, start, step } = passageShape(passage),
      known = passage.intervals.filter(Boolean);
    const x = scale(start, start + values.length * step, left, width),
      y = scale(...extent(known, [0.5, 1]), height - 2 * radius, 2 * radius);
    const dots = passage.intervals.map((seconds, i) => {
      const piece = evidence.find(({ spans }) => spans.some((span) => span.start <= places[i] && places[i] < span.end));
      return seconds
        ? tag("circle", {
            cx: x(places[i]),
            cy: y(seconds),
            r: radius * (piece ? 1 : 0.7),
            fill: piece ? hue(piece.head) : colour.muted,
          })
        : "";
    });
    return {
      y,
      svg:
        path(
          curve(
            passage.intervals.map((one) => one || null),
            (i) => x(places[i]),
            y,
          ),
          colour.muted,
          0.6,
        ) + dots.join(""),
    };
  }

  /** A passage alone holds only a piece of each beat. */
  function piecesOf(passage) {
    return { values: passageShape(passage).values, first: 0, fs: BEAT.fs, lead: passage.lead, beats: [] };
  }

  const PIXELS_A_SECOND = (25 * 96) / 25.4;

  /** ECG in rows at 25 mm/s, from the time `first`, with its beats' labels. A bar marks the `span` of an episode. */
  function inRows({ values, first, fs, lead, beats, span, label }, width) {
    const seconds = Math.floor((5 * width) / PIXELS_A_SECOND) / 5,
      height = 96,
      y = scale(...extent(values), height - 10, 20);
    const rows = Array.from({ length: Math.min(Math.ceil((values.length - 1) / fs / seconds), 12) }, (_, row) => {
      const from = first + row * seconds,
        x = (time) => Math.min(Math.max(time - from, 0), seconds) * PIXELS_A_SECOND;
      const labels = beats
        .filter(({ time }) => time >= from && time < from + seconds)
        .map(({ time, label }) =>
          (label === "N" ? note : text)(x(time), 13, label, { ...MIDDLE, ...(label !== "N" && BOLD) }),
        );
      const svg =
        paper(seconds * PIXELS_A_SECOND, height, PIXELS_A_SECOND) +
        path(
          curve(values, (i) => x(first + i / fs), y, row * seconds * fs, (row + 1) * seconds * fs),
          colour.text,
          1.1,
        ) +
        labels.join("") +
        (span && x(span[1]) > x(span[0])
          ? rect(x(span[0]), height - 4, x(span[1]) - x(span[0]), 4, colour.against, { class: "episode" })
          : "");
      return { svg: tag("g", { "data-seconds": seconds }, svg), height };
    });
    const words = [lead && `Lead ${lead}`, "25 mm/s", span && `the bar marks the ${label}`].filter(Boolean).join(", ");
    return stacked([...rows, prose(words, width, "aside")], 4);
  }

  function passagePanels(passage, evidence, width) {
    const { y, svg } = tachogram(passage, evidence, 18, width, 80, 3);
    const levels = [0.5, 1]
      .map(
        (seconds) => path(segment(18, y(seconds), width, y(seconds)), colour.rule) + note(0, y(seconds) + 4, seconds),
      )
      .join("");
    return [
      { svg: note(0, 9, "Seconds before each beat") + moved(0, 14, levels + svg), height: 90 },
      evidence.length
        ? stretchPanel(passageShape(passage), passage.lead, evidence, width)
        : !passage.strip && inRows(piecesOf(passage), width),
    ];
  }

  const isByName = (input) => {
    const channels = input?.constructor === Object ? Object.values(input) : [];
    return (
      channels.length > 1 && channels.every((values) => Array.isArray(values) && values.length === channels[0].length)
    );
  };

  /** A series, or an episode's window, which runs from its recording's sample `start` to `end`. */
  function seriesShape(input) {
    const windowed = input.end !== undefined && !isByName(input),
      series = windowed ? input.series : input;
    const channels = isByName(series) ? Object.values(series) : Array.isArray(series[0]) ? series : [series];
    const [values] = channels,
      { start = 0, end = values.length } = windowed ? input : {};
    return {
      channels,
      names: isByName(series) ? Object.keys(series) : [],
      values,
      start,
      end,
      step: (end - start) / values.length,
    };
  }

  const isStretch = (prototype) => prototype?.spans?.[0]?.channel_index !== undefined;
  function moments(values) {
    const known = values.filter(Number.isFinite),
      mean = sum(known) / known.length;
    return { mean, spread: Math.sqrt(sum(known.map((value) => (value - mean) ** 2)) / known.length) };
  }

  /** What a piece covers of its channel, and its training stretch as the model lays it over that. */
  function matched(piece, { channels, start, step }) {
    const [{ channel_index: channel, by_shape: byShape, trait }] = piece.example.spans,
      [span] = piece.spans;
    const [first, end] = [span.start, span.end].map((sample) => Math.round((sample - start) / step));
    // Of a trait's training channel the bundle has only the start.
    const own = channels[channel].slice(first, trait ? piece.example.input.length : end),
      ours = moments(own),
      theirs = moments(piece.example.input);
    const laid = piece.example.input.map((value) =>
      byShape && value !== null ? ours.mean + ((value - theirs.mean) * ours.spread) / (theirs.spread || 1) : value,
    );
    return { channel, first, own, laid, stride: (own.length - 1) / (laid.length - 1 || 1) };
  }

  const SCALE_WIDTH = 48;
  const shortNumber = (value) =>
    value && (Math.abs(value) >= 1e5 || Math.abs(value) < 0.01)
      ? value.toExponential(1)
      : String(+value.toPrecision(3));

  function seriesPanel(series, evidence, width) {
    const shape = seriesShape(series),
      { channels, names, start, end, step } = shape,
      each = Math.max(170 / channels.length, 64);
    const index = (sample) => (sample - start) / step,
      x = scale(0, channels[0].length, SCALE_WIDTH, width);
    const placed = evidence.filter((piece) => isStretch(piece.example)),
      everywhere = evidence.filter((piece) => !placed.includes(piece));
    const lanesOf = (pieces) => pieces.length > 0 && lanes(pieces, (sample) => x(index(sample)), width);
    const panels = channels.flatMap((values, i) => {
      const own = placed.filter((piece) => matched(piece, shape).channel === i);
      const overlaid = own
        .filter((piece) => piece.support > 0 && placed.indexOf(piece) < 3 && !channelTrait(piece))
        .map((piece) => ({ ...piece, ...matched(piece, shape) }));
      const y = scale(...extent(values, ...overlaid.map((one) => one.laid)), each - 6, 6);
      const levels = [...new Set(extent(values))].map(
        (value) =>
          path(segment(SCALE_WIDTH, y(value), width, y(value)), colour.rule) +
          note(SCALE_WIDTH - 4, y(value) + 4, shortNumber(value), { ...END, class: "level" }),
      );
      const name = names[i] ?? own[0]?.spans[0].channel ?? (channels.length > 1 && `channel ${i + 1}`);
      const shades = overlaid.map((one) =>
        rect(x(one.first), 0, Math.max(x(one.first + one.own.length - 1) - x(one.first), 2), each, hue(one.head), {
          opacity: 0.09,
        }),
      );
      const overlays = overlaid.reverse().map((one) =>
        path(
          curve(one.laid, (j) => x(one.first + j * one.stride), y),
          hue(one.head),
          2.2,
          { "stroke-dasharray": "5 2.5" },
        ),
      );
      const svg =
        levels.join("") +
        shades.join("") +
        path(curve(values, x, y), placed.length ? colour.text : colour.muted, 1.2) +
        highlights(everywhere, values, index, x, y, 2.8) +
        overlays.join("");
      return [name && { svg: leadName(SCALE_WIDTH, 11, name), height: 14 }, { svg, height: each }, lanesOf(own)];
    });
    const timed = placed.map((piece) => piece.spans[0]).find((span) => span.end_s);
    const [from, to] = timed
      ? [start, end].map((sample) => `${+((sample * timed.end_s) / timed.end).toPrecision(4)} s`)
      : [start, `${end} samples`];
    return stacked([
      ...panels,
      { svg: note(SCALE_WIDTH, 11, from) + note(width, 11, to, END), height: 14 },
      lanesOf(everywhere),
    ]);
  }

  /** A stretch in a frame, alone or with the dashed one that it is like. */
  function stretchThumbnail(values, laid, head, width, height) {
    const y = scale(...extent(values, laid), height - 4, 4);
    const line = (points) =>
      points.length > 1
        ? curve(points, scale(0, points.length - 1, 3, width - 3), y)
        : segment(3, y(points[0]), width - 3, y(points[0]));
    return (
      rect(0, 0, width, height, "none", { rx: 3, stroke: colour.rule }) +
      path(line(values), colour.text, 1.2) +
      (laid ? path(line(laid), hue(head), 2, { "stroke-dasharray": "5 2.5" }) : "")
    );
  }

  const LEFTWARDS = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}]/u;
  const isLeftwards = (words) => LEFTWARDS.test(words.match(/\p{L}/u)?.[0] ?? "");
  /** Its own direction holds within it, whatever stands around it. */
  const isolated = (words) => (LEFTWARDS.test(words) ? `\u2068${words}\u2069` : words);

  /** How each kind of input is known and drawn. A kind with a `shape` has thumbnails, and one without, excerpts. */
  const KINDS = [
    {
      is: (input) => typeof input === "string",
      panels: (input, evidence, width) => [textPanel(input, evidence, width)],
    },
    {
      is: (input) => Array.isArray(input) && typeof input[0] === "string",
      panels: (input, evidence, width) =>
        ["first", "second"].map((side, i) => textPanel(input[i], evidence, width, side)),
    },
    {
      is: (input) => input?.constructor === Object && Object.values(input).every((text) => typeof text === "string"),
      panels: (input, evidence, width) =>
        Object.keys(input)
          .filter((name) => input[name])
          .map((name) => textPanel(input[name], evidence, width, name)),
    },
    {
      noun: "series",
      is: (input) => Array.isArray(input?.series ?? input) || isByName(input?.series ?? input) || isByName(input),
      shape: seriesShape,
      panels: (...given) => [seriesPanel(...given)],
    },
    {
      noun: "beat",
      is: (input) => input?.wave,
      panels: beatPanels,
      shape: (beat) => ({
        values: upright(beat.wave, beat.usual),
        start: place(beat)[0],
        step: place(beat)[1],
        paper: true,
      }),
      legend: "Numbers are heads. Dashed: the usual beat. A bar under a beat is its interval; the tick, the usual one.",
    },
    {
      noun: "window",
      is: (input) => input?.samples,
      shape: windowShape,
      panels: (window, ...rest) => [stretchPanel(windowShape(window), window.lead, ...rest)],
    },
    {
      noun: "passage",
      is: (input) => input?.waves,
      shape: passageShape,
      panels: passagePanels,
      small: (passage, piece, width, height) => tachogram(passage, [piece], 2, width - 2, height, 1.8).svg,
    },
  ];
  const kindOf = (input) => KINDS.find((kind) => kind.is(input));

  // ---- Thumbnails ----

  /** A beat scaled as the model sees it: the usual beat has height 1 and points upwards. */
  function upright(values, usual = values) {
    const [low, high] = extent(usual.slice(BEAT.centre - 12, BEAT.centre + 13)),
      level = usual === values ? levelOf(values) : 0,
      height = (high - low || 1) * polarity(usual);
    return values.map((value) => (value === null ? null : (value - level) / height));
  }

  const levelOf = (wave) => [...wave].filter(Number.isFinite).sort((a, b) => a - b)[wave.length >> 1] ?? 0;

  /** -1 if a cut beat's QRS points downwards, and else 1. Without a beat, it is 1. */
  function polarity(wave) {
    if (!wave) return 1;
    const level = levelOf(wave);
    const [low, high] = extent(wave.slice(BEAT.centre - 12, BEAT.centre + 13));
    return high - level >= level - low ? 1 : -1;
  }

  /** A small shape with one head's part marked, over `behind` if there is one.
      With a `sign` of -1 it is turned over, to point as the beat on a strip beside it does. */
  function thumbnail(input, spans, head, width, height, behind, sign = 1) {
    const { shape, small } = kindOf(input);
    if (small)
      return (
        rect(0, 0, width, height, "none", { rx: 3, stroke: colour.rule }) + small(input, { head, spans }, width, height)
      );
    const { values, start, step, paper } = shape(input);
    behind ??= input.usual && upright(input.usual);
    const timed = input.intervals && input.usual_s && spans.some(isRhythm),
      foot = timed ? 12 : 3;
    const x = scale(0, values.length - 1, 2, width - 2),
      y = scale(...extent(values, behind), ...(sign < 0 ? [3, height - foot] : [height - foot, 3]));
    let svg =
      rect(0, 0, width, height, paper ? colour.paper : "none", { rx: 3, stroke: colour.rule }) +
      (behind ? path(curve(behind, x, y), colour.muted, 0.8, { ...DASHED, opacity: 0.8 }) : "") +
      path(curve(values, x, y), colour.text, 1) +
      highlights([{ head, spans }], values, (sample) => (sample - start) / step, x, y, 2.4);
    if (timed) {
      const along = scale(0, 1.7, 4, width - 4),
        share = Math.min(input.intervals.at(-2) / input.usual_s[0], 1.7);
      svg +=
        path(`M4 ${height - 5}H${round(along(1))}m0 -4v8`, colour.muted, 0.8) +
        path(segment(4, height - 5, along(share), height - 5), hue(head), 3);
    }
    return svg;
  }

  function excerpt(input, spans) {
    const hasColumns = input?.constructor === Object;
    const texts = hasColumns ? Object.values(input) : [input].flat();
    const textOf = (span) => (hasColumns ? input[span.name] : texts[+(span.name === "second")]);
    const marked = (span) => Array.from(textOf(span)).slice(span.start, span.end).join("");
    return spans.length ? spans.map(marked).join(" … ") : texts.join(" → ");
  }

  /** A written prototype: its words marked in their context, or else what its head selects. */
  function exampleRuns({ input, spans, head, references }) {
    if (input === null) return [{ words: references.join("; ") }];
    if (head === null && typeof input === "string") return runsOf(input, [{ head: 0, spans, unnumbered: true }], 300);
    return runsOf(excerpt(input, spans), [], 300);
  }

  // ---- The sum ----

  /** Rows of {svg, height, value}; each bar starts where the one above ends. */
  function waterfall(rows, explanation, rival, width, barWidth) {
    const narrow = barWidth === width,
      left = width - barWidth,
      ends = [0];
    for (const row of rows) ends.push(ends.at(-1) + row.value);
    const total = ends.at(-1),
      x = scale(...extent(ends), left + 4, width - 54);
    const bar = (from, to, y, fill) =>
      rect(
        Math.min(x(from), x(to)),
        y - 6,
        Math.max(Math.abs(x(to) - x(from)), 1),
        12,
        to < from ? colour.background : fill,
        to < from ? { stroke: colour.against, "stroke-width": 1.6 } : {},
      ) + text(width, y + 4, signed(to - from), { ...END, ...(fill === colour.text ? BOLD : {}) });
    const share = explanation.probabilities[explanation.label];
    const verdict = `${explanation.label}, ${share > 0.99 ? "over 99" : Math.round(share * 100)}%`;
    const room = narrow ? width : left - 10;
    const last = { svg: text(0, 17, clipped(`Sum: ${verdict}`, room, 13), { ...BOLD, "font-size": 13 }), height: 26 };
    const heading = clipped(
      `${explanation.labelled_by === "person" ? "The model's support" : "Support"} for ${explanation.label}${rival ? ` over ${rival}` : ""}`,
      width,
      11,
    );
    let svg = note(Math.max(Math.min(left, width - measure(heading, 11)), 0), 10, heading),
      y = 16,
      above;
    [...rows, last].forEach((row, i) => {
      const height = row.height + (narrow ? 16 : 0),
        middle = narrow ? y + height - 11 : y + height / 2;
      row.top = y;
      svg +=
        path(segment(row.indent ?? 0, y, width, y), row === last ? colour.muted : colour.rule) +
        moved(0, y, row.svg) +
        (above && !narrow ? path(segment(x(ends[i]), above + 6, x(ends[i]), middle - 6), colour.muted, 0.8) : "") +
        (row === last ? bar(0, total, middle, colour.text) : bar(ends[i], ends[i + 1], middle, colour.for));
      above = middle;
      y += height;
    });
    return { svg, height: y };
  }

  const plainRow = (words, value) => ({ svg: note(0, 16, words, { "font-size": 12 }), height: 24, value });

  /** The name and the figure of a piece that is about a whole channel. */
  function channelTrait({ level, spread, frequency }) {
    if (level) return `level ${shortNumber(level.mean)}`;
    if (spread) return `spread ${shortNumber(spread.std)}`;
    if (frequency?.hz) return `frequency ${shortNumber(frequency.hz)} Hz`;
    return frequency && `period ${shortNumber(frequency.period)} samples`;
  }

  function stretchRow(piece, input, room) {
    const [span] = piece.spans,
      { label, references } = piece.example,
      size = Math.min(room * 0.4, 150);
    const where = span.end_s ? `${span.start_s}–${span.end_s} s` : `samples ${span.start}–${span.end - 1}`;
    const { own, laid } = matched(piece, seriesShape(input)),
      left = room - size - 34;
    const words = stacked([
      prose([span.channel, channelTrait(piece) ?? where].filter(Boolean).join(", "), left, "strong"),
      prose(`≈ ${label} · ${references[0]} · ${piece.prototypes[0].similarity.toFixed(2)}`, left, "aside"),
    ]);
    const svg =
      badge(8, 15, piece.head) +
      moved(22, 6, stretchThumbnail(own, laid, piece.head, size, 46)) +
      moved(size + 32, 6, words.svg);
    return { svg, height: Math.max(words.height, 46) + 12, value: piece.support };
  }

  /** A trait of a whole window or passage, beside the training example that is most like it in that. */
  function traitRow(piece, input, example, room) {
    const [{ name }] = piece.spans,
      size = Math.min(room / 4, 130),
      left = room - 2 * size - 24,
      { noun } = kindOf(input);
    const words = stacked([
      prose(name[0].toUpperCase() + name.slice(1), left - 28, "strong"),
      prose(TRAITS[name](piece), left - 28, "aside"),
    ]);
    const small = (whole) =>
      name === "intervals" || name === "rate" || !whole.waves
        ? thumbnail(whole, [], piece.head, size, 42)
        : overlaidBeats(whole, size, 42);
    const svg =
      badge(8, 15, piece.head) +
      moved(22, 6, words.svg) +
      moved(
        left,
        6,
        small(input) +
          note(0, 54, `this ${noun}`) +
          (example?.input
            ? note(size + 9, 26, "≈", MIDDLE) +
              moved(size + 18, 0, small(example.input) + note(0, 54, `example (${example.label})`))
            : ""),
      );
    return { svg, height: Math.max(words.height + 12, 66), value: piece.support };
  }

  /** A passage's beats on one another: a P wave that repeats stands out of them. */
  function overlaidBeats({ waves, usual }, width, height) {
    const [low, high] = extent(usual),
      x = scale(0, usual.length - 1, 2, width - 2),
      level = scale(-0.35 * (high - low), 0.35 * (high - low), height, 0);
    const y = (value) => Math.min(Math.max(level(value), 0), height);
    return (
      rect(0, 0, width, height, colour.paper, { rx: 3, stroke: colour.rule }) +
      path(
        waves
          .slice(0, 20)
          .map((wave) => curve(wave, x, y))
          .join(""),
        colour.text,
        0.3,
      )
    );
  }

  function partRow(piece, whole, known, room) {
    if (whole && isStretch(piece.example)) return stretchRow(piece, whole, room);
    const input = inLead(whole, piece);
    const kind = kindOf(input),
      near = piece.prototypes.slice(0, 2).filter(({ id }) => known.has(id));
    const caption = ({ id, similarity }) => `${known.get(id).label} · ${id} · ${similarity.toFixed(2)}`;
    if (kind?.shape) {
      const size = Math.min((room - 52) / 3, 136),
        behind = input.wave && input.usual && upright(input.usual),
        sign = polarity(input.wave && (input.usual ?? input.wave));
      if (piece.spans.some(isTrait)) return traitRow(piece, input, near.map(({ id }) => known.get(id))[0], room);
      const where = piece.beats
        ? [`${piece.beats.count} of its beats`]
        : piece.spans.map((span) => span.name ?? `${span.start}–${span.end - 1}`);
      const names = (whole.second ? `${piece.lead}: ` : "") + [...new Set(where)].join(", ");
      const svg =
        badge(8, 15, piece.head) +
        text(22, 19, clipped(names, room - 26, 12), BOLD) +
        moved(22, 26, thumbnail(input, piece.spans, piece.head, size, 46, undefined, sign)) +
        note(22, 85, `this ${kind.noun}`) +
        (near.length ? note(size + 32, 54, "≈", { ...MIDDLE, "font-size": 15 }) : "") +
        near
          .map((one, i) =>
            moved(
              size + 42 + i * (size + 6),
              26,
              (known.get(one.id).input
                ? thumbnail(known.get(one.id).input, known.get(one.id).spans, piece.head, size, 46, behind, sign)
                : "") +
                note(
                  0,
                  59,
                  measure(caption(one), 10) < size
                    ? caption(one)
                    : `${known.get(one.id).label} · ${one.similarity.toFixed(2)}`,
                ),
            ),
          )
          .join("");
      return { svg, height: 92, value: piece.support };
    }
    const own =
      kind && piece.spans.length
        ? excerpt(input, piece.spans)
        : piece.spans.length
          ? `Head ${piece.head}`
          : "The whole input";
    const examples = near.map((one) => {
      const example = known.get(one.id),
        written = kindOf(example.input) && !kindOf(example.input).shape;
      return stacked(
        [
          prose(`≈ ${caption(one)}`, room - 26, "aside"),
          written &&
            flowed(
              exampleRuns(example).map((run) => ({ ...run, head: run.head === undefined ? undefined : piece.head })),
              room - 26,
              "plain",
            ),
        ],
        0,
      );
    });
    const words = stacked([flowed(runsOf(own, [], 300), room - 26, "strong"), ...examples]);
    return { svg: badge(8, 15, piece.head) + moved(22, 6, words.svg), height: words.height + 10, value: piece.support };
  }

  /** GAProtoNet: a row for each prototype, whose bar is the sum of its edges. */
  function linkedRows(evidence, known, room, indent) {
    const byPrototype = new Map();
    for (const edge of evidence)
      byPrototype.set(edge.prototypes[0].id, [...(byPrototype.get(edge.prototypes[0].id) ?? []), edge]);
    return [...byPrototype].map(([id, edges]) => {
      const words = flowed(runsOf(known.get(id)?.input ?? "", [], 240), room - indent - 12, "plain");
      const svg =
        tag("circle", { cx: indent - 8, cy: 14, r: 4, fill: colour.text }) +
        note(
          indent,
          17,
          clipped(
            `${known.get(id)?.label ?? ""} · ${id} · similarity ${edges[0].prototypes[0].similarity.toFixed(2)}`,
            room - indent,
            11,
          ),
        ) +
        moved(indent, 21, words.svg);
      return { svg, height: 26 + words.height, value: sum(edges.map((edge) => edge.support)), edges, indent };
    });
  }

  function graph(rows, indent) {
    const heads = [...new Set(rows.flatMap((row) => row.edges.map((edge) => edge.head)))].sort((a, b) => a - b);
    const top = rows[0].top + 14,
      bottom = Math.max(rows.at(-1).top + 14, top + 20 * heads.length),
      middle = (top + bottom) / 2;
    const x = indent * 0.38,
      y = (head) => top + ((heads.indexOf(head) + 0.5) / heads.length) * (bottom - top);
    const link = (x1, y1, x2, y2, stroke, width, style) =>
      path(
        `M${round(x1)} ${round(y1)}C${[(x1 + x2) / 2, y1, (x1 + x2) / 2, y2, x2, y2].map(round).join(" ")}`,
        stroke,
        width,
        style,
      );
    return (
      rows
        .flatMap((row) =>
          row.edges.map((edge) =>
            link(x, y(edge.head), indent - 10, row.top + 14, hue(edge.head), 0.4 + edge.weight * 9, { opacity: 0.6 }),
          ),
        )
        .join("") +
      heads.map((head) => link(12, middle, x, y(head), colour.muted, 1) + badge(x, y(head), head)).join("") +
      rect(0, middle - 9, 28, 18, colour.text, { rx: 4 }) +
      text(14, middle + 4, "text", { ...MIDDLE, fill: colour.background, "font-size": 11 })
    );
  }

  // ---- Whole pictures ----

  /** The sum for the label over its `rival`, or for a tag alone. It gives the pieces that it shows. */
  function sumPanel(told, rival, input, known, width) {
    const lead = (values) => values[told.label] - (rival === undefined ? 0 : values[rival]);
    const barWidth = width < 520 ? width : Math.min(width * 0.36, 300),
      room = barWidth === width ? width : width - barWidth - 10;
    const linked =
      told.evidence.length > 0 && told.evidence.every((piece) => !piece.spans.length && piece.prototypes.length);
    const indent = width < 520 ? 100 : 170;
    const pieces = told.evidence.map((piece) => ({
      ...piece,
      spans: piece.key_spans?.length ? piece.key_spans : piece.spans,
      example: known.get(piece.prototypes[0]?.id),
      support: told.tags ? lead(piece.contribution) : piece.support,
    }));
    const all = linked
      ? linkedRows(pieces, known, room, indent)
      : pieces.map((piece) => ({ value: piece.support, piece }));
    const own = all.filter((row) => !told.tags || row.piece.tag === told.label);
    const strongest = own
      .sort((a, b) => Math.abs(b.value) - Math.abs(a.value))
      .slice(0, told.remainder ? 5 : MOST_ROWS)
      .sort((a, b) => b.value - a.value);
    const rest =
      sum(all.filter((row) => !strongest.includes(row)).map((row) => row.value)) +
      (told.remainder ? lead(told.remainder) : 0);
    const shown = strongest.map((row) => (linked ? row : { ...row, ...partRow(row.piece, input, known, room) }));
    const rows = [...(lead(told.bias) ? [plainRow("Bias", lead(told.bias))] : []), ...shown];
    if (told.remainder || shown.length < all.length) rows.push(plainRow("Other evidence", rest));
    const isReal =
      rival !== undefined &&
      (!told.remainder ||
        told.against !== undefined ||
        Object.keys(told.logits).length === 2 ||
        Math.abs(told.logits[rival] - told.bias[rival]) >= 0.05);
    const bars = waterfall(rows, told, isReal && rival, width, barWidth);
    return {
      svg: bars.svg + (linked ? graph(shown, indent) : ""),
      height: bars.height,
      linked,
      pieces: shown.map((row) => row.piece).filter((piece) => piece?.spans.length),
    };
  }

  const REASONS = {
    timing: {
      name: "Timing",
      span: "rhythm",
      figures: (m) =>
        m.interval_s
          ? `${inSeconds(m.interval_s)} after the last beat; usually ${inSeconds(m.usual_s)}`
          : "The interval before it is not known",
    },
    qrs: { name: "QRS", span: "QRS", figures: (m) => `${m.qrs_ms} ms wide; usually ${m.usual_qrs_ms} ms` },
    p_wave: { name: "Before the QRS", span: "before the QRS", figures: () => "Where the P wave lies" },
    st_t: { name: "ST-T", span: "ST-T", figures: () => "The ST segment and the T wave" },
    rhythm: {
      name: "Rhythm around",
      span: "earlier rhythm",
      figures: () => "The intervals before it, and any AF or VT",
    },
  };

  /** A beat's sum by what a reader knows. Its pieces are numbered by rank, and each shows the example of its strongest head. */
  function reasonsPanel(told, rival, input, known, width) {
    const barWidth = width < 520 ? width : Math.min(width * 0.36, 300),
      room = barWidth === width ? width : width - barWidth - 10;
    const ranked = Object.entries(told.reasons).sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
    const leading = ranked
      .slice(0, 3)
      .filter(([, support]) => Math.abs(support) > 0.2 * Math.abs(ranked[0][1]))
      .sort((a, b) => b[1] - a[1]);
    const pieces = [],
      size = Math.min(room / 5, 96);
    const rows = leading.map(([key, value], i) => {
      const { name, span, figures } = REASONS[key],
        own = (spans) => spans.filter((one) => one.name === span),
        head = i + 1;
      const heads = told.evidence
        .filter((piece) => own(piece.spans).length)
        .sort((a, b) => Math.sign(value) * (b.support - a.support));
      for (const lead of new Set(heads.map((piece) => piece.lead)))
        pieces.push({
          head,
          lead,
          spans: heads.filter((piece) => piece.lead === lead).flatMap((piece) => own(piece.spans)),
        });
      const beat = input?.wave && heads[0] && inLead(input, heads[0]),
        example = beat && known.get(heads[0].prototypes[0]?.id);
      const left = room - (example?.input ? 2 * size + 24 : 0),
        words = stacked([prose(name, left - 28, "strong"), prose(figures(told.measures), left - 28, "aside")]);
      const sign = polarity(beat && (beat.usual ?? beat.wave));
      const pair = example?.input
        ? moved(
            left,
            6,
            thumbnail(beat, own(heads[0].spans), head, size, 42, undefined, sign) +
              note(0, 54, "this beat") +
              note(size + 9, 26, "≈", MIDDLE) +
              moved(
                size + 18,
                0,
                thumbnail(example.input, own(example.spans), head, size, 42, undefined, sign) +
                  note(0, 54, `example (${example.label})`),
              ),
          )
        : "";
      return {
        svg: badge(8, 15, head) + moved(22, 6, words.svg) + pair,
        height: Math.max(words.height + 12, pair ? 66 : 0),
        value,
      };
    });
    const rest = sum(ranked.filter((one) => !leading.includes(one)).map(([, support]) => support));
    const bars = waterfall(
      [plainRow("Bias", told.bias[told.label] - told.bias[rival]), ...rows, plainRow("Other evidence", rest)],
      told,
      rival,
      width,
      barWidth,
    );
    return { ...bars, pieces };
  }

  /** With `heads`, a beat's evidence is shown head by head, and not gathered into reasons. */
  function explanation({ explanation: told, input = told.input, prototypes, heads = false }, whole) {
    const width = whole - 24,
      known = new Map(Object.values(prototypes ?? []).map((one) => [one.id, one]));
    if (!Object.keys(told.logits).length)
      return picture([prose(told.sentence, width, "sentence")], whole, told.sentence);
    told = { ...told, label: told.model_label ?? told.label };
    if (input?.signal && !isByName(input)) input = "N" in told.logits ? beatIn(input, told) : undefined;
    if (told.end_sample && (Array.isArray(input) || isByName(input)))
      input = { series: input, start: told.sample, end: told.end_sample };
    const [runnerUp] = Object.keys(told.logits)
      .filter((label) => label !== told.label)
      .sort((a, b) => told.logits[b] - told.logits[a]);
    const rival = told.against ?? runnerUp;
    const sums = told.tags
      ? (told.tags.length ? told.tags : [told.label]).map((label) =>
          sumPanel({ ...told, label }, undefined, input, known, width),
        )
      : [(told.reasons && !heads ? reasonsPanel : sumPanel)(told, rival, input, known, width)];
    const pieces = sums.flatMap((one) => one.pieces).filter((piece) => !piece.spans.some(isTrait)),
      sentence = told.sentence ?? `${told.label} rather than ${rival}.`;
    const legend =
      told.reasons && !heads
        ? "Dashed: the usual beat. A bar under a beat is its interval; the tick, the usual one."
        : sums[0].linked
          ? "Numbered circles are attention heads. An edge is as thick as its weight."
          : told.evidence.some((piece) => piece.key_spans)
            ? "Numbers are heads. Of the words that each selects, those that do the most are marked."
            : pieces.some((piece) => isStretch(piece.example))
              ? "Dashed: the training stretch, laid over the input. One that is matched by its shape is scaled to fit."
              : kindOf(input)?.legend;
    return picture(
      [
        prose(sentence, width, "sentence"),
        told.unfamiliar &&
          prose(
            `Unfamiliar: its familiarity is only ${told.familiarity.toFixed(2)}. Let a person decide.`,
            width,
            "alert",
          ),
        told.truncated && prose("Truncated: the model read only the start of this input.", width, "alert"),
        input?.strip?.values && inRows(input.strip, width),
        ...(kindOf(input)?.panels(input, pieces, width) ?? []),
        ...sums,
        legend && prose(legend, width, "aside"),
      ],
      whole,
      sentence,
    );
  }

  const SHAPES = [
    "M-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
    "M0-3.6 3.4 2.6h-6.8z",
    "M-2.7-2.7h5.4v5.4h-5.4z",
    "M0-3.8 3.8 0 0 3.8-3.8 0z",
    "M0 3.6 3.4-2.6h-6.8z",
  ];
  const marker = (x, y, index, size, style) =>
    tag(
      "path",
      {
        d: SHAPES[index % SHAPES.length],
        fill: hue(index),
        transform: `translate(${round(x)} ${round(y)}) scale(${size})`,
        ...style,
      },
      style?.id ? tag("title", {}, escape(style.id)) : "",
    );

  function mapPanel(points, labels, width) {
    let x = 0,
      y = 10,
      svg = "";
    (labels.length > 24 ? [] : labels).forEach((label, i) => {
      const size = measure(label, 12) + 30;
      if (x && x + size > width) {
        x = 0;
        y += 18;
      }
      svg += marker(x + 6, y - 4, i, 1.3) + text(x + 16, y, label);
      x += size;
    });
    const height = Math.min(width * 0.7, 360),
      across = scale(0, 1, 12, width - 12),
      down = scale(0, 1, y + 22, y + height - 2);
    svg +=
      rect(0, y + 10, width, height, "none", { stroke: colour.rule, rx: 4 }) +
      points
        .map((point) =>
          marker(
            across(point.x),
            down(point.y),
            labels.indexOf(point.label),
            point.prototype ? 1.7 : 0.9,
            point.prototype ? { stroke: colour.text, "stroke-width": 0.7, id: point.prototype } : { opacity: 0.45 },
          ),
        )
        .join("");
    return { svg, height: y + height + 10 };
  }

  function statisticsPanel(head, width) {
    const entries = Object.entries(head.use),
      columns = Math.max(Math.floor(width / 170), 1),
      size = width / columns;
    const svg = entries
      .map(([label, use], i) =>
        moved(
          (i % columns) * size,
          26 + Math.floor(i / columns) * 26,
          note(0, 8, `${clipped(label, size - 100, 11)}: ${Math.round(use * 100)}%, ${signed(head.support[label])}`) +
            rect(0, 12, size - 20, 5, colour.rule, { rx: 2 }) +
            rect(0, 12, (size - 20) * use, 5, hue(head.head), { rx: 2 }),
        ),
      )
      .join("");
    return {
      svg:
        path(segment(0, 0, width, 0), colour.rule) +
        badge(8, 15, head.head) +
        text(22, 19, `Head ${head.head}`, BOLD) +
        moved(0, 6, svg),
      height: 26 + Math.ceil(entries.length / columns) * 26,
    };
  }

  function galleryPanel(prototypes, width) {
    if (!prototypes.length) return null;
    if (kindOf(prototypes[0].input)?.shape) {
      const columns = width > 900 ? (isStretch(prototypes[0]) ? 7 : 10) : width > 480 ? 5 : 3,
        size = (width + 6) / columns;
      return {
        svg: prototypes
          .map((one, i) =>
            moved(
              (i % columns) * size,
              Math.floor(i / columns) * 80,
              (isStretch(one)
                ? stretchThumbnail(one.input, undefined, 0, size - 6, 58)
                : thumbnail(one.input, one.spans, one.head, size - 6, 58)) +
                note(
                  0,
                  71,
                  clipped(
                    [one.label, one.spans[0]?.trait ?? one.id, one.vote != null && signed(one.vote)]
                      .filter(Boolean)
                      .join(" · "),
                    size,
                    11,
                  ),
                ),
            ),
          )
          .join(""),
        height: Math.ceil(prototypes.length / columns) * 80,
      };
    }
    const indent = width < 520 ? 0 : 280;
    return stacked(
      prototypes.map((one) => {
        const facts = [
          one.id,
          one.label,
          one.vote != null && `votes ${signed(one.vote)}`,
          one.uses != null && `used ${one.uses}×`,
        ];
        const about = prose(facts.filter(Boolean).join(" · "), indent ? indent - 10 : width, "aside"),
          words = flowed(exampleRuns(one), width - indent, "plain");
        return indent
          ? { svg: about.svg + moved(indent, 0, words.svg), height: Math.max(about.height, words.height) }
          : stacked([about, words]);
      }),
      5,
    );
  }

  function model({ name, labels, prototypes: found, prototype_count: total, searched, heads, map }, whole) {
    const prototypes = found.slice(0, MOST_PROTOTYPES);
    const width = whole - 24,
      heading = (words) => prose(words, width, "title");
    const aside = (words) => prose(words, width, "aside");
    if (!prototypes.length && !searched)
      return picture([heading(name), aside("A black box has no heads or prototypes to show.")], whole, name);
    const shared = prototypes.filter((one) => one.head === null);
    return picture(
      [
        ...(searched || !map.length
          ? []
          : [
              heading("Prototypes among the training examples"),
              aside(
                "Outlined marks are prototypes. The map is t-SNE: neighbours are alike, but long distances mean little.",
              ),
              mapPanel(map, labels, width),
            ]),
        heads.length && heading("Heads"),
        heads.length &&
          aside("For each class: how often the head gives evidence, and its mean support for that class."),
        ...heads.flatMap((head) => [
          statisticsPanel(head, width),
          galleryPanel(
            prototypes.filter((one) => one.head === head.head),
            width,
          ),
        ]),
        shared.length && heading(heads.length ? "Prototypes, shared by all heads" : "Prototypes, the most used first"),
        searched && aside(`${found.length} of ${total} match.`),
        found.length > prototypes.length && aside(`The first ${prototypes.length} of ${found.length} are shown.`),
        galleryPanel(shared, width),
      ],
      whole,
      `The heads and prototypes of ${name}`,
    );
  }

  const PICTURES = { explanation, model };
  const variables = (palette) =>
    Object.entries(palette)
      .map(([name, value]) => `--_${name}:var(--protoserve-${name},${value})`)
      .join(";");

  globalThis.protoserve = {
    /** SVG markup. `themed` pictures take their colours from the CSS that `theme` gives.
        With a `node` that has that CSS, the browser lays out the text. */
    draw(name, content, width, themed = false, node = undefined) {
      host = node;
      colour = themed ? THEMED : LIGHT;
      return PICTURES[name](content, Math.max(Math.floor(width), 200));
    },
    theme: (selector) =>
      `${selector}{${variables(LIGHT)}}@media screen and (prefers-color-scheme:dark){${selector}{${variables(DARK)}}}${TEXT_RULES}`,
    /** Adds pictures, which `make` builds from the same parts. They are always themed. */
    extend: (make) =>
      Object.assign(
        PICTURES,
        make({
          colour: THEMED,
          tag,
          text,
          note,
          rect,
          path,
          segment,
          moved,
          round,
          scale,
          extent,
          curve,
          hue,
          picture,
          paper,
          thumbnail,
          polarity,
        }),
      ),
  };

  // ---- The component ----

  if (typeof customElements === "undefined" || customElements.get("protoserve-explanation")) return;
  const PROPERTIES = ["explanation", "input", "prototypes"];

  customElements.define(
    "protoserve-explanation",
    class extends HTMLElement {
      static observedAttributes = PROPERTIES;
      #content = {};
      #width = 0;
      #heads = false;
      #watcher = new ResizeObserver(
        () => this.clientWidth !== this.#width && requestAnimationFrame(() => this.#draw()),
      );

      static {
        for (const name of PROPERTIES)
          Object.defineProperty(this.prototype, name, {
            get() {
              return this.#content[name];
            },
            set(value) {
              this.#content[name] = value ?? undefined;
              queueMicrotask(() => this.#draw());
            },
          });
      }

      constructor() {
        super();
        const style = new CSSStyleSheet();
        style.replaceSync(`${globalThis.protoserve.theme(":host")}:host{display:block}:host([hidden]){display:none}
        button{font:inherit;font-size:13px;color:var(--_for);background:var(--_background);border:0;padding:0 12px;min-height:44px;cursor:pointer}
        svg{display:block;max-width:100%;height:auto;font-family:var(--protoserve-font,system-ui,sans-serif)}`);
        this.attachShadow({ mode: "open" }).adoptedStyleSheets = [style];
      }

      connectedCallback() {
        // Properties that were set before this script loaded hide the accessors.
        for (const name of PROPERTIES.filter((one) => Object.hasOwn(this, one))) {
          const value = this[name];
          delete this[name];
          this[name] = value;
        }
        this.#watcher.observe(this);
      }

      disconnectedCallback() {
        this.#watcher.disconnect();
      }

      attributeChangedCallback(name, _, value) {
        this[name] = JSON.parse(value);
      }

      #draw() {
        this.#width = this.clientWidth;
        const content = { ...this.#content, heads: this.#heads };
        this.shadowRoot.innerHTML = content.explanation
          ? globalThis.protoserve.draw(
              "explanation",
              content,
              this.#width || 720,
              true,
              this.#width ? this.shadowRoot : undefined,
            )
          : "";
        if (!content.explanation?.reasons) return;
        const toggle = Object.assign(document.createElement("button"), {
          type: "button",
          textContent: this.#heads ? "Show the reasons" : "Show the model's heads",
        });
        toggle.onclick = () => {
          this.#heads = !this.#heads;
          this.#draw();
          this.shadowRoot.querySelector("button").focus();
        };
        this.shadowRoot.append(toggle);
      }
    },
  );
})();
