/** The demo's made-up project: a table of taxi trips, and a module with a failing test. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";

export const ROWS = 20_000;

export const PRICES = `def price(km):
    return int(3 + 1.25 * km)
`;

const TEST = `from prices import price

assert price(2) == 5.5, price(2)
assert price(1) == 4.25, price(1)
print("passed")
`;

export interface Trip {
  km: number;
  fare: number;
}

/** Returns the trips that have a fare, against which the demo checks the session's numbers. */
export function writeProject(project: string): Trip[] {
  const trips = Array.from({ length: ROWS }, (_, row) => {
    const km = 1 + ((row * 7) % 30);
    return { km, fare: row % 97 === 0 ? 0 : 3 + km + (row % 11) };
  });
  const lines = trips.map(({ km, fare }) => `${km},${fare || ""}\n`);
  writeFileSync(join(project, "trips.csv"), `km,fare\n${lines.join("")}`);
  writeFileSync(join(project, "prices.py"), PRICES);
  writeFileSync(join(project, "test_prices.py"), TEST);
  return trips.filter(({ fare }) => fare > 0);
}
