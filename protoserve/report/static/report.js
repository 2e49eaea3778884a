/* The report and the model page: controls around the pictures of protoserve.js. */
(() => {
  "use strict";
  const { draw, theme, clock, TIMELINE_LEFT } = protoserve;
  const NAMES = { N: "Normal", S: "Supraventricular", V: "Ventricular", F: "Fusion", Q: "Paced or unknown" };
  const VERDICTS = { sinus: "Sinus rhythm", AF: "Atrial fibrillation", other: "Other rhythm", unreadable: "Unreadable" };
  const PAGE = 24;
  const count = (value) => value.toLocaleString("en");

  const colours = new CSSStyleSheet();
  colours.replaceSync(theme(":root"));
  document.adoptedStyleSheets = [colours];

  /** Strings among `children` become text nodes, never markup. */
  function make(name, properties = {}, ...children) {
    const node = Object.assign(document.createElement(name), properties);
    node.append(...children.flat().filter((child) => child !== null && child !== false && child !== undefined));
    return node;
  }
  const button = (words, onclick, properties) => make("button", { type: "button", onclick, ...properties }, words);
  const section = (title, ...children) => make("section", {}, make("h2", {}, title), ...children);
  const aside = (words) => make("p", { className: "aside" }, words);
  const table = (header, rows) => make("div", { className: "scroll", tabIndex: 0 }, make("table", {},
    make("tr", {}, header.map((cell) => make("th", {}, cell))),
    rows.map((row) => make("tr", {}, row.map((cell) => make("td", {}, cell ?? "–"))))));
  const tiles = (entries) => make("dl", { className: "tiles" }, entries.map(([name, value, detail]) =>
    make("div", {}, make("dt", {}, name), make("dd", {}, value), detail && make("dd", { className: "aside" }, detail))));

  /** A picture that follows its box's width. `content` is asked again at every `redraw`. */
  function figure(name, content) {
    const node = make("div", { className: `figure ${name}` });
    let width = 0;
    node.redraw = () => {
      width = node.clientWidth;
      if (width) node.innerHTML = draw(name, content(width), width, true);
    };
    new ResizeObserver(() => node.clientWidth !== width && requestAnimationFrame(node.redraw)).observe(node);
    return node;
  }

  /** A list that shows a page of items at a time. */
  function paged(items, render, size = PAGE, className = "chips") {
    const list = make("div", { className }), more = button("", show, { className: "more" });
    function show() {
      list.append(...items.slice(list.children.length, list.children.length + size).map(render));
      more.textContent = `${count(items.length - list.children.length)} more`;
      more.hidden = list.children.length === items.length;
    }
    show();
    return make("div", {}, list, more);
  }

  async function unpacked(packed) {
    const raw = atob(packed), bytes = new Uint8Array(raw.length);
    for (let i = 0; i < raw.length; i++) bytes[i] = raw.charCodeAt(i);
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
  }

  /** The trace is stored as pages of 8-bit differences, each with its own offset and gain. */
  async function traceOf({ steps, page, offsets, gains, step }) {
    const differences = new Int8Array(await unpacked(steps));
    const slice = (from, to) => {
      const values = [];
      from = Math.max(Math.floor(from), 0);
      for (let i = from - (from % page), level = 0; i < Math.min(to, differences.length); i++) {
        level = ((i % page ? level : 0) + differences[i]) << 24 >> 24;
        if (i >= from) values.push(offsets[Math.floor(i / page)] + level * gains[Math.floor(i / page)]);
      }
      return values;
    };
    return { slice, step, length: differences.length };
  }

  function summarySection(summary) {
    const rate = summary.heart_rate, whole = (value) => (value === null ? null : String(Math.round(value)));
    const patterns = (found) => found && ["couplets", "runs", "bigeminy"].filter((name) => found[name])
      .map((name) => `${name}\u00a0${count(found[name])}`).join(", ");
    const longest = summary.pauses.reduce((most, pause) => Math.max(most, pause.duration_s), 0);
    const labels = Object.keys(summary.counts);
    return make("section", {},
      summary.warnings.map((words) => make("p", { className: "warning" }, `Warning: ${words}`)),
      tiles([
        ...summary.verdict ? [["Verdict", VERDICTS[summary.verdict], `AF burden ${(summary.af_burden * 100).toFixed(1)}%`]] : [],
        ["Analysable", clock(summary.analysable_s), `of ${clock(summary.duration_s)}`],
        ["Beats", count(summary.beats), `${count(summary.counts.N ?? 0)} normal`],
        ["Heart rate", whole(rate.mean) ?? "–", rate.mean && `${whole(rate.lowest)} to ${whole(rate.highest)} a minute`],
        ...labels.filter((label) => label !== "N" && (summary.counts[label] || summary.patterns[label])).map((label) =>
          [NAMES[label], `${count(summary.counts[label])} · ${(summary.burden[label] * 100).toFixed(1)}%`, patterns(summary.patterns[label])]),
        ["Pauses of 2 s or more", count(summary.pauses.length), longest ? `longest ${longest.toFixed(1)} s` : null],
      ]),
      summary.hours.length > 1 && make("details", {}, make("summary", {}, "By hour"), table(["Hour", "Lowest", "Mean", "Highest", ...labels],
        summary.hours.map((hour) => [String(hour.hour), ...Object.values(hour.heart_rate).map(whole), ...labels.map((label) => count(hour.counts[label]))]))));
  }

  async function recordingView(content, data) {
    const { summary, prototypes } = content, { fs, duration_s: duration } = summary, trace = await traceOf(content.trace);
    const second = content.second_trace && await traceOf(content.second_trace);
    let running = 0;
    const samples = data.gaps.map((gap) => (running += gap)), labels = data.labels;
    const explained = new Map(data.rows.map((row) => [row.sample, row]));
    const unreadable = summary.unreadable.map((span) => [span.start / fs, span.end / fs, span.reason]);
    const detail = make("protoserve-explanation", { prototypes }), status = make("p", { className: "aside", role: "status" });
    let start = 0, seconds = 10, chosen = -1;

    const firstAt = (time) => {
      let low = 0, high = samples.length;
      while (low < high) { const middle = (low + high) >> 1; if (samples[middle] < time * fs) low = middle + 1; else high = middle; }
      return low;
    };
    const strip = figure("strip", (width) => {
      seconds = width < 600 ? 4 : 10;
      const first = firstAt(start), rate = fs / trace.step;
      const beats = samples.slice(first, firstAt(start + seconds))
        .map((sample, i) => ({ time: sample / fs, label: labels[first + i], index: first + i, chosen: first + i === chosen }));
      const [values, below] = [trace, second].map((lead) => lead?.slice(start * rate, (start + seconds) * rate));
      return { values, second: below, leads: summary.leads, fs: rate, start, seconds, beats, unreadable, episodes: data.episodes };
    });
    const overview = figure("timeline", () => ({ ...data.timeline, duration, unreadable, cursor: [start, start + seconds] }));
    const slider = make("input", { type: "range", min: 0, max: Math.max(Math.ceil(duration) - 1, 0), value: 0, ariaLabel: "Time in the recording", oninput: () => moveTo(+slider.value) });
    const time = make("output", {}, clock(0));

    function moveTo(seconds_) {
      start = Math.min(Math.max(seconds_, 0), Math.max(duration - seconds, 0));
      slider.value = start;
      time.textContent = clock(start);
      strip.redraw();
      overview.redraw();
    }
    function choose(index, reveal) {
      if (!(index in samples)) return;
      const sample = samples[chosen = index], row = explained.get(sample), at = sample / fs;
      moveTo(at > start + 0.2 && at < start + seconds - 0.2 ? start : at - seconds / 2);
      status.textContent = `Beat at ${clock(at)}, sample ${count(sample)}: ${NAMES[labels[index]].toLowerCase()}.` +
        (row ? "" : " Its explanation is not in this report; JSONL and Parquet results have every beat's.");
      explain(row, reveal);
    }
    function chooseEpisode(episode) {
      chosen = -1;
      moveTo(episode.time - 1.5);
      status.textContent = `${episode.label} at ${clock(episode.time)}: ${episode.rule ?? "decided by a network"}. ` +
        (episode.explanation ? `Below is its clearest moment, at ${clock(episode.explanation.time)}.` : "Only the longest episodes are explained here.");
      explain(episode.explanation, true);
    }
    /** A beat is drawn among its neighbours. */
    function explain(row, reveal) {
      const from = Math.max(Math.floor((row?.sample - 2.6 * fs) / trace.step), 0);
      const traced = (beat, lead) => {
        const values = lead.slice(from, from + (5.2 * fs) / trace.step);
        return { ...beat, trace: values.length ? { start: from * trace.step, step: trace.step, values } : undefined };
      };
      detail.explanation = row;
      detail.input = row?.input.wave ? { ...traced(row.input, trace), second: row.input.second && traced(row.input.second, second) } : row?.input;
      if (reveal) { strip.scrollIntoView(); strip.focus({ preventScroll: true }); }
    }
    function nextAbnormal(direction) {
      let index = chosen + direction;
      while (labels[index] === "N") index += direction;
      choose(index);
    }

    Object.assign(strip, { tabIndex: 0, role: "group", ariaLabel: "ECG strip. Arrow keys move between beats; with Shift, between abnormal ones." });
    strip.onclick = (event) => choose(+event.target.closest("[data-beat]")?.dataset.beat);
    strip.onkeydown = (event) => {
      const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!direction) return;
      event.preventDefault();
      if (event.shiftKey) nextAbnormal(direction); else choose(chosen + direction);
    };
    overview.onclick = (event) => {
      const box = overview.getBoundingClientRect();
      moveTo(((event.clientX - box.left - TIMELINE_LEFT) / (box.width - TIMELINE_LEFT)) * duration - seconds / 2);
    };

    const byId = new Map(prototypes.map((one) => [one.id, one]));
    const groupCard = ({ label, prototype, beats }) => {
      const known = beats.filter((index) => explained.has(samples[index])), every = Math.ceil(known.length / 40);
      const members = known.filter((_, i) => i % every === 0).map((index) => explained.get(samples[index]).input);
      return make("article", { className: "card" },
        make("h3", {}, `${count(beats.length)} ${NAMES[label].toLowerCase()}`, prototype && make("span", { className: "aside" }, ` like ${prototype}`)),
        figure("group", () => ({ prototype: byId.get(prototype), members })),
        paged(known, (index) => button(clock(samples[index] / fs), () => choose(index, true)), 8));
    };
    const episodesOf = (label) => {
      const own = data.episodes.filter((episode) => episode.label === label);
      const rate = (episode) => (label === "pause" ? "" : `, ${Math.round(episode.rate)} a minute`);
      return [make("h3", {}, `${label}: ${count(own.length)}`),
        paged(own, (episode) => button(`${episode.duration_s.toFixed(1)} s at ${clock(episode.time)}${rate(episode)}`, () => chooseEpisode(episode)), 6)];
    };
    const view = make("div", {}, summarySection(summary),
      data.episodes.length > 0 && section("Episodes, the most serious first", ...[...new Set(data.episodes.map((one) => one.label))].map(episodesOf)),
      section("The recording", overview, strip,
        make("div", { className: "controls" }, button("← Abnormal", () => nextAbnormal(-1)), button("Abnormal →", () => nextAbnormal(1)), slider, time),
        status, detail),
      section("Abnormal beats, by the prototype that they resemble",
        data.groups.length ? paged(data.groups, groupCard, 12, "cards") : aside("There are none.")));
    const typical = data.groups[0]?.beats.filter((index) => explained.has(samples[index])) ?? [];
    choose(typical[typical.length >> 1] ?? 0);
    return view;
  }

  function rowsView({ counts, prototypes }, { rows }) {
    const detail = make("protoserve-explanation", { prototypes, explanation: rows[0] });
    const preview = (row) => (typeof [row.input].flat()[0] === "string" ? [row.input].flat().join(" → ") : row.sentence).slice(0, 200);
    const line = (row) => button([make("b", {}, row.label), make("span", { className: "aside" }, `#${row.id}`), make("span", {}, preview(row))], (event) => {
      detail.explanation = row;
      list.querySelector("[aria-current]")?.removeAttribute("aria-current");
      event.currentTarget.ariaCurrent = "true";
      detail.scrollIntoView({ block: "nearest" });
    });
    const list = make("div", { className: "list" }, paged(rows, line, 100, "lines"));
    return make("div", {}, tiles(Object.entries(counts).map(([label, number]) => [label, count(number)])),
      make("div", { className: "split" }, list, detail));
  }

  function modelView(content) {
    const scores = (name, figures) => figures && section(name, table(["Class", "Examples", "Recall", "Precision", "F1"],
      Object.entries(figures.classes).map(([label, one]) => [label, count(one.count), ...[one.recall, one.precision, one.f1].map((value) => value?.toFixed(3))])));
    return make("div", {}, figure("model", () => content), scores("Validation", content.metrics.validation), scores("Test", content.metrics.test),
      section("Model card", make("details", {}, make("summary", {}, "Data, figures and limits"), make("pre", {}, content.card))));
  }

  async function show(root, content) {
    const data = content.data && JSON.parse(new TextDecoder().decode(await unpacked(content.data)));
    const view = content.summary ? await recordingView(content, data) : data ? rowsView(content, data) : modelView(content);
    const lead = content.summary && `${content.summary.lead ? `Lead ${content.summary.leads.join(" and ")}, ` : ""}${+content.summary.fs.toFixed(3)} Hz · `;
    root.replaceChildren(
      make("header", {}, make("h1", {}, content.title), aside(`${lead ?? ""}Model ${content.name}, version ${content.version}`)),
      ...(content.omissions ?? []).map((words) => make("p", { className: "warning" }, words)), view,
      make("footer", { className: "aside" }, "Labels come from a model, and can be wrong. protoserve is no medical device."));
    root.dataset.ready = "";
  }

  globalThis.protoserveReport = { show, make, button, figure, traceOf };
  const embedded = document.getElementById("content");
  if (embedded) show(document.querySelector("main"), JSON.parse(embedded.textContent));
})();
