/**
 * A program that the Python worker runs when it has no Pillow: `shrink-png LONGEST_SIDE MOST_BYTES <big >small`.
 * It runs inside the sandbox and under the session's limits, because the picture is untrusted.
 */
import { readFileSync } from "node:fs";
import { type ColorType, PNG } from "pngjs";

// pngjs holds four bytes a pixel, several times over.
const MOST_PIXELS = 50_000_000;
const [GREY, RGB, ALPHA] = [0, 2, 4];

const [longestSide = 0, mostBytes = 0] = process.argv.slice(2).map(Number);
const input = readFileSync(0);
if (input.readUInt32BE(16) * input.readUInt32BE(20) > MOST_PIXELS) process.exit(1);
const picture = PNG.sync.read(input);
const colorType = ((picture.color ? RGB : GREY) + (picture.alpha ? ALPHA : 0)) as ColorType;

function everyNthPixel(step: number): Buffer {
  const small = new PNG({ width: Math.ceil(picture.width / step), height: Math.ceil(picture.height / step) });
  for (let y = 0; y < small.height; y++)
    for (let x = 0; x < small.width; x++) {
      const pixel = picture.data.readUInt32LE((y * picture.width + x) * step * 4);
      small.data.writeUInt32LE(pixel, (y * small.width + x) * 4);
    }
  return PNG.sync.write(small, { colorType, filterType: 0, deflateStrategy: 0, deflateLevel: 6 });
}

let step = Math.ceil(Math.max(picture.width, picture.height) / longestSide);
let output = everyNthPixel(step);
while (output.length > mostBytes) {
  step += 1 + Math.floor(step / 4);
  output = everyNthPixel(step);
}
process.stdout.write(output);
