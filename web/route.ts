import { useLayoutEffect, useState } from "preact/hooks";

// A tool takes a blank id for none, and would answer another question.
const AN_ID = /^(?!null$)[^\s\p{C}]{1,200}$/u;

/** Where the person is, as the parts of the address after its `#`. Undefined for an address that is broken. */
export function useRoute(): string[] | undefined {
  const [hash, setHash] = useState(location.hash);
  // A plain effect waits for the first paint, and would miss a change before it.
  useLayoutEffect(() => addEventListener("hashchange", () => setHash(location.hash)), []);
  try {
    const [path = ""] = hash.split("?");
    const parts = path.startsWith("#/") ? path.slice(2).split("/").map(decodeURIComponent) : [];
    return parts[1] && !AN_ID.test(parts[1]) ? undefined : parts;
  } catch {
    return undefined;
  }
}

export function linkTo(...parts: string[]): string {
  return `#/${parts.map((part) => encodeURIComponent(part.toWellFormed())).join("/")}`;
}

export function goTo(...parts: string[]): void {
  location.hash = linkTo(...parts);
}
