import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/target/", "**/.venv/"] },
  js.configs.recommended,
  { ignores: ["host/api/console/"], languageOptions: { globals: globals.node } },
  { files: ["host/api/console/**", "tests/console/**"], languageOptions: { globals: globals.browser } },
];
