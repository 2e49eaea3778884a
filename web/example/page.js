import { load } from "protoserve";
import "protoserve/component";

const field = document.querySelector("textarea");
const status = document.querySelector("[role=status]");
const picture = document.querySelector("protoserve-explanation");

const model = await load("/bundle").catch((error) => {
  status.textContent = error.message;
  throw error;
});
picture.prototypes = model.prototypes;

const takesText = model.manifest.input.kind === "words";
if (!takesText) Object.assign(field, { ariaLabel: "Series", placeholder: "Numbers, with one line for each channel." });

/** Commas or spaces part the numbers, and an empty place is a missing one. */
function seriesIn(text) {
  const numberIn = (cell) => {
    if (Number.isNaN(Number(cell))) throw new Error(`“${cell}” is no number. Correct it, or take it out.`);
    return cell ? Number(cell) : null;
  };
  return text
    .trim()
    .split("\n")
    .map((line) =>
      line
        .trim()
        .split(/ *[,\t] *| +/)
        .map(numberIn),
    );
}

async function explain() {
  const text = field.value;
  const began = performance.now();
  let input, explanation, words;
  try {
    if (text.trim()) {
      input = takesText ? text : seriesIn(text);
      [explanation] = await model.explain([input]);
    }
    words = explanation ? `Explained in ${Math.round(performance.now() - began)} ms.` : "Ready.";
  } catch (error) {
    words = error.message;
  }
  if (text !== field.value) return;
  Object.assign(picture, { input, explanation });
  status.textContent = words;
}

field.addEventListener("input", explain);
await explain();
