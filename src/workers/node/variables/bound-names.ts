import type { AnyNode } from "acorn";

export function namesBoundBy(pattern: AnyNode | null): string[] {
  if (pattern?.type === "Identifier") return [pattern.name];
  if (pattern?.type === "ArrayPattern") return pattern.elements.flatMap(namesBoundBy);
  if (pattern?.type === "ObjectPattern") return pattern.properties.flatMap(namesBoundBy);
  if (pattern?.type === "Property") return namesBoundBy(pattern.value);
  if (pattern?.type === "RestElement") return namesBoundBy(pattern.argument);
  return pattern?.type === "AssignmentPattern" ? namesBoundBy(pattern.left) : [];
}
