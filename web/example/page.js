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

async function explain() {
  const text = field.value;
  const began = performance.now();
  const [explanation] = text.trim() ? await model.explain([text]) : [];
  if (text !== field.value) return;
  Object.assign(picture, { input: text, explanation });
  status.textContent = explanation ? `Explained in ${Math.round(performance.now() - began)} ms.` : "Ready.";
}

field.addEventListener("input", explain);
await explain();
