// Paths are from the repository's root, since the report's scripts lie outside this package.
import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";
import pages from "./tsconfig.pages.json" with { type: "json" };

const scripts = pages.files.filter((file) => file.endsWith(".js")).map((file) => file.replace("../", ""));

export default typescript.config(
  {
    ignores: [
      "**/*",
      "!web",
      "!web/src",
      "!web/src/*",
      "!web/example",
      "!web/example/*",
      "!protoserve",
      "!protoserve/**/",
      ...scripts.map((file) => `!${file}`),
    ],
  },
  { files: ["web/src/*.ts"], extends: [js.configs.recommended, typescript.configs.recommended] },
  { files: ["web/example/*.js"], extends: [js.configs.recommended], languageOptions: { globals: globals.browser } },
  {
    files: scripts,
    extends: [js.configs.recommended],
    languageOptions: {
      sourceType: "script",
      globals: { ...globals.browser, protoserve: "readonly", protoserveReport: "readonly" },
    },
  },
);
