/* The service's page: explain a recording or a typed input, and replay a recording live. */
(() => {
  "use strict";
  const { show, make, figure, traceOf } = protoserveReport;
  const [about, unlock, choice, recording, typed, problem, progress, replay] =
    ["about", "unlock", "choice", "recording", "typed", "problem", "progress", "replay"].map((id) => document.getElementById(id));
  const main = document.querySelector("main"), select = choice.querySelector("select"), drop = document.querySelector(".drop");
  const WARM_UP_S = 10, TICK_MS = 100;
  let key = "", model, prototypes, report, stopReplay;
  // The form follows the shape of the bundle's example.
  const isText = () => typeof model.example === "string", isTexts = () => !isText() && typeof model.example[0] === "string";

  async function call(path, body) {
    const response = await fetch(path, { method: body ? "POST" : "GET", body, headers: key ? { authorization: `Bearer ${key}` } : {} });
    unlock.hidden = response.status !== 401;
    const answer = await response.json();
    if (!response.ok) throw new Error(response.status === 401 ? "Enter this server's API key." : answer.error);
    return answer;
  }

  const guarded = (work) => async (event) => {
    event?.preventDefault();
    stopReplay?.();
    problem.textContent = "";
    progress.textContent = "Working…";
    try { await work(event); } catch (error) { problem.textContent = error.message; }
    progress.textContent = "";
  };

  async function open() {
    const query = select.value ? `?model=${encodeURIComponent(select.value)}` : "";
    model = await call(`model${query}`);
    prototypes = await call(`prototypes${query}`);
    about.textContent = `${model.name}, version ${model.version}, on ${model.device}. No medical device.`;
    select.replaceChildren(...model.models.map((name) => new Option(name, name, false, name === model.name)));
    choice.hidden = model.models.length < 2;
    recording.hidden = !(typed.hidden = !!model.ecg);
    typed.second.hidden = !(typed.second.required = isTexts());
    typed.first.placeholder = isText() || isTexts() ? "A text or a sequence" : "Numbers, with one line for each channel";
    main.replaceChildren();
  }

  async function upload() {
    const form = new FormData(recording);
    form.append("model", model.name);
    form.append("report", "true");
    ({ report } = await call("ecg/score", form));
    await show(main, report);
    replay.disabled = false;
  }

  async function explainTyped() {
    const { value } = typed.first;
    const channels = () => value.trim().split("\n").map((line) => line.trim().split(/[\s,;]+/).map(Number));
    const input = isText() ? value : isTexts() ? [value, typed.second.value] : channels();
    const [explanation] = await call("explain", JSON.stringify({ inputs: [input], model: model.name }));
    main.replaceChildren(make("protoserve-explanation", { explanation, input, prototypes }));
  }

  /** Send the uploaded recording's trace through the WebSocket at the speed of life. */
  async function monitor() {
    const trace = await traceOf(report.trace), fs = report.summary.fs / trace.step;
    const address = new URL(`ecg/stream?${new URLSearchParams({ fs, model: model.name, with_input: true })}`, location.href);
    address.protocol = address.protocol.replace("http", "ws");
    const encoded = btoa(String.fromCharCode(...new TextEncoder().encode(key))).replace(/[+/=]/g, (mark) => ({ "+": "-", "/": "_", "=": "" })[mark]);
    const socket = new WebSocket(address, ["protoserve", ...(key ? [`key.${encoded}`] : [])]);
    let sent = 0, timer, beats = [], total = 0, held = -Infinity;
    const unreadable = [], status = make("p", { className: "aside", role: "status" }, "Waiting for the first beats…");
    const detail = make("protoserve-explanation", { prototypes });
    const strip = figure("strip", (width) => {
      const seconds = width < 600 ? 6 : 10, start = Math.max(sent / fs - seconds, 0);
      return { values: trace.slice(start * fs, sent), fs, start, seconds, unreadable, beats: beats.filter((beat) => beat.time > start) };
    });
    main.replaceChildren(make("h2", {}, "Live monitor"), strip, status, detail);
    replay.textContent = "Stop";
    stopReplay = () => { clearInterval(timer); socket.close(); replay.textContent = "Replay live"; stopReplay = undefined; };

    socket.onopen = () => {
      const began = performance.now();
      timer = setInterval(() => {
        const due = Math.min(Math.floor((WARM_UP_S + (performance.now() - began) / 1000) * fs), trace.length);
        socket.send(new Float32Array(trace.slice(sent, due)));
        sent = due;
        strip.redraw();
        if (sent === trace.length) { clearInterval(timer); socket.send(JSON.stringify({ done: true })); }
      }, TICK_MS);
    };
    socket.onerror = () => { problem.textContent = "The stream could not be opened."; };
    socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      if (message.error) problem.textContent = message.error;
      if (message.error || message.done) stopReplay?.();
      unreadable.push(...(message.unreadable ?? []).map((span) => [span.start / fs, span.end / fs, span.reason]));
      for (const beat of message.beats ?? []) {
        beats = [...beats.slice(-60), beat];
        total++;
        // An abnormal beat stays long enough to be read.
        if (beat.label === "N" && beat.time < held + 8) continue;
        if (beat.label !== "N") held = beat.time;
        const from = Math.max(Math.floor(beat.sample - 2.6 * fs), 0);
        detail.explanation = beat;
        detail.input = { ...beat.input, trace: { start: from, step: 1, values: trace.slice(from, from + 5.2 * fs) } };
      }
      if (detail.explanation) status.textContent = `${total} beats so far. Below: the beat at ${protoserve.clock(detail.explanation.time)}.`;
      strip.redraw();
    };
  }

  unlock.onsubmit = guarded(() => { key = unlock.key.value; return open(); });
  select.onchange = guarded(open);
  recording.onsubmit = recording.file.onchange = guarded(upload);
  typed.onsubmit = guarded(explainTyped);
  replay.onclick = (event) => guarded(stopReplay ? () => show(main, report) : monitor)(event);
  drop.ondragover = drop.ondragleave = (event) => { event.preventDefault(); drop.classList.toggle("over", event.type === "dragover"); };
  drop.ondrop = guarded((event) => { drop.classList.remove("over"); recording.file.files = event.dataTransfer.files; return upload(); });
  guarded(open)();
})();
