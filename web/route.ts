import { useLayoutEffect, useState } from "preact/hooks";

/** Where the person is, as the parts of the address after its `#`. */
export function useRoute(): string[] {
  const [hash, setHash] = useState(location.hash);
  // A plain effect waits for the first paint, and would miss a change before it.
  useLayoutEffect(() => addEventListener("hashchange", () => setHash(location.hash)), []);
  try {
    return hash.startsWith("#/") ? hash.slice(2).split("/").map(decodeURIComponent) : [];
  } catch {
    return [];
  }
}

export function linkTo(...parts: string[]): string {
  return `#/${parts.map((part) => encodeURIComponent(part.toWellFormed())).join("/")}`;
}

export function goTo(...parts: string[]): void {
  location.hash = linkTo(...parts);
}
