import { eachMatch, endOf, type Rule } from "./rule.ts";
import { looksLikePassword, report, valueAt } from "./values.ts";

/** Calls whose second argument is a password or a signing key, found from the comma, which is quicker. */
const UP_TO_SECOND_ARGUMENT =
  /, ?(?=["'])(?<=(?:login|authenticate|Credentials?|jwt\.(?:sign|verify|encode|decode))\((?:\{[^{}\n]{0,120}\}|[^,()\n]{1,80}), ?)/g;

export const findCallArguments: Rule = (text, found) => {
  eachMatch(UP_TO_SECOND_ARGUMENT, text, (call) => {
    const value = valueAt(text, endOf(call));
    if (value && looksLikePassword(value.text)) report(text, value, "credential", found);
  });
};
