/* A recording's pictures: its strips, its timeline, its intervals and its groups. */
protoserve.extend(
  ({
    colour,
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
  }) => {
    const END = { "text-anchor": "end" },
      MIDDLE = { "text-anchor": "middle" },
      BOLD = { "font-weight": 600 };
    const LEFT = (protoserveReport.CHART_LEFT = 78),
      GAINS = [20, 10, 5, 2.5, 1.25];
    const labelHue = (label) => (label === "N" ? colour.muted : hue("NSVFQ".indexOf(label) & 7));
    const gravity = (label) => (["VF", "VT", "pause", "flatline"].includes(label) ? colour.against : colour.for);
    const quantile = (values, share) => {
      const some = Float32Array.from(
        { length: Math.min(values.length, 2000) },
        (_, i, n = Math.min(values.length, 2000)) => values[Math.floor((i * values.length) / n)],
      );
      const sorted = some.filter(Number.isFinite).sort();
      return sorted[Math.floor(share * (sorted.length - 1))] ?? 0;
    };

    /** Where many samples share a pixel, their lowest and highest. */
    function wave(values, x, y) {
      const each = Math.floor(1 / (x(1) - x(0)));
      if (each < 3) return curve(values, x, y);
      let d = "";
      for (let i = 0; i < values.length; i += each) {
        const [low, high] = extent(values.subarray(i, i + each));
        if (Number.isFinite(values[i]))
          d += `${Number.isFinite(values[i - each]) ? "L" : "M"}${round(x(i))} ${round(y(low))}V${round(y(high))}`;
      }
      return d;
    }

    /** Pixels to a unit: a standard gain if the unit is known, the standard one where it fits. */
    function gainOf({ values, millivolts, usual_range = 0 }, height, millimetre) {
      // Never less than the patient's usual range, or the P waves in a pause would grow into complexes.
      const span = Math.max(quantile(values, 0.999) - quantile(values, 0.001), usual_range) || 1;
      if (!millivolts || millimetre < 1.5) return { pixels: (height - 12) / span, millivolts };
      const fitting =
        GAINS.find((gain) => gain * millimetre * span * millivolts <= height * (gain > 10 ? 0.4 : 1.1)) ?? GAINS.at(-1);
      return { pixels: fitting * millimetre * millivolts, millivolts, gain: fitting };
    }

    function leadRow(lead, { pixels, millivolts, gain }, x, width, height, named) {
      const middle = (quantile(lead.values, 0.999) + quantile(lead.values, 0.001)) / 2;
      const y = (value) => Math.min(Math.max(height / 2 - (value - middle) * pixels, -12), height + 12);
      // The calibration mark is 1 mV, or a simple part of that if the strip is too low for it.
      const mark = millivolts && [1, 0.5, 0.2, 0.1].find((mv) => (mv * pixels) / millivolts <= height - 14);
      const words = [lead.name?.slice(0, 30), gain && `${gain} mm/mV`, mark && `mark: ${mark} mV`]
        .filter(Boolean)
        .join(", ");
      return (
        path(wave(lead.values, x, y), colour.text, 1.05) +
        (named
          ? note(mark ? 24 : 4, height - 3, words, { fill: colour.text }) +
            (mark
              ? path(`M1 ${height - 3}h4v${-round((mark * pixels) / millivolts)}h10V${height - 3}h4`, colour.for, 1.4, {
                  class: "calibration",
                })
              : "")
          : "")
      );
    }

    function beatMarks(beats, x, height, touch) {
      const perSecond = x(1) - x(0),
        size = touch ? 44 : Math.min(26, perSecond * 0.5);
      return beats
        .filter(({ label, chosen }) => chosen || perSecond >= (label === "N" ? 25 : 8))
        .map(({ time, label, chosen, marked, person, index }) =>
          tag(
            "g",
            { "data-beat": index, cursor: "pointer" },
            rect(x(time) - size / 2, 1, size, height - 2, colour.for, { "fill-opacity": 0 }) +
              (chosen
                ? rect(x(time) - 13, 1, 26, height - 2, colour.for, { "fill-opacity": 0.12, stroke: colour.for, rx: 4 })
                : "") +
              (marked ? rect(x(time) - 7, 17, 14, 3, colour.against, { class: "marked" }) : "") +
              (person
                ? tag("circle", { cx: x(time), cy: 10, r: 9, fill: "none", stroke: colour.text, class: "corrected" })
                : "") +
              text(x(time), 14.5, label === "artefact" ? "×" : label, {
                ...MIDDLE,
                ...(label === "N" ? { fill: colour.muted } : { "font-weight": 700, "font-size": 13 }),
              }),
          ),
        )
        .join("");
    }

    /** `rows` of ECG paper, each `seconds` long. Leads are {name, values, millivolts}, at `fs` from the time `first`. */
    function strip(
      {
        leads,
        fs,
        first,
        start,
        seconds,
        rows = 1,
        beats,
        unreadable,
        absent = [],
        episodes = [],
        calipers,
        clock,
        touch,
        tall = 125,
      },
      width,
    ) {
      const each = rows > 1 ? tall * 0.62 : tall,
        height = 22 + each * leads.length,
        millimetre = width / seconds / 25;
      const gains = leads.map((lead) => gainOf(lead, each, millimetre));
      const panels = Array.from({ length: rows }, (_, row) => {
        const from = start + row * seconds,
          to = from + seconds,
          x = scale(from, to, 0, width);
        const box = (a, b, top, size, fill, style) =>
          rect(Math.max(x(a), 0), top, Math.max(Math.min(x(b), width) - Math.max(x(a), 0), 1), size, fill, style);
        const skipped = Math.max(Math.floor((from - first) * fs), 0);
        const traces = leads.map((lead, i) =>
          moved(
            0,
            20 + i * each,
            leadRow(
              { ...lead, values: lead.values.subarray(skipped, Math.ceil((to - first) * fs) + 1) },
              gains[i],
              (j) => x(first + (skipped + j) / fs),
              width,
              each,
              !row,
            ),
          ),
        );
        const gaps = unreadable
          .filter(([a, b]) => a < to && b > from)
          .map(
            ([a, b, reason]) =>
              box(a, b, 0, height, colour.muted, { opacity: 0.22 }) +
              (x(b) - x(a) > 30 ? text(Math.max(x(a), 0) + 4, 32, `unreadable: ${reason}`) : ""),
          );
        const blanks = absent
          .filter(([a, b]) => a < to && b > from)
          .map(
            ([a, b]) =>
              box(a, b, 18, height - 18, colour.background, { opacity: 0.8 }) +
              (Math.min(x(b), width) - Math.max(x(a), 0) > 170
                ? note(Math.max(x(a), 0) + 6, height / 2 + 10, "This report holds no signal here.")
                : ""),
          );
        const under = episodes.filter(({ time, duration_s }) => time < to && time + duration_s > from),
          kinds = [...new Set(under.map((one) => one.label))];
        const bands = kinds.map((label, i) => {
          const own = under.filter((one) => one.label === label),
            top = height + 16 + i * 17;
          return (
            own
              .map(({ time, duration_s }) =>
                box(time, time + duration_s, top, 15, gravity(label), { opacity: 0.22, rx: 3 }),
              )
              .join("") +
            text(
              Math.min(Math.max(x(Math.min(...own.map((one) => one.time))), 0) + 4, width - 80),
              top + 12,
              label,
              BOLD,
            )
          );
        });
        const measured =
          calipers && calipers[0] <= to && calipers[1] >= from
            ? box(...calipers, 18, height - 18, colour.for, {
                "fill-opacity": 0.08,
                stroke: colour.for,
                "stroke-dasharray": "4 2",
              }) +
              calipers
                .filter((edge) => edge >= from && edge <= to)
                .map((edge) =>
                  rect(x(edge) - 3, height - 22, 6, 22, colour.for, { rx: 3, class: "grip", cursor: "ew-resize" }),
                )
                .join("")
            : "";
        const svg =
          paper(width, height, width / seconds) +
          blanks.join("") +
          gaps.join("") +
          traces.join("") +
          measured +
          bands.join("") +
          note(0, height + 12, clock(from)) +
          note(width, height + 12, clock(to), END) +
          beatMarks(
            beats.filter(({ time }) => time >= from && time < to),
            x,
            height,
            touch,
          );
        return {
          svg: tag("g", { "data-from": from, "data-seconds": seconds }, svg),
          height: height + 18 + 17 * Math.max(kinds.length, +(rows === 1)),
        };
      });
      return picture(panels, width, `ECG from ${clock(start)} to ${clock(start + rows * seconds)}`, 0);
    }

    function timeAxis(from, to, x, y, width, clock) {
      const tick =
        [2, 5, 15, 30, 60, 300, 600, 1800, 3600, 7200, 10800, 21600, 43200, 86400, 172800, 604800].find(
          (step) => x(from + step) - x(from) > 84,
        ) ?? to - from;
      const label = tick >= 86400 ? clock.day : clock.time;
      let svg = "";
      for (
        let time = Math.ceil((from + clock.offset) / tick) * tick - clock.offset;
        tick > 0 && x(time) < width - 34;
        time += tick
      ) {
        svg += path(segment(x(time), y, x(time), y + 4), colour.muted) + note(x(time), y + 15, label(time), MIDDLE);
      }
      return svg;
    }

    const levels = (values, y, width) =>
      values
        .map(
          (value) =>
            path(segment(LEFT, y(value), width, y(value)), colour.rule) + note(LEFT - 6, y(value) + 4, value, END),
        )
        .join("");

    /** The rate, a lane for each rhythm, and ectopic beats: by the hour, if there are several. */
    function timeline({ duration, rates, counts, hours, episodes, unreadable, cursor, clock }, width) {
      const x = scale(0, duration, LEFT, width),
        bin = (width - LEFT) / rates.length,
        hourly = hours.length > 3;
      const [low, high] = extent(rates, [60, 80]).map((rate, side) => Math[side ? "ceil" : "floor"](rate / 20) * 20),
        y = scale(low, high, 94, 8);
      let svg =
          levels([low, (low + high) / 2, high], y, width) +
          note(0, 36, "Rate") +
          path(
            curve(rates, (i) => LEFT + (i + 0.5) * bin, y),
            colour.text,
            1.3,
          ),
        top = 102;
      const lane = (name, spans, fill) => {
        const d = [
          ...new Set(spans.map(([a, b]) => `M${Math.round(x(a))} ${top + 7}h${Math.max(Math.round(x(b) - x(a)), 2)}`)),
        ].join("");
        svg +=
          note(LEFT - 6, top + 11, name, END) +
          path(segment(LEFT, top + 7, width, top + 7), colour.rule) +
          path(d, fill, 11);
        top += 16;
      };
      for (const label of new Set(episodes.map((one) => one.label))) {
        lane(
          label,
          episodes.filter((one) => one.label === label).map(({ time, duration_s }) => [time, time + duration_s]),
          gravity(label),
        );
      }
      if (unreadable.length) lane("unreadable", unreadable, colour.muted);
      for (const [label, fine] of Object.entries(counts)) {
        const bins = hourly ? hours.map((hour) => hour.counts[label]) : fine,
          size = hourly ? x(3600) - LEFT : bin,
          most = Math.max(...bins, 1),
          base = (top += 30);
        svg +=
          text(LEFT - 6, base - 13, label, { ...END, ...BOLD }) +
          (hourly ? note(LEFT - 6, base - 1, `to ${most}/h`, END) : "") +
          path(segment(LEFT, base, width, base), colour.rule) +
          path(
            bins
              .map((number, i) =>
                number ? `M${round(LEFT + (i + 0.5) * size)} ${base}v${-round(2 + (22 * number) / most)}` : "",
              )
              .join(""),
            labelHue(label),
            Math.max(size - 0.8, 1),
          );
      }
      if (cursor)
        svg += rect(x(cursor[0]), 2, Math.max(x(Math.min(cursor[1], duration)) - x(cursor[0]), 2), top, colour.for, {
          "fill-opacity": 0.12,
          stroke: colour.for,
        });
      return picture(
        [{ svg: svg + timeAxis(0, duration, x, top + 2, width, clock), height: top + 22 }],
        width,
        "Heart rate, rhythm, unreadable time and ectopic beats over the recording",
        0,
      );
    }

    /** A lane for each of PR, QRS, QT and QTc, with a dot for each part of the recording in which it was measured. */
    function trends({ trends: every, duration, clock }, width) {
      const x = scale(0, duration, LEFT, width),
        HEIGHT = 46;
      const lanes = every.map(({ name, median, values }) => {
        const middle = median ?? 0,
          [low, high] = extent(values, [middle - 15, middle + 15]).map(
            (ms, side) => Math[side ? "ceil" : "floor"](ms / 10) * 10,
          ),
          y = scale(low, high, HEIGHT - 9, 7);
        const points = values.map((ms, i) =>
          ms === null ? "" : `M${round(x(((i + 0.5) * duration) / values.length))} ${round(y(ms))}h0`,
        );
        const svg =
          rect(0, 0, width, HEIGHT, colour.background) +
          text(0, 20, name, BOLD) +
          (median === null
            ? note(LEFT, 20, "Not measured")
            : note(0, 34, `${Math.round(median)} ms`) +
              levels([low, high], y, width) +
              path(points.join(""), colour.for, 3.5, { "stroke-linecap": "round" }));
        return { svg: tag("g", { "data-interval": name === "QTc" ? "QT" : name }, svg), height: HEIGHT };
      });
      const axis = { svg: timeAxis(0, duration, x, 0, width, clock), height: 20 };
      return picture([...lanes, axis], width, "PR, QRS, QT and QTc over the recording, with their medians", 0);
    }

    /** A lane for each label of a scan's episodes. */
    function scan({ episodes, chosen, clock }, width) {
      const duration = episodes.reduce((most, { time, duration_s }) => Math.max(most, time + duration_s), 0),
        x = scale(0, duration, LEFT, width);
      const lanes = [...new Set(episodes.map((one) => one.label))].map((label, lane) => {
        const bars = episodes.map((one, row) =>
          one.label === label
            ? rect(x(one.time), 3, Math.max(x(one.time + one.duration_s) - x(one.time), 2), 14, hue(lane), {
                "data-row": row,
                cursor: "pointer",
                ...(one === chosen && { stroke: colour.text, "stroke-width": 2 }),
              })
            : "",
        );
        const name = note(LEFT - 6, 14, label.length > 12 ? `${label.slice(0, 11)}…` : label, END);
        return { svg: name + path(segment(LEFT, 10, width, 10), colour.rule) + bars.join(""), height: 20 };
      });
      const axis = { svg: timeAxis(0, duration, x, 0, width, clock), height: 20 };
      return picture([...lanes, axis], width, "The episodes over the recording", 0);
    }

    /** One day of a long recording: its rate from 30 to 150, and under that its episodes and unreadable time. */
    function day({ from, to, name, words, duration, rates, episodes, unreadable, clock }, width) {
      const x = scale(from, to, LEFT, width),
        at = (time) => Math.round(Math.min(Math.max(x(time), LEFT), width)),
        bin = duration / rates.length;
      const y = (rate) => scale(30, 150, 50, 14)(Math.min(rate, 160));
      const lane = (spans, fill) =>
        path([...new Set(spans.map(([a, b]) => `M${at(a)} 56h${Math.max(at(b) - at(a), 2)}`))].join(""), fill, 7);
      const spans = (grave) =>
        episodes
          .filter(({ label }) => (gravity(label) === colour.against) === grave)
          .map(({ time, duration_s }) => [time, time + duration_s]);
      const hours = [6, 12, 18]
        .map(
          (hour) =>
            path(segment(x(from + hour * 3600), 14, x(from + hour * 3600), 60), colour.rule) +
            note(x(from + hour * 3600), 71, clock.time(from + hour * 3600 + 86400).slice(0, -3), MIDDLE),
        )
        .join("");
      const svg =
        text(0, 11, name, BOLD) +
        note(LEFT, 10, words) +
        levels([50, 100], y, width) +
        hours +
        path(
          curve(rates, (i) => x((i + 0.5) * bin), y, from / bin + 0.5, to / bin - 1.5),
          colour.text,
          1.1,
        ) +
        lane(
          unreadable.filter(([a, b]) => a < to && b > from),
          colour.muted,
        ) +
        lane(spans(false), colour.for) +
        lane(spans(true), colour.against);
      return picture([{ svg, height: 76 }], width, `Heart rate and episodes on ${name}`, 0);
    }

    /** Points are {x, y, label, chosen} in pixels. Those that share one are drawn once. */
    function dots(points) {
      const byLabel = new Map([["N", new Set()]]);
      for (const { x, y, label } of points)
        byLabel.set(label, (byLabel.get(label) ?? new Set()).add(Math.round(x) * 4096 + Math.round(y)));
      return (
        [...byLabel]
          .map(([label, cells]) =>
            path(Array.from(cells, (cell) => `M${cell >> 12} ${cell & 4095}h0`).join(""), labelHue(label), 3, {
              "stroke-linecap": "round",
            }),
          )
          .join("") +
        [...byLabel.keys()].map((label, i) => text(4 + i * 13, 12, label, { ...BOLD, fill: labelHue(label) })).join("")
      );
    }

    const PLOT = 210;
    const secondsAxis = (longest) => Array.from({ length: Math.round(longest * 2) + 1 }, (_, i) => i / 2);
    /** Where the two plots put an interval, for their pages to find the beat under a pointer. */
    const places = (protoserveReport.places = {
      tachogram:
        ({ from, to, longest }, width) =>
        (beat) => ({
          x: LEFT + ((beat.time - from) / (to - from)) * (width - LEFT),
          y: 8 + PLOT * (1 - Math.min(beat.before / longest, 1)),
        }),
      poincare:
        ({ longest }, width) =>
        (beat) => ({
          x: LEFT + Math.min(beat.before / longest, 1) * (width - LEFT - 10),
          y: 8 + PLOT * (1 - Math.min(beat.after / longest, 1)),
        }),
    });
    const plotted = (name, content, width) => {
      const place = places[name](content, width);
      return (
        levels(secondsAxis(content.longest), scale(0, content.longest, PLOT + 8, 8), width) +
        dots(content.beats.map((beat) => Object.assign(place(beat), { label: beat.label })))
      );
    };

    function tachogram(content, width) {
      const { from, to, cursor, clock } = content,
        x = scale(from, to, LEFT, width),
        [left, right] = cursor.map((time) => Math.min(Math.max(x(time), LEFT), width));
      const svg =
        plotted("tachogram", content, width) +
        note(0, 110, "Seconds") +
        note(0, 124, "before") +
        timeAxis(from, to, x, PLOT + 8, width, clock) +
        rect(left, 8, right - left, PLOT, colour.for, { "fill-opacity": 0.1, stroke: colour.for });
      return picture([{ svg, height: PLOT + 44 }], width, "The interval before each beat, around the strip", 0);
    }

    function poincare(content, width) {
      const x = scale(0, content.longest, LEFT, width - 10);
      const svg =
        path(segment(LEFT, PLOT + 8, width - 10, 8), colour.rule) +
        plotted("poincare", content, width) +
        note(0, 110, "Seconds") +
        note(0, 124, "after") +
        secondsAxis(content.longest)
          .map((value) => note(x(value), PLOT + 23, value, MIDDLE))
          .join("") +
        note((LEFT + width) / 2, PLOT + 38, "Seconds before", MIDDLE);
      return picture(
        [{ svg, height: PLOT + 44 }],
        width,
        "Each beat's interval against the next, for the whole recording",
        0,
      );
    }

    /** Beats laid over one another, with each lead above the next. */
    function overlaid(members, width, height) {
      const leads = members[0]?.length ?? 0,
        x = scale(0, (members[0]?.[0].length ?? 1) - 1, 2, width - 2),
        each = height / leads;
      return (
        rect(0, 0, width, height, colour.paper, { rx: 3, stroke: colour.rule }) +
        Array.from({ length: leads }, (_, lead) => {
          const ranges = members.map((member) => extent(member[lead]));
          const y = scale(
            quantile(
              ranges.map(([low]) => low),
              0.1,
            ),
            quantile(
              ranges.map(([, high]) => high),
              0.9,
            ),
            (lead + 1) * each - 4,
            lead * each + 4,
          );
          return members
            .map((member) =>
              path(
                curve(member[lead], x, (value) => Math.min(Math.max(y(value), 0), height)),
                colour.text,
                0.9,
                { opacity: Math.max(1 / Math.sqrt(members.length), 0.2) },
              ),
            )
            .join("");
        }).join("")
      );
    }

    function group({ prototype, members }, width) {
      const size = prototype?.input ? width * 0.68 : width;
      // The prototype is turned the way that these beats point.
      const leanings = members.map(([lead]) => extent(lead.slice(100, 125)).reduce((low, high) => low + high));
      const sign = quantile(leanings, 0.5) < 0 ? -1 : 1;
      const svg =
        overlaid(members, size, 104) +
        (prototype?.input
          ? moved(
              size + 6,
              0,
              thumbnail(
                prototype.input,
                prototype.spans,
                prototype.head,
                width - size - 6,
                76,
                undefined,
                sign * polarity(prototype.input.wave) * polarity(prototype.input.usual),
              ) +
                note(0, 89, "prototype") +
                note(0, 102, `${prototype.id} (${prototype.label})`),
            )
          : "");
      return picture(
        [{ svg, height: 106 }],
        width,
        "The group's beats, laid over one another, beside their prototype",
        0,
      );
    }

    const member = ({ waves }, width) =>
      picture([{ svg: overlaid([waves], width, 110), height: 110 }], width, "The beat among its neighbours", 0);

    return { strip, timeline, trends, scan, day, tachogram, poincare, group, member };
  },
);
