import type { JSX } from "preact";

interface ChoiceProps<Value extends string> {
  label: string;
  /** The words for each value. */
  of: Record<Value, string>;
  value: Value;
  onChange: (value: NoInfer<Value>) => void;
}

export function Choice<Value extends string>({
  label,
  of,
  value,
  onChange,
}: ChoiceProps<Value>): JSX.Element {
  return (
    <select
      aria-label={label}
      value={value}
      onChange={(event) => onChange(event.currentTarget.value as Value)}
    >
      {Object.entries<string>(of).map(([one, words]) => (
        <option key={one} value={one}>
          {words}
        </option>
      ))}
    </select>
  );
}
