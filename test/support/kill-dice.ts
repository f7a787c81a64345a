import { hash } from "node:crypto";

/** The same seed gives the same throws. */
export class Dice {
  thrown = 0;

  constructor(seed) {
    this.seed = seed;
  }

  fraction() {
    return hash("sha256", `${this.seed} ${this.thrown++}`, "buffer").readUInt32BE() / 2 ** 32;
  }

  below(bound) {
    return Math.floor(this.fraction() * bound);
  }

  pick(choices) {
    return choices[this.below(choices.length)];
  }
}
