import { useState } from "preact/hooks";

/** A choice that lasts as long as the browser's tab, through reloads and other views. */
export function useKept<Text extends string = string>(
  name: string,
  usual: NoInfer<Text>,
): [Text, (value: Text) => void] {
  const key = `sessionwell-chats-${name}`;
  const [value, setValue] = useState(() => (sessionStorage.getItem(key) as Text | null) ?? usual);
  function keep(next: Text): void {
    setValue(next);
    sessionStorage.setItem(key, next);
  }
  return [value, keep];
}
