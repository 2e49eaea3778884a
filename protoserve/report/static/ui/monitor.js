/* Sending an uploaded recording through the WebSocket at the speed of life. */
protoserveReport.monitor = ({ report, leads, model, prototypes, key, main, ended, reworded }) => {
  const { make, figure, clockFrom } = protoserveReport;
  const WARM_UP_S = 10,
    TICK_MS = 100,
    FRAME = 32,
    AROUND_S = 2.6,
    PATIENCE_MS = 6000;
  const { step, length } = leads[0],
    fs = report.summary.fs / step,
    clock = clockFrom(report.summary);
  // The trace holds its last value through a gap, and a stretch is reported with a guard around it.
  const { guard_before: before, guard_after: after } = model.ecg.detection;
  const gaps = report.summary.unreadable
    .filter((span) => span.reason === "missing")
    .map(({ start, end }) => [
      start && start / step + before * FRAME,
      end / step - (end / step < length - 1) * after * FRAME,
    ]);
  const samples = (from, to) => {
    const each = leads.map((lead) => lead.slice(from, to));
    for (const [start, end] of gaps)
      for (const values of each) values.fill(NaN, Math.max(start - from, 0), Math.max(end - from, 0));
    return Float32Array.from(
      { length: each.length * each[0].length },
      (_, i) => each[i % each.length][Math.floor(i / each.length)],
    );
  };

  const address = new URL(
    `ecg/stream?${new URLSearchParams({ fs, model: model.name, with_input: true, leads: leads.length })}`,
    location.href,
  );
  address.protocol = address.protocol.replace("http", "ws");
  const encoded = btoa(String.fromCharCode(...new TextEncoder().encode(key))).replace(
    /[+/=]/g,
    (mark) => ({ "+": "-", "/": "_", "=": "" })[mark],
  );
  const socket = new WebSocket(address, ["protoserve", ...(key ? [`key.${encoded}`] : [])]);
  let sent = 0,
    timer,
    beats = [],
    episodes = [],
    total = 0,
    held = -Infinity,
    heard = performance.now();
  const unreadable = [],
    status = make("p", { className: "aside", role: "status" }, "Waiting for the first beats…");
  const detail = make("protoserve-explanation", { prototypes });
  const strip = figure("strip", (width) => {
    const seconds = width < 600 ? 6 : 10,
      first = Math.max(Math.floor(sent - seconds * fs), 0),
      start = first / fs;
    return {
      leads: leads.map((lead) => ({ ...lead, values: lead.slice(first, sent) })),
      fs,
      first: start,
      start,
      seconds,
      unreadable,
      episodes,
      beats,
      clock,
    };
  });
  main.replaceChildren(make("h2", {}, "Live monitor"), strip, status, detail);

  function stop(problem) {
    clearInterval(timer);
    socket.onclose = socket.onmessage = null;
    socket.close();
    status.textContent = `Stopped at ${clock(sent / fs)}, after ${total} beats.`;
    strip.classList.add("stopped");
    ended(problem);
  }

  timer = setTimeout(() => stop("The server does not answer. Replay again once it is back."), PATIENCE_MS);
  socket.onopen = () => {
    clearTimeout(timer);
    const began = (heard = performance.now());
    timer = setInterval(() => {
      if (performance.now() - heard > PATIENCE_MS)
        return stop("The server has stopped answering, so the monitor has stopped. Replay again once it is back.");
      if (sent === length) return undefined;
      const due = Math.min(Math.floor((WARM_UP_S + (performance.now() - began) / 1000) * fs), length);
      socket.send(samples(sent, due));
      sent = due;
      strip.redraw();
      return sent === length && socket.send(JSON.stringify({ done: true }));
    }, TICK_MS);
  };
  socket.onclose = () =>
    stop("The connection to the server is lost, so the monitor has stopped. Replay again once it is back.");
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    heard = performance.now();
    unreadable.push(...(message.unreadable ?? []).map((span) => [span.start / fs, span.end / fs, span.reason]));
    for (const episode of message.episodes ?? [])
      episodes = [
        ...episodes.filter((one) => one.label !== episode.label || one.time < episode.time).slice(-20),
        episode,
      ];
    for (const beat of message.beats ?? []) {
      beats = [...beats.slice(-60), beat];
      total++;
      // An abnormal beat stays long enough to be read.
      if (beat.label === "N" && beat.time < held + 8) continue;
      if (beat.label !== "N") held = beat.time;
      const from = Math.max(Math.floor(beat.sample - AROUND_S * fs), 0);
      const traced = (cut, lead) =>
        cut && { ...cut, trace: { start: from, step: 1, values: [...lead.slice(from, from + 2 * AROUND_S * fs)] } };
      detail.explanation = beat;
      detail.input = { ...traced(beat.input, leads[0]), second: traced(beat.input.second, leads[1]) };
    }
    if (detail.explanation)
      status.textContent = `${total} beats so far. Below: the beat at ${clock(detail.explanation.time)}.`;
    strip.redraw();
    if (message.error || message.done) stop(message.error && reworded(message.error));
  };
  return stop;
};
