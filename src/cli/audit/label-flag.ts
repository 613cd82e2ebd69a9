import { InvalidArgumentError } from "commander";
import type { LabelSelector, Requirement } from "../../api/k8s.js";
import { requirementProblem } from "../../api/selector.js";

/** Reads a selector as kubectl's `-l` takes it, such as `team=pay,tier in (web,api),!canary`. */
export function parseSelector(text: string): LabelSelector {
  // A comma within parentheses separates values, not terms.
  const matchExpressions = text.split(/,(?![^(]*\))/).map((term) => requirementOf(term.trim()));
  const [problem] = matchExpressions.flatMap((requirement) => requirementProblem(requirement) ?? []);
  if (problem) throw new InvalidArgumentError(`${problem}. Write a selector such as team=pay or "tier in (web,api)".`);
  return { matchExpressions };
}

function requirementOf(term: string): Requirement {
  const [, setKey, word, list = ""] = /^(\S+) +(in|notin) *\((.*)\)$/.exec(term) ?? [];
  if (setKey) {
    return {
      key: setKey,
      operator: word === "in" ? "In" : "NotIn",
      values: list.split(",").map((each) => each.trim()),
    };
  }
  const [, key, sign, value = ""] = /^([^\s!=]+) *(==?|!=) *(.*)$/.exec(term) ?? [];
  if (key) return { key, operator: sign === "!=" ? "NotIn" : "In", values: [value] };
  return term.startsWith("!")
    ? { key: term.slice(1).trim(), operator: "DoesNotExist" }
    : { key: term, operator: "Exists" };
}
