/**
 * How checkpoints share their bytes. A checkpoint's list names pieces, whose bytes in that order are its variables.
 * In a session the pieces lie in `pieces/`. In a snapshot, and while one is restored, they lie beside the list.
 */
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { unless } from "../core/errors.ts";
import { MB } from "../core/text.ts";
import { PIECE_LIST_SUFFIX, type Piece, parsePieceList } from "../workers/protocol.ts";

export const PIECES_FOLDER = "pieces";
/** The worker's own file. With a list, it is only a header. */
export const DATA = "data";
export const PIECE_LIST = DATA + PIECE_LIST_SUFFIX;
export const SUMMARY = "summary.json";
export const CHECKPOINT_FILES = [DATA, PIECE_LIST, SUMMARY];
/** A list of this size stands for a terabyte. */
export const LARGEST_LIST = 256 * MB;

/** A piece's name is its CRC-32, by which it is found and checked quickly, and its SHA-256, which makes it unique. */
export function isPieceName(name: string): boolean {
  return /^[\da-f]{8}-[\da-f]{64}$/.test(name);
}

export function piecesIn(list: string): Piece[] {
  return parsePieceList(list).filter(({ name }) => isPieceName(name));
}

/** Empty for a checkpoint that is one file, as the shell's and those of release 0.1.0 are. */
export function piecesOf(checkpoint: string): Piece[] {
  return piecesIn(listOf(checkpoint));
}

/** For each checkpoint, the pieces that none before it has. Lists are mostly alike, so only new lines are parsed. */
export function* piecesAddedBy(checkpoints: string[]): Generator<Piece[]> {
  const seen = new Set<string>();
  for (const checkpoint of checkpoints) {
    const lines = listOf(checkpoint).split("\n");
    yield piecesIn(lines.filter((line) => !seen.has(line) && seen.add(line)).join("\n"));
  }
}

function listOf(checkpoint: string): string {
  const path = join(checkpoint, PIECE_LIST);
  const read = () => (statSync(path).size > LARGEST_LIST ? "" : readFileSync(path, "latin1"));
  return unless(["ENOENT", "ENOTDIR"], read) ?? "";
}

/** Where the files of a session's checkpoint lie: each folder, with the names in it. */
export function filesOf(checkpoint: string): [folder: string, names: string[]][] {
  const pieces = [...new Set(piecesOf(checkpoint).map(({ name }) => name))].sort();
  const own: [string, string[]] = [checkpoint, CHECKPOINT_FILES];
  return pieces.length > 0 ? [[join(checkpoint, "../..", PIECES_FOLDER), pieces], own] : [own];
}
