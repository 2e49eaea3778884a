/* A reader who corrects a report at random, through its own controls, in any browser. */
globalThis.reader = (() => {
  let seed = 1;
  const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
  const anyOf = (items) => items[Math.floor(random() * items.length)];
  const nameOf = (node) => node.ariaLabel ?? node.textContent;
  const buttons = (start) =>
    [...document.querySelectorAll("button:enabled")].filter((one) => nameOf(one).startsWith(start));
  const press = (start) => anyOf(buttons(start))?.click();
  const fields = () => [...document.querySelectorAll(".viewer .time")];
  const key = (name) => document.body.dispatchEvent(new KeyboardEvent("keydown", { key: name, bubbles: true }));

  /** Sets the calipers near a finding, or anywhere. */
  function measure(longest) {
    const slider = document.querySelector("[type=range]");
    if (random() < 0.6) press("Show ");
    const middle = random() < 0.7 ? Number(slider.value) : random() * slider.max;
    const from = Math.min(Math.max(middle + (random() - 0.6) * 8, 0), slider.max - 1);
    const to = Math.min(from + random() * longest, slider.max);
    [from, to].forEach((seconds, i) => (fields()[i].value = seconds.toFixed(3)));
    fields()[0].dispatchEvent(new Event("change"));
  }

  function markEpisode(apply) {
    const choice = document.querySelector(".viewer select");
    choice.value = anyOf([...choice.options]).value;
    press(apply);
  }

  const ACTIONS = [
    () => press("Label all of group"),
    () => (measure(6), press("Label as")),
    () => (measure(6), press("Label as ventricular")),
    () => (measure(1.5), press("Label as")),
    () => (measure(12), press("Mark unreadable")),
    () => (measure(0), press("Add a beat")),
    () => (measure(45), markEpisode("Mark the calipers")),
    () => press("Reject "),
    () => (press("Change "), markEpisode("Change it to")),
    () => key("u"),
    () => key(anyOf(["u", "r"])),
    () => {
      document.querySelector(".history").open = true;
      document.querySelector(".history").ontoggle();
      press("Take back");
    },
  ];

  /** The file that a button would download. */
  async function downloaded(start) {
    const [create, click] = [URL.createObjectURL, HTMLAnchorElement.prototype.click];
    let file;
    URL.createObjectURL = (blob) => void (file = blob);
    HTMLAnchorElement.prototype.click = () => {};
    press(start);
    [URL.createObjectURL, HTMLAnchorElement.prototype.click] = [create, click];
    return file.text();
  }

  const texts = (root, selector) => [...root.querySelectorAll(selector)].map((node) => node.textContent);

  return {
    act(from, count) {
      seed = from * 7919 + 1;
      for (let i = 0; i < count; i++) anyOf(ACTIONS)();
    },
    /** What the page and the paper say, and the files that it saves. */
    async seen() {
      onbeforeprint();
      const [screen, paper] = [".screen", "div.printed"].map((name) => document.querySelector(name));
      const told = (root) => ({ verdict: texts(root, ".verdict")[0], tiles: texts(root, ".tiles dd") });
      const data = await protoserveReport.dataOf(JSON.parse(document.getElementById("content").textContent));
      const corrections = await downloaded("Save corrections");
      const rows = corrections.trim().split("\n").slice(2).map((line) => line.split(","));
      const typed = rows.map(([action, sample, end, label]) => [action, Number(sample), Number(end), label]);
      const { summary, episodes, landmarks } = protoserveReport.reviewOf(protoserveReport.modelOf(data.record), typed);
      return {
        screen: told(screen),
        paper: told(paper),
        printed: texts(paper, "[aria-label='Printed findings'] td:first-child").filter(Boolean),
        diary: [screen, paper].map((root) => texts(root, "[aria-label$='iary'] td:last-child")),
        episodes: await downloaded("Export episodes"),
        corrections,
        summary,
        facts: episodes.map(protoserveReport.factsOf),
        landmarks,
      };
    },
  };
})();
