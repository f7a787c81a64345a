import { MB } from "../../core/text.ts";

/** The most of a file that the page holds to show it. */
export const DRAWN_BYTES = 32 * MB; // @limit pageDrawnBytes
