/* Beats in groups, to be judged and relabelled a group at a time. */
protoserveReport.groupsOf = (recording, viewer) => {
  const { NAMES, count, counted, make, fill, button, aside, drawn, figure, paged } = protoserveReport;
  const { fs, clock, leads } = recording,
    byId = new Map(recording.prototypes.map((one) => [one.id, one]));
  const OVERLAID = 30,
    PAGE = 16;
  let marking = () => {};

  /** Each lead around a beat, less its level; nothing past the end of the trace. */
  const wavesOf = (sample, before, after) =>
    leads.map(({ slice, step }) => {
      const first = Math.round((sample - before * fs) / step),
        values = slice(first, first + Math.round(((before + after) * fs) / step));
      const level = values.filter(Number.isFinite).sort()[values.length >> 1] ?? 0;
      return [...Array(Math.max(-first, 0)).fill(null), ...values.map((value) => value - level)];
    });

  function told(members) {
    const counts = {};
    for (const { person } of members) if (person) counts[person] = (counts[person] ?? 0) + 1;
    const parts = Object.entries(counts).map(
      ([label, number]) => `${number === members.length ? "all" : count(number)} ${NAMES[label].toLowerCase()}`,
    );
    const checked = recording.isChecked(members[0].sample) ? "Checked. " : "";
    return parts.length ? `${checked}By a person: ${parts.join(", ")}.` : checked || "Not yet reviewed.";
  }

  /** A group's beats one by one, the least sure first, under the strip. */
  function open({ members }, title) {
    const where = make("output");
    let place = 0;
    const go = (to) => {
      place = Math.min(Math.max(to, 0), members.length - 1);
      list.reach(place);
      where.textContent = `${count(place + 1)} of ${count(members.length)}`;
      viewer.choose(members[place].sample);
      const item = list.items[place];
      item.parentNode.scrollLeft = item.offsetLeft - item.parentNode.offsetLeft - item.parentNode.clientWidth / 3;
    };
    const select = (to) =>
      viewer.pick(members.slice(Math.min(place, to), Math.max(place, to) + 1).map((beat) => beat.sample));
    const toggle = ({ sample }, picked = viewer.picked()) =>
      viewer.pick(picked.includes(sample) ? picked.filter((one) => one !== sample) : [...picked, sample]);
    const list = paged(
      members,
      (beat, i) =>
        button([drawn("member", { waves: wavesOf(beat.sample, 1.3, 1.1) }, 200), make("span")], (event) =>
          event.shiftKey ? select(i) : event.ctrlKey || event.metaKey ? toggle(beat) : go(i),
        ),
      PAGE,
      "members",
    );
    marking = () => {
      const picked = new Set(viewer.picked());
      [...list.items].forEach((item, i) => {
        const { sample, person, model, sure } = members[i];
        item.ariaPressed = picked.has(sample);
        item.lastChild.textContent = person ? `${person}, by a person` : `${model}, ${Math.min(sure, 99)}% sure`;
        item.ariaLabel = `Beat at ${clock(sample / fs)}: ${item.lastChild.textContent}`;
      });
    };
    list.addEventListener("click", marking);
    const panel = make(
      "div",
      { className: "opened", role: "group", ariaLabel: title },
      make(
        "div",
        { className: "controls" },
        make("b", {}, title),
        button("← Previous", () => go(place - 1)),
        where,
        button("Next →", () => go(place + 1)),
        button("Select up to here", () => select(0)),
        button("Select all", () => viewer.pick(members.map((beat) => beat.sample))),
        button("Close", () => {
          viewer.open();
          document.getElementById(title).focus();
        }),
      ),
      list,
    );
    viewer.open(Object.assign(panel, { step: (direction) => go(place + direction) }));
    go(0);
    viewer.reveal();
  }

  const cards = recording.groups.map((group, number) => {
    const { members, prototype } = group,
      title = `Group ${number + 1}`,
      state = make("p", { className: "aside" });
    const some = (most) => members.filter((_, i) => i % Math.ceil(members.length / most) === 0);
    const earliness = some(200)
        .map((beat) => recording.earliness(beat.sample))
        .filter(Boolean)
        .sort((a, b) => a - b),
      early = 1 - earliness[earliness.length >> 1];
    const timing =
      early < -1
        ? "after a long gap"
        : Math.abs(early) >= 0.1
          ? `${Math.round(Math.abs(early) * 100)}% ${early > 0 ? "early" : "late"}`
          : earliness.length
            ? "on time"
            : "";
    const traced = members.filter(
        ({ sample }) =>
          leads[0].holds(Math.max(sample - fs, 0) / leads[0].step) &&
          leads[0].holds(Math.min((sample + fs) / leads[0].step, leads[0].length - 1)),
      ),
      every = Math.ceil(traced.length / OVERLAID);
    const labels = Object.keys(NAMES).map((label) =>
      button(
        label === "artefact" ? "×" : label,
        () =>
          recording.relabel(
            members.map((beat) => beat.sample),
            label,
            "group",
          ),
        { ariaLabel: `Label all of group ${number + 1} as ${NAMES[label].toLowerCase()}`, title: NAMES[label] },
      ),
    );
    const overlaid = traced.filter((_, i) => i % every === 0).map((beat) => wavesOf(beat.sample, 0.9, 0.7)),
      name = `${count(members.length)} ${NAMES[members[0].model].toLowerCase()}`;
    const check = button(
      "Checked",
      () => recording.correct(`checking group ${number + 1}`, [["checked", members[0].sample, null, ""]]),
      { ariaLabel: `Mark group ${number + 1} as checked` },
    );
    const node = make(
      "article",
      { className: "card" },
      make(
        "h3",
        {},
        name,
        make("span", { className: "aside" }, ` ${[timing, `group ${number + 1}`].filter(Boolean).join(" · ")}`),
      ),
      figure("group", () => ({ prototype: byId.get(prototype), members: overlaid })),
      make("div", { className: "chips" }, labels),
      make(
        "div",
        { className: "controls" },
        button(`Step through ${counted(members.length, "beat")}`, () => open(group, title), { id: title }),
        check,
        state,
      ),
    );
    const small = drawn("group", { members: overlaid.filter((_, i) => i % 3 === 0) }, 200);
    return {
      node,
      update() {
        fill(state, told(members));
        check.disabled = recording.isChecked(members[0].sample);
      },
      printed: () => make("div", {}, small, make("b", {}, name), ` ${timing}`, aside(told(members))),
    };
  });

  return {
    node: cards.length
      ? make(
          "div",
          { className: "cards" },
          cards.map((card) => card.node),
        )
      : aside("There are no beats."),
    update() {
      for (const card of cards) card.update();
    },
    printed: () =>
      make(
        "div",
        { className: "small-groups" },
        cards.map((card) => card.printed()),
      ),
    mark: () => marking(),
  };
};
