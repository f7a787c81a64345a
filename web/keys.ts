/** What Tab and Enter do not give: `/` for the search, the arrows within a list, and Escape for the way back. */
export function onKey(event: KeyboardEvent): void {
  const target = event.target as HTMLElement;
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  const isTyping = target.matches("input, select");
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const stops = [...document.querySelectorAll<HTMLElement>("[type=search], .row")];
  if (event.key === "/" && !isTyping) document.querySelector<HTMLElement>("[type=search]")?.focus();
  else if (step && stops.includes(target)) stops[stops.indexOf(target) + step]?.focus();
  else if (event.key === "Escape" && !isTyping) document.querySelector<HTMLElement>(".back")?.click();
  else return;
  event.preventDefault();
}
