import css from "@eslint/css";
import js from "@eslint/js";
import html from "@html-eslint/eslint-plugin";
import globals from "globals";

const htmlRules = Object.entries(html.configs["flat/recommended"].rules).filter(
  ([name]) => !/\/(indent|attrs-newline|element-newline)$/.test(name),
);

export default [
  { ignores: ["build/"] },
  {
    files: ["**/*.{js,mjs}"],
    rules: {
      ...js.configs.recommended.rules,
      eqeqeq: "error",
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  { files: ["**/*.mjs"], languageOptions: { globals: globals.nodeBuiltin } },
  {
    files: ["userspace/**/*.js", "test/page/*.mjs"],
    languageOptions: { globals: globals.browser },
  },
  { files: ["**/*.css"], language: "css/css", ...css.configs.recommended },
  {
    files: ["**/*.html"],
    ...html.configs["flat/recommended"],
    rules: Object.fromEntries(htmlRules),
  },
];
