/* What a reader adds for the printed summary. None of it is stored or sent: it lasts as long as the page is open. */
(() => {
  const { make, fill, button, aside } = protoserveReport;

  /**
   * @param {(seconds: number) => string} clock
   * @param {() => void} changed
   */
  protoserveReport.signOff = (clock, changed) => {
    const name = make("input", { type: "text", autocomplete: "off", oninput: changed });
    const conclusion = make("textarea", {
      rows: 3,
      dir: "auto",
      autocomplete: "off",
      ariaLabel: "Conclusion",
      oninput: changed,
    });
    const list = make("div", { className: "controls" });
    /** @type {Map<number, {from: number, to: number}>} */
    const strips = new Map();

    function update() {
      const chosen = [...strips.keys()].sort((a, b) => a - b);
      fill(
        list,
        chosen.map((from) =>
          button(
            `${clock(from)} ×`,
            () => {
              strips.delete(from);
              update();
            },
            { ariaLabel: `Do not print the strip at ${clock(from)}` },
          ),
        ),
      );
      changed();
    }

    return {
      node: make(
        "div",
        {},
        make("label", {}, "Patient's name ", name),
        make("p", {}, "Conclusion"),
        conclusion,
        list,
        aside("These go on paper only. They are kept neither in the corrections file nor in the browser."),
      ),
      /**
       * @param {number} from
       * @param {number} to
       */
      addStrip(from, to) {
        strips.set(from, { from, to });
        update();
      },
      read: () => ({
        name: name.value,
        conclusion: conclusion.value,
        strips: [...strips.values()].sort((a, b) => a.from - b.from),
      }),
    };
  };
})();
