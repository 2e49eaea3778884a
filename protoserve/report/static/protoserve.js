/* protoserve's pictures, as functions from JSON to SVG, and <protoserve-explanation>.
   No dependencies. Python runs this same file to draw static SVG, so nothing above the
   component may touch the DOM. All text passes through `escape`. */
(() => {
  "use strict";

  // Okabe and Ito's hues, with yellow and black replaced. A head always carries its number too.
  const LIGHT = {
    background: "#ffffff", text: "#1c2430", muted: "#5d6877", rule: "#dde2e8",
    paper: "#fffafa", grid: "#f8e6e6", "grid-bold": "#efc6c6", for: "#0072b2", against: "#c8500a",
    "head-0": "#0072b2", "head-1": "#d55e00", "head-2": "#00875f", "head-3": "#b65a91",
    "head-4": "#b07400", "head-5": "#2f93cc", "head-6": "#5b3fa8", "head-7": "#6b6f1a",
  };
  const DARK = {
    background: "#14181e", text: "#e8ecf1", muted: "#9ba7b6", rule: "#2d3540",
    paper: "#1a181b", grid: "#292226", "grid-bold": "#463137", for: "#56b4e9", against: "#f59b5b",
    "head-0": "#5aa2f0", "head-1": "#f5894a", "head-2": "#3cc79c", "head-3": "#e49ac4",
    "head-4": "#e6b23c", "head-5": "#8fd6f7", "head-6": "#ad98f2", "head-7": "#c3c960",
  };
  const THEMED = Object.fromEntries(Object.keys(LIGHT).map((name) => [name, `var(--_${name})`]));
  const MONO = "'DejaVu Sans Mono',Menlo,Consolas,monospace";
  const BEAT = { fs: 125, centre: 45, window: 100 };
  const MOST_ROWS = 8, MOST_CHARACTERS = 4000;
  let colour = LIGHT;

  // ---- SVG ----

  const escape = (value) => String(value)
    .replace(/[\u0000-\u001f\ufffe\uffff]|\p{Surrogate}/gu, " ")
    .replace(/[&<>"']/g, (mark) => `&#${mark.charCodeAt(0)};`);
  const round = (value) => Math.round(value * 10) / 10;
  const tag = (name, attributes, inner = "") => `<${name}${Object.entries(attributes)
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
  const END = { "text-anchor": "end" }, MIDDLE = { "text-anchor": "middle" }, BOLD = { "font-weight": 600 };
  const DASHED = { "stroke-dasharray": "3 2.5" };
  const hue = (head) => colour[`head-${head % 8}`];
  const signed = (value) => (value <= -0.005 ? "−" : "+") + Math.abs(value).toFixed(2);
  const scale = (from, to, low, high) => (value) => low + ((value - from) / (to - from || 1)) * (high - low);
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  const badge = (x, y, head, radius = 8) => tag("circle", { cx: x, cy: y, r: radius, fill: hue(head) }) +
    text(x, y + radius * 0.45, head, { ...MIDDLE, ...BOLD, fill: colour.background, "font-size": radius * 1.3 });

  function extent(...lists) {
    let low = Infinity, high = -Infinity;
    for (const list of lists) for (const value of list ?? []) {
      if (value !== null && value < low) low = value;
      if (value !== null && value > high) high = value;
    }
    return low <= high ? [low, high] : [0, 1];
  }

  function curve(values, x, y, first = 0, last = values.length - 1) {
    let d = "", pen = "M";
    for (let i = Math.max(Math.floor(first), 0); i <= Math.min(Math.ceil(last), values.length - 1); i++) {
      if (Number.isFinite(values[i])) d += `${pen}${round(x(i))} ${round(y(values[i]))}`;
      pen = Number.isFinite(values[i]) ? "L" : "M";
    }
    return d;
  }

  // Text cannot be measured without a browser, so widths are estimates, on the generous side.
  const cells = (letter) => /\p{Mark}|[\u200b-\u200d\ufe0f]/u.test(letter) ? 0
    : /[\u1100-\u115f\u2e80-\ud7ff\uf900-\ufaff\uff00-\uff60]|\p{Extended_Pictographic}/u.test(letter) ? 2 : 1;
  const advance = (letter) => cells(letter) !== 1 ? cells(letter) * 0.6
    : /[ iljtfr.,:;'!|()[\]]/.test(letter) ? 0.37 : /[A-Zmw%@—]/.test(letter) ? 0.82 : 0.62;
  const measure = (words, size) => size * sum(Array.from(words, advance));

  function wrap(words, width, size, most = 12) {
    const lines = [""];
    for (const word of String(words).slice(0, 2000).match(/\S{1,16}\s*/gu) ?? []) {
      if (lines.at(-1) && measure(lines.at(-1) + word.trimEnd(), size) > width) lines.push("");
      lines[lines.length - 1] += word;
    }
    if (lines.length <= most) return lines;
    return [...lines.slice(0, most - 1), `${Array.from(lines[most - 1].trimEnd()).slice(0, -1).join("")}…`];
  }
  const paragraph = (x, y, lines, size, style = {}) =>
    lines.map((line, i) => text(x, y + i * size * 1.35, isolated(line), { "font-size": size, ...style })).join("");
  const clipped = (words, width, size) => isolated(wrap(words, width, size, 1)[0]);

  /** Stack panels of {svg, height} into a whole picture. */
  function picture(panels, width, label, margin = 12) {
    let y = margin, inner = "";
    for (const panel of panels.filter(Boolean)) {
      inner += moved(margin, y, panel.svg);
      y += panel.height + margin;
    }
    return tag("svg", {
      xmlns: "http://www.w3.org/2000/svg", viewBox: `0 0 ${width} ${Math.ceil(y)}`, width, height: Math.ceil(y),
      role: "img", "aria-label": label, "font-family": "system-ui,'Segoe UI',Helvetica,Arial,sans-serif",
    }, rect(0, 0, width, Math.ceil(y), colour.background) + inner);
  }

  function prose(words, width, size, style) {
    const lines = wrap(words, width, size);
    return { svg: paragraph(0, size, lines, size, style), height: lines.length * size * 1.35 };
  }

  // ---- Inputs ----

  /** ECG paper: 40 ms and 200 ms squares. */
  function paper(width, height, pixelsPerSecond) {
    if (pixelsPerSecond < 12) return rect(0, 0, width, height, colour.paper);
    const step = pixelsPerSecond * 0.04, lines = ["", ""];
    for (let i = 0; i * step <= width; i++) lines[+(i % 5 === 0)] += segment(i * step, 0, i * step, height);
    for (let i = 0; i * step <= height; i++) lines[+(i % 5 === 0)] += segment(0, i * step, width, i * step);
    return rect(0, 0, width, height, colour.paper) + (step >= 3.5 ? path(lines[0], colour.grid, 0.7) : "") +
      path(lines[1], colour["grid-bold"], 0.7);
  }

  const isRhythm = (span) => /rhythm/.test(span.name ?? "");
  const place = (beat) => beat.place ?? [0, 1, 0, 0, BEAT.window, BEAT.window];

  /** A beat in a signal that the caller holds, in the form of a cut beat with its trace. */
  function beatIn(recording, explanation) {
    const { signal, fs } = recording, step = fs / BEAT.fs, at = explanation.sample - (recording.start ?? 0);
    const first = Math.max(Math.round(at - 2.6 * fs), 0), start = at - BEAT.centre * step;
    const wave = Array.from({ length: BEAT.window }, (_, i) => signal[Math.round(start + i * step)] ?? null);
    const rhythm = explanation.evidence.find((piece) => piece.rhythm)?.rhythm;
    return {
      wave, place: [start + explanation.sample - at, step],
      intervals: rhythm && [rhythm.interval_s, rhythm.next_s], usual_s: rhythm && [rhythm.usual_s],
      measured_s: rhythm && [rhythm.interval_s * (rhythm.interval_measured ?? 1), rhythm.next_s * (rhythm.next_measured ?? 1)],
      trace: { start: first + explanation.sample - at, step: 1, values: signal.slice(first, Math.round(at + 2.6 * fs)) },
    };
  }

  /** One numbered lane for each piece of evidence, marking its spans. */
  function lanes(evidence, x, width) {
    const svg = evidence.map((piece, i) => moved(0, i * 15 + 9,
      path(segment(0, 0, width, 0), colour.rule) + piece.spans.map((span) => {
        const from = Math.max(x(span.start), 0), to = Math.min(x(span.end), width);
        if (to <= from) return "";
        return isRhythm(span)
          ? path(`M${round(from)} -4v8m0 -4H${round(to)}m0 -4v8`, hue(piece.head), 1.4, span.name === "rhythm" ? {} : DASHED)
          : rect(from, -4, Math.max(to - from, 2), 8, hue(piece.head), { rx: 2 });
      }).join("") + badge(7, 0, piece.head, 6.5))).join("");
    return { svg, height: evidence.length * 15 + 2 };
  }

  /** The selected stretches of a curve, the strongest evidence on top. */
  const highlights = (evidence, values, index, x, y, width) => [...evidence].reverse().flatMap((piece) =>
    piece.spans.filter((span) => !isRhythm(span)).map((span) =>
      path(curve(values, x, y, index(span.start), index(span.end)), hue(piece.head), width, { "stroke-linecap": "round" }))).join("");

  function bracket(from, to, y, words, style = {}) {
    return path(`M${round(from)} ${y - 3}v6m0 -3H${round(to)}m0 -3v6`, colour.muted, 1, style) +
      (words ? note((from + to) / 2, y - 4, words, MIDDLE) : "");
  }

  /** Rounded as the sentence is, from whole milliseconds, so that the two agree. */
  const inSeconds = (seconds) => `${Number(seconds.toFixed(3)).toFixed(2)} s`;

  /** A cut beat in the lead that a piece of evidence was found in. */
  const inLead = (input, piece) => (input?.second && piece.lead === input.second.lead ? input.second : input);
  const leadName = (x, y, lead) => (lead ? text(x, y, clipped(lead, 120, 11), { ...BOLD, "font-size": 11 }) : "");

  function beatPanels(beat, evidence, width) {
    if (!beat.second) return [beatPanel(beat, evidence, width)];
    return [beat, beat.second].map((lead, i) => beatPanel(lead, evidence.filter((piece) => inLead(beat, piece) === lead), width, 105, !i));
  }

  function beatPanel(beat, evidence, width, height = 150, timed = true) {
    const [start, step] = place(beat), centre = start + BEAT.centre * step, fs = step * BEAT.fs;
    const [before, after] = beat.intervals?.slice(-2) ?? [], usual = beat.usual_s?.[0];
    const [trueBefore, trueAfter] = beat.measured_s ?? [before, after < 2 ? after : 0];
    const reach = (seconds) => Math.min(Math.max((seconds || 0) + 0.4, width / 620), 2.6);
    const first = -reach(Math.max(before, usual)), last = reach(after), top = before && timed ? 34 : 0;
    const at = scale(first, last, 0, width), x = (sample) => at((sample - centre) / fs);
    const trace = beat.trace ?? { start, step, values: beat.wave };
    const index = (sample) => (sample - trace.start) / trace.step;
    const [from, to] = [first, last].map((seconds) => index(centre + seconds * fs));
    const y = scale(...extent(trace.values.slice(Math.max(from, 0), to + 1)), height - 10, 10);
    const along = (i) => x(trace.start + i * trace.step);
    let svg = moved(0, top, paper(width, height, width / (last - first)) +
      path(curve(trace.values, along, y, from + 1, to - 1), colour.text, 1.3) +
      highlights(evidence, trace.values, index, along, y, 3.2) + leadName(4, 13, beat.lead));
    if (top) {
      const previous = at(Math.max(-before, first)), expected = at(Math.min(usual - before, last));
      svg += bracket(previous, at(0), 28, trueBefore ? inSeconds(trueBefore) : "not known") +
        bracket(at(0), at(after), 28, trueAfter ? inSeconds(trueAfter) : after < 2 ? "not known" : "2 s or more") +
        (usual ? bracket(previous, Math.max(expected, previous), 11, `usually ${inSeconds(usual)}`, DASHED) : "");
    }
    const marks = lanes(evidence, x, width);
    return { svg: svg + moved(0, top + height + 2, marks.svg), height: top + height + marks.height };
  }

  /** A stretch of ECG on paper. Its `values` lie `step` samples apart, from the sample `start`. */
  function stretchPanel({ values, start, step }, lead, evidence, width) {
    const x = scale(0, values.length - 1, 18, width), y = scale(...extent(values), 140, 10), index = (sample) => (sample - start) / step;
    const marks = lanes(evidence, (sample) => x(index(sample)), width), seconds = values.length / BEAT.fs;
    const svg = moved(18, 0, paper(width - 18, 150, (width - 18) / seconds)) + path(curve(values, x, y), colour.text, 1.1) +
      highlights(evidence, values, index, x, y, seconds > 10 ? 1.4 : 2.4) + leadName(22, 13, lead) + note(width - 4, 13, `${seconds.toFixed(1)} s`, END);
    return { svg: svg + moved(0, 152, marks.svg), height: 152 + marks.height };
  }

  const windowShape = ({ samples, place: [start, step] = [0, 1] }) => ({ values: samples, start, step, paper: true });

  const PASSAGE = { centre: 40, longest: 3 * BEAT.fs };
  const placesOf = ({ places, intervals }) => places ?? intervals.map((_, i) => PASSAGE.centre + BEAT.fs * sum(intervals.slice(1, i + 1).map((one) => one || 1)));

  /** A passage's beats at their times, with nothing between them. */
  function passageShape(passage) {
    const places = placesOf(passage), step = passage.step ?? 1, start = places[0] - PASSAGE.centre * step;
    const at = (sample) => Math.min(Math.max(Math.round((sample - places[0]) / step) || 0, 0), places.length * PASSAGE.longest * 10);
    const values = Array(at(places.at(-1)) + passage.usual.length).fill(null);
    passage.waves.forEach((wave, i) => wave.forEach((value, j) => { values[at(places[i]) + j] = value; }));
    return { values, start, step, paper: true };
  }

  /** The interval before each beat as a dot, ringed where a head selects the beat. */
  function tachogram(passage, evidence, left, width, height, radius) {
    const places = placesOf(passage), { values, start, step } = passageShape(passage), known = passage.intervals.filter(Boolean);
    const x = scale(start, start + values.length * step, left, width), y = scale(...extent(known, [0.5, 1]), height - 2 * radius, 2 * radius);
    const dots = passage.intervals.map((seconds, i) => {
      const piece = evidence.find(({ spans }) => spans.some((span) => span.start <= places[i] && places[i] < span.end));
      return seconds ? tag("circle", { cx: x(places[i]), cy: y(seconds), r: radius * (piece ? 1 : 0.7), fill: piece ? hue(piece.head) : colour.muted }) : "";
    });
    return { y, svg: path(curve(passage.intervals.map((one) => one || null), (i) => x(places[i]), y), colour.muted, 0.6) + dots.join("") };
  }

  function passagePanels(passage, evidence, width) {
    const { y, svg } = tachogram(passage, evidence, 18, width, 80, 3);
    const levels = [0.5, 1].map((seconds) => path(segment(18, y(seconds), width, y(seconds)), colour.rule) + note(0, y(seconds) + 4, seconds)).join("");
    return [{ svg: note(0, 9, "Seconds before each beat") + moved(0, 14, levels + svg), height: 90 }, stretchPanel(passageShape(passage), passage.lead, evidence, width)];
  }

  const channelsOf = (series) => (Array.isArray(series[0]) ? series : [series]);

  /** A series, or an episode's window, which runs from its recording's sample `start` to `end`. */
  function seriesShape(input) {
    const channels = channelsOf(input.series ?? input), [values] = channels, { start = 0, end = values.length } = input;
    return { channels, values, start, end, step: (end - start) / values.length };
  }

  function seriesPanel(series, evidence, width) {
    const { channels, start, end, step } = seriesShape(series), each = Math.max(150 / channels.length, 40);
    const index = (sample) => (sample - start) / step;
    const x = scale(0, channels[0].length, 18, width), height = each * channels.length + 14;
    const svg = channels.map((values, i) => {
      const y = scale(...extent(values), (i + 1) * each - 6, i * each + 6);
      return path(curve(values, x, y), colour.muted, 1.2) + highlights(evidence, values, index, x, y, 2.8);
    }).join("") + note(18, height - 2, start) + note(width, height - 2, `${end} samples`, END);
    const marks = lanes(evidence, (sample) => x(index(sample)), width);
    return { svg: svg + moved(0, height, marks.svg), height: height + marks.height };
  }

  const LEFTWARDS = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}]/u;
  const isLeftwards = (words) => LEFTWARDS.test(words.match(/\p{L}/u)?.[0] ?? "");
  /** Its own direction holds within it, whatever stands around it. */
  const isolated = (words) => (LEFTWARDS.test(words) ? `\u2068${words}\u2069` : words);

  /** Moves a line's letters so that words against its direction, and then the line, read their own way. */
  function directed(line, leftwards, width) {
    const mirror = (letters, about) => letters.forEach((one) => { [one.from, one.to] = [about - one.to, about - one.from]; });
    const against = (one) => (/\p{L}/u.test(one.letter) ? LEFTWARDS.test(one.letter) !== leftwards : /\p{N}/u.test(one.letter) && leftwards ? true : undefined);
    for (let first = 0, last; first < line.length; first = last + 1) {
      last = first;
      if (!against(line[first])) continue;
      for (let i = first; i < line.length && against(line[i]) !== false; i++) if (against(line[i])) last = i;
      mirror(line.slice(first, last + 1), line[first].from + line[last].to);
    }
    if (leftwards) mirror(line, width);
  }

  /** The [left, width] of each stretch that letters cover. */
  function covered(letters) {
    const boxes = [];
    for (const { from, to } of [...letters].sort((a, b) => a.from - b.from)) {
      if (boxes.length && from - sum(boxes.at(-1)) < 0.1) boxes.at(-1)[1] = to - boxes.at(-1)[0]; else boxes.push([from, to - from]);
    }
    return boxes;
  }

  /** Text on a fixed grid, with a numbered underline for each piece of evidence. */
  function textPanel(words, evidence, width, side) {
    const all = Array.from(words), letters = all.slice(0, MOST_CHARACTERS), cell = 8.45, leftwards = isLeftwards(letters.join(""));
    const marks = evidence.map((piece) => ({ ...piece, spans: piece.spans.filter((span) => !side || span.name === side) }))
      .filter((piece) => piece.spans.length);
    const columns = Math.floor((width - 14) / cell), lines = [[]];
    let column = 0, offset = 0;
    for (const word of letters.join("").match(/\S+\s?|\s/gu) ?? []) {
      const size = sum(Array.from(word.trimEnd(), cells));
      if (column + size > columns && size <= columns) { lines.push([]); column = 0; }
      for (const letter of word) {
        if (column + cells(letter) > columns + /\s/.test(letter)) { lines.push([]); column = 0; }
        lines.at(-1).push({ letter, offset: offset++, from: 14 + column * cell, to: 14 + (column += cells(letter)) * cell });
      }
    }
    let svg = "", y = 0;
    for (const line of lines.filter((one) => one.length)) {
      let lane = 0;
      directed(line, leftwards, width);
      for (const piece of marks) {
        const drawn = piece.spans.flatMap((span) => covered(line.filter((one) => one.offset >= span.start && one.offset < span.end)));
        for (const [x, size] of drawn) {
          svg += (lane ? "" : rect(x, y, size, 18, hue(piece.head), { opacity: 0.14 })) +
            rect(x, y + 22 + lane * 11, size, 3.5, hue(piece.head), { rx: 1.5 });
        }
        if (drawn.length) svg += badge(leftwards ? width - 5.5 : 5.5, y + 23.5 + lane++ * 11, piece.head, 5.5);
      }
      for (let i = 0, j; i < line.length; i = j + 1) {
        for (j = i; j < line.length && /\S/.test(line[j].letter); j++);
        const word = line.slice(i, j).map((one) => one.letter).join(""), [left, right] = extent(line.slice(i, j).flatMap((one) => [one.from, one.to]));
        // Spacing alone would break the joins between Arabic letters.
        if (word) svg += text(left, y + 14, isolated(word),
          { "font-family": MONO, "font-size": 14, textLength: right - left, lengthAdjust: LEFTWARDS.test(word) ? "spacingAndGlyphs" : undefined });
      }
      y += 22 + lane * 11;
    }
    if (all.length > letters.length) svg += note(14, (y += 16) - 4, `and ${all.length - letters.length} more characters`);
    return { svg, height: y };
  }

  /** How each kind of input is known and drawn. A kind with a `shape` has thumbnails, and one without, excerpts. */
  const KINDS = [
    { is: (input) => typeof input === "string", panels: (input, evidence, width) => [textPanel(input, evidence, width)] },
    {
      is: (input) => Array.isArray(input) && typeof input[0] === "string",
      panels: (input, evidence, width) => ["first", "second"].map((side, i) => textPanel(input[i], evidence, width, side)),
    },
    {
      noun: "series", is: (input) => Array.isArray(input?.series ?? input), shape: seriesShape,
      panels: (...given) => [seriesPanel(...given)],
    },
    {
      noun: "beat", is: (input) => input?.wave, panels: beatPanels,
      shape: (beat) => ({ values: upright(beat.wave, beat.usual), start: place(beat)[0], step: place(beat)[1], paper: true }),
      legend: "Numbers are heads. Dashed: the usual beat. A bar under a beat is its interval; the tick, the usual one.",
    },
    {
      noun: "window", is: (input) => input?.samples, shape: windowShape,
      panels: (window, ...rest) => [stretchPanel(windowShape(window), window.lead, ...rest)], legend: "Numbers are heads.",
    },
    {
      noun: "passage", is: (input) => input?.waves, shape: passageShape, panels: passagePanels,
      small: (passage, piece, width, height) => tachogram(passage, [piece], 2, width - 2, height, 1.8).svg,
      legend: "Numbers are heads. The small pictures show the interval before each beat, in colour where it is selected.",
    },
  ];
  const kindOf = (input) => KINDS.find((kind) => kind.is(input));

  // ---- Thumbnails ----

  /** A beat scaled as the model sees it: the usual beat has height 1 and points upwards. */
  function upright(values, usual = values) {
    const level = [...values].filter(Number.isFinite).sort((a, b) => a - b)[values.length >> 1] ?? 0;
    const [low, high] = extent(usual.slice(BEAT.centre - 12, BEAT.centre + 13)).map((value) => value - (usual === values ? level : 0));
    const height = (high - low || 1) * (high >= -low ? 1 : -1);
    return values.map((value) => (value === null ? null : (value - (usual === values ? level : 0)) / height));
  }

  /** A small shape with one head's part marked, over `behind` if there is one. */
  function thumbnail(input, spans, head, width, height, behind) {
    const { shape, small } = kindOf(input);
    if (small) return rect(0, 0, width, height, "none", { rx: 3, stroke: colour.rule }) + small(input, { head, spans }, width, height);
    const { values, start, step, paper } = shape(input);
    behind ??= input.usual && upright(input.usual);
    const timed = input.intervals && input.usual_s && spans.some(isRhythm), foot = timed ? 12 : 3;
    const x = scale(0, values.length - 1, 2, width - 2), y = scale(...extent(values, behind), height - foot, 3);
    let svg = rect(0, 0, width, height, paper ? colour.paper : "none", { rx: 3, stroke: colour.rule }) +
      (behind ? path(curve(behind, x, y), colour.muted, 0.8, { ...DASHED, opacity: 0.8 }) : "") +
      path(curve(values, x, y), colour.text, 1) +
      highlights([{ head, spans }], values, (sample) => (sample - start) / step, x, y, 2.4);
    if (timed) {
      const along = scale(0, 1.7, 4, width - 4), share = Math.min(input.intervals.at(-2) / input.usual_s[0], 1.7);
      svg += path(`M4 ${height - 5}H${round(along(1))}m0 -4v8`, colour.muted, 0.8) +
        path(segment(4, height - 5, along(share), height - 5), hue(head), 3);
    }
    return svg;
  }

  function excerpt(input, spans) {
    const sides = [input].flat().map((side) => Array.from(side));
    return spans.length ? spans.map((span) => sides[+(span.name === "second")].slice(span.start, span.end).join("")).join(" … ")
      : [input].flat().join(" → ");
  }

  // ---- The sum ----

  /** Rows of {svg, height, value}; each bar starts where the one above ends. */
  function waterfall(rows, explanation, rival, width, barWidth) {
    const stacked = barWidth === width, left = width - barWidth, ends = [0];
    for (const row of rows) ends.push(ends.at(-1) + row.value);
    const total = ends.at(-1), x = scale(...extent(ends), left + 4, width - 54);
    const bar = (from, to, y, fill) => rect(Math.min(x(from), x(to)), y - 6, Math.max(Math.abs(x(to) - x(from)), 1), 12,
      to < from ? colour.background : fill, to < from ? { stroke: colour.against, "stroke-width": 1.6 } : {}) +
      text(width, y + 4, signed(to - from), { ...END, ...(fill === colour.text ? BOLD : {}) });
    const share = explanation.probabilities[explanation.label];
    const verdict = `${explanation.label}, ${share > 0.99 ? "over 99" : Math.round(share * 100)}%`;
    const room = stacked ? width : left - 10;
    const last = { svg: text(0, 17, clipped(`Sum: ${verdict}`, room, 13), { ...BOLD, "font-size": 13 }), height: 26 };
    const heading = clipped(`${explanation.labelled_by === "person" ? "The model's support" : "Support"} for ${explanation.label} over ${rival}`, width, 11);
    let svg = note(Math.max(Math.min(left, width - measure(heading, 11)), 0), 10, heading), y = 16, above;
    [...rows, last].forEach((row, i) => {
      const height = row.height + (stacked ? 16 : 0), middle = stacked ? y + height - 11 : y + height / 2;
      row.top = y;
      svg += path(segment(row.indent ?? 0, y, width, y), row === last ? colour.muted : colour.rule) + moved(0, y, row.svg) +
        (above && !stacked ? path(segment(x(ends[i]), above + 6, x(ends[i]), middle - 6), colour.muted, 0.8) : "") +
        (row === last ? bar(0, total, middle, colour.text) : bar(ends[i], ends[i + 1], middle, colour.for));
      above = middle;
      y += height;
    });
    return { svg, height: y };
  }

  const plainRow = (words, value) => ({ svg: note(0, 16, words, { "font-size": 12 }), height: 24, value });

  function partRow(piece, whole, known, room) {
    const input = inLead(whole, piece);
    const kind = kindOf(input), near = piece.prototypes.slice(0, 2).filter(({ id }) => known.has(id));
    const caption = ({ id, similarity }) => `${known.get(id).label} · ${id} · ${similarity.toFixed(2)}`;
    if (kind?.shape) {
      const size = Math.min((room - 52) / 3, 136), behind = input.wave && input.usual && upright(input.usual);
      const where = piece.beats ? [`${piece.beats.count} of its beats`] : piece.spans.map((span) => span.name ?? `${span.start}–${span.end - 1}`);
      const names = (whole.second ? `${piece.lead}: ` : "") + [...new Set(where)].join(", ");
      const svg = badge(8, 15, piece.head) + text(22, 19, clipped(names, room - 26, 12), BOLD) +
        moved(22, 26, thumbnail(input, piece.spans, piece.head, size, 46)) + note(22, 85, `this ${kind.noun}`) +
        (near.length ? note(size + 32, 54, "≈", { ...MIDDLE, "font-size": 15 }) : "") +
        near.map((one, i) => moved(size + 42 + i * (size + 6), 26,
          (known.get(one.id).input ? thumbnail(known.get(one.id).input, known.get(one.id).spans, piece.head, size, 46, behind) : "") +
          note(0, 59, measure(caption(one), 10) < size ? caption(one) : `${known.get(one.id).label} · ${one.similarity.toFixed(2)}`))).join("");
      return { svg, height: 92, value: piece.support };
    }
    const own = kind && piece.spans.length ? excerpt(input, piece.spans) : piece.spans.length ? `Head ${piece.head}` : "The whole input";
    const svg = badge(8, 15, piece.head) + text(22, 19, clipped(own, room - 26, 12.6), BOLD) + near.map((one, i) => {
      const { input: theirs, spans } = known.get(one.id), shown = kindOf(theirs) && !kindOf(theirs).shape;
      return note(22, 35 + i * 15, clipped(`≈ ${caption(one)}${shown ? `  “${excerpt(theirs, spans)}”` : ""}`, room - 26, 11));
    }).join("");
    return { svg, height: 29 + near.length * 15, value: piece.support };
  }

  /** GAProtoNet: a row for each prototype, whose bar is the sum of its edges. */
  function linkedRows(evidence, known, room, indent) {
    const byPrototype = new Map();
    for (const edge of evidence) byPrototype.set(edge.prototypes[0].id, [...(byPrototype.get(edge.prototypes[0].id) ?? []), edge]);
    return [...byPrototype].map(([id, edges]) => {
      const lines = wrap(known.get(id)?.input ?? "", room - indent - 12, 12, 3);
      const svg = tag("circle", { cx: indent - 8, cy: 14, r: 4, fill: colour.text }) +
        note(indent, 17, clipped(`${known.get(id)?.label ?? ""} · ${id} · similarity ${edges[0].prototypes[0].similarity.toFixed(2)}`, room - indent, 11)) +
        paragraph(indent, 33, lines, 12);
      return { svg, height: 26 + lines.length * 16, value: sum(edges.map((edge) => edge.support)), edges, indent };
    });
  }

  function graph(rows, indent) {
    const heads = [...new Set(rows.flatMap((row) => row.edges.map((edge) => edge.head)))].sort((a, b) => a - b);
    const top = rows[0].top + 14, bottom = Math.max(rows.at(-1).top + 14, top + 20 * heads.length), middle = (top + bottom) / 2;
    const x = indent * 0.38, y = (head) => top + ((heads.indexOf(head) + 0.5) / heads.length) * (bottom - top);
    const link = (x1, y1, x2, y2, stroke, width, style) =>
      path(`M${round(x1)} ${round(y1)}C${[(x1 + x2) / 2, y1, (x1 + x2) / 2, y2, x2, y2].map(round).join(" ")}`, stroke, width, style);
    return rows.flatMap((row) => row.edges.map((edge) =>
      link(x, y(edge.head), indent - 10, row.top + 14, hue(edge.head), 0.4 + edge.weight * 9, { opacity: 0.6 }))).join("") +
      heads.map((head) => link(12, middle, x, y(head), colour.muted, 1) + badge(x, y(head), head)).join("") +
      rect(0, middle - 9, 28, 18, colour.text, { rx: 4 }) + text(14, middle + 4, "text", { ...MIDDLE, fill: colour.background, "font-size": 11 });
  }

  // ---- Whole pictures ----

  function explanation({ explanation: told, input = told.input, prototypes }, whole) {
    const width = whole - 24, known = new Map(Object.values(prototypes ?? []).map((one) => [one.id, one]));
    if (!Object.keys(told.logits).length) return picture([prose(told.sentence, width, 14.5)], whole, told.sentence);
    told = { ...told, label: told.model_label ?? told.label };
    if (input?.signal) input = "N" in told.logits ? beatIn(input, told) : undefined;
    if (told.end_sample && Array.isArray(input)) input = { series: input, start: told.sample, end: told.end_sample };
    const rival = Object.keys(told.logits).filter((label) => label !== told.label).sort((a, b) => told.logits[b] - told.logits[a])[0];
    const lead = (values) => values[told.label] - values[rival];
    const barWidth = width < 520 ? width : Math.min(width * 0.36, 300), room = barWidth === width ? width : width - barWidth - 10;
    const linked = told.evidence.length > 0 && told.evidence.every((piece) => !piece.spans.length && piece.prototypes.length);
    const indent = width < 520 ? 100 : 170;
    const pieces = told.evidence.map((piece) => (piece.key_spans?.length ? { ...piece, spans: piece.key_spans } : piece));
    const all = linked ? linkedRows(pieces, known, room, indent) : pieces.map((piece) => ({ value: piece.support, piece }));
    const strongest = [...all].sort((a, b) => Math.abs(b.value) - Math.abs(a.value)).slice(0, MOST_ROWS).sort((a, b) => b.value - a.value);
    const rest = sum(all.filter((row) => !strongest.includes(row)).map((row) => row.value)) + (told.remainder ? lead(told.remainder) : 0);
    const shown = strongest.map((row) => (linked ? row : { ...row, ...partRow(row.piece, input, known, room) }));
    const rows = [...lead(told.bias) ? [plainRow("Bias", lead(told.bias))] : [], ...shown];
    if (told.remainder || shown.length < all.length) rows.push(plainRow("Other evidence", rest));
    const bars = waterfall(rows, told, rival, width, barWidth);
    if (linked) bars.svg += graph(shown, indent);
    const sentence = told.sentence ?? `${told.label} rather than ${rival}.`;
    const legend = linked ? "Numbered circles are attention heads. An edge is as thick as its weight."
      : told.evidence.some((piece) => piece.key_spans) ? "Numbers are heads. Of the words that each selects, those that do the most are marked."
      : kindOf(input)?.legend;
    return picture([
      prose(sentence, width, 14.5),
      told.unfamiliar && prose(`Unfamiliar: its familiarity is only ${told.familiarity.toFixed(2)}. Let a person decide.`, width, 12, { fill: colour.against, ...BOLD }),
      told.truncated && prose("Truncated: the model read only the start of this input.", width, 12, { fill: colour.against, ...BOLD }),
      ...kindOf(input)?.panels(input, shown.map((row) => row.piece).filter((piece) => piece?.spans.length), width) ?? [],
      bars,
      legend && prose(legend, width, 11, { fill: colour.muted }),
    ], whole, sentence);
  }

  const SHAPES = ["M-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0", "M0-3.6 3.4 2.6h-6.8z", "M-2.7-2.7h5.4v5.4h-5.4z", "M0-3.8 3.8 0 0 3.8-3.8 0z", "M0 3.6 3.4-2.6h-6.8z"];
  const marker = (x, y, index, size, style) => tag("path", {
    d: SHAPES[index % SHAPES.length], fill: hue(index), transform: `translate(${round(x)} ${round(y)}) scale(${size})`, ...style,
  }, style?.id ? tag("title", {}, escape(style.id)) : "");

  function mapPanel(points, labels, width) {
    let x = 0, y = 10, svg = "";
    (labels.length > 24 ? [] : labels).forEach((label, i) => {
      const size = measure(label, 12) + 30;
      if (x && x + size > width) { x = 0; y += 18; }
      svg += marker(x + 6, y - 4, i, 1.3) + text(x + 16, y, label);
      x += size;
    });
    const height = Math.min(width * 0.7, 360), across = scale(0, 1, 12, width - 12), down = scale(0, 1, y + 22, y + height - 2);
    svg += rect(0, y + 10, width, height, "none", { stroke: colour.rule, rx: 4 }) + points.map((point) =>
      marker(across(point.x), down(point.y), labels.indexOf(point.label), point.prototype ? 1.7 : 0.9,
        point.prototype ? { stroke: colour.text, "stroke-width": 0.7, id: point.prototype } : { opacity: 0.45 })).join("");
    return { svg, height: y + height + 10 };
  }

  function statisticsPanel(head, width) {
    const entries = Object.entries(head.use), columns = Math.max(Math.floor(width / 170), 1), size = width / columns;
    const svg = entries.map(([label, use], i) => moved((i % columns) * size, 26 + Math.floor(i / columns) * 26,
      note(0, 8, `${clipped(label, size - 100, 11)}: ${Math.round(use * 100)}%, ${signed(head.support[label])}`) +
      rect(0, 12, size - 20, 5, colour.rule, { rx: 2 }) + rect(0, 12, (size - 20) * use, 5, hue(head.head), { rx: 2 }))).join("");
    return {
      svg: path(segment(0, 0, width, 0), colour.rule) + badge(8, 15, head.head) + text(22, 19, `Head ${head.head}`, BOLD) + moved(0, 6, svg),
      height: 26 + Math.ceil(entries.length / columns) * 26,
    };
  }

  function galleryPanel(prototypes, width) {
    if (!prototypes.length) return null;
    if (kindOf(prototypes[0].input)?.shape) {
      const columns = width > 900 ? 10 : width > 480 ? 5 : 3, size = (width + 6) / columns;
      return {
        svg: prototypes.map((one, i) => moved((i % columns) * size, Math.floor(i / columns) * 80,
          thumbnail(one.input, one.spans, one.head, size - 6, 58) + note(0, 71, clipped(`${one.label} · ${one.id}`, size, 11)))).join(""),
        height: Math.ceil(prototypes.length / columns) * 80,
      };
    }
    let y = 0;
    const indent = Math.min(width * 0.4, 240), svg = prototypes.map((one) => {
      const lines = wrap(one.input === null ? one.references.join("; ") : excerpt(one.input, one.spans), width - indent, 12, 3);
      const row = note(0, y + 12, clipped(`${one.id} · ${one.label}${one.uses == null ? "" : ` · used ${one.uses}×`}`, indent, 11)) + paragraph(indent, y + 12, lines, 12);
      y += lines.length * 16 + 5;
      return row;
    }).join("");
    return { svg, height: y };
  }

  function model({ name, labels, prototypes, prototype_count: total, searched, heads, map }, whole) {
    const width = whole - 24, heading = (words) => prose(words, width, 15, BOLD);
    const aside = (words) => prose(words, width, 12, { fill: colour.muted });
    if (!prototypes.length && !searched) return picture([heading(name), aside("A black box has no heads or prototypes to show.")], whole, name);
    const shared = prototypes.filter((one) => one.head === null);
    return picture([
      ...searched ? [] : [
        heading("Prototypes among the training examples"),
        aside("Outlined marks are prototypes. The map is t-SNE: neighbours are alike, but long distances mean little."),
        mapPanel(map, labels, width),
      ],
      heads.length && heading("Heads"),
      heads.length && aside("For each class: how often the head gives evidence, and its mean support for that class."),
      ...heads.flatMap((head) => [statisticsPanel(head, width), galleryPanel(prototypes.filter((one) => one.head === head.head), width)]),
      shared.length && heading(heads.length ? "Prototypes, shared by all heads" : "Prototypes, the most used first"),
      total > prototypes.length && aside(`${prototypes.length} of ${total} are shown. “protoserve inspect --search” looks through all.`),
      galleryPanel(shared, width),
    ], whole, `The heads and prototypes of ${name}`);
  }

  const PICTURES = { explanation, model };
  const variables = (palette) => Object.entries(palette).map(([name, value]) => `--_${name}:var(--protoserve-${name},${value})`).join(";");

  globalThis.protoserve = {
    /** SVG markup. `themed` pictures take their colours from the CSS that `theme` gives. */
    draw(name, content, width, themed = false) {
      colour = themed ? THEMED : LIGHT;
      return PICTURES[name](content, Math.max(Math.floor(width), 200));
    },
    theme: (selector) => `${selector}{${variables(LIGHT)}}@media screen and (prefers-color-scheme:dark){${selector}{${variables(DARK)}}}`,
    /** Adds pictures, which `make` builds from the same parts. They are always themed. */
    extend: (make) => Object.assign(PICTURES, make({
      colour: THEMED, tag, text, note, rect, path, segment, moved, round, scale, extent, curve, hue, picture, paper, thumbnail,
    })),
  };

  // ---- The component ----

  if (typeof customElements === "undefined" || customElements.get("protoserve-explanation")) return;
  const PROPERTIES = ["explanation", "input", "prototypes"];

  customElements.define("protoserve-explanation", class extends HTMLElement {
    static observedAttributes = PROPERTIES;
    #content = {};
    #width = 0;
    #watcher = new ResizeObserver(() => this.clientWidth !== this.#width && requestAnimationFrame(() => this.#draw()));

    static {
      for (const name of PROPERTIES) Object.defineProperty(this.prototype, name, {
        get() { return this.#content[name]; },
        set(value) { this.#content[name] = value ?? undefined; queueMicrotask(() => this.#draw()); },
      });
    }

    constructor() {
      super();
      const style = new CSSStyleSheet();
      style.replaceSync(`${globalThis.protoserve.theme(":host")}:host{display:block}:host([hidden]){display:none}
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

    disconnectedCallback() { this.#watcher.disconnect(); }

    attributeChangedCallback(name, _, value) { this[name] = JSON.parse(value); }

    #draw() {
      this.#width = this.clientWidth;
      this.shadowRoot.innerHTML = this.#content.explanation ? globalThis.protoserve.draw("explanation", this.#content, this.#width || 720, true) : "";
    }
  });
})();
