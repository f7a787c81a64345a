import { beforeEach } from "vitest";
import { needs } from "../programs.ts";

beforeEach((context) => needs(context, "standIn"));
