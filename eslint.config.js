import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/target/", "**/.venv/"] },
  js.configs.recommended,
  { ignores: ["host/api/console/"], languageOptions: { globals: globals.node } },
  {
    files: ["sdk/node/**/*.js"],
    languageOptions: { sourceType: "commonjs" },
    // Express tells an error handler by the number of its parameters.
    rules: { "no-unused-vars": ["error", { argsIgnorePattern: "^_" }] },
  },
  { files: ["host/api/console/**", "tests/console/**"], languageOptions: { globals: globals.browser } },
];
