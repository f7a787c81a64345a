/** The tools that only the page calls. They cut nothing to fit, and say nothing that is meant for a model. */
import { defineTool } from "../../core/tool.ts";
import {
  claudeCodeSessionId,
  itemsInput,
  itemsPage,
  listedForPerson,
  listInput,
  readByPerson,
} from "./rows/shapes.ts";

const listChats = defineTool({
  name: "chat_list",
  title: "List or search the chats",
  description: "Give a page of chats, how many there are in all, and what the list may lack.",
  effect: { readOnly: true },
  input: listInput,
  output: listedForPerson,
  async run({ watch }, call, input) {
    const { totals, reply_lines, ...listed } = await watch.listInFull(call, input, true);
    return listed;
  },
});

const readChat = defineTool({
  name: "chat_read",
  title: "Read a chat's state",
  description: "Give a chat's row, last reply and todos, or say that it was removed.",
  effect: { readOnly: true },
  input: { claude_code_session_id: claudeCodeSessionId },
  output: readByPerson,
  run: ({ watch }, call, input) => watch.read(call, input.claude_code_session_id),
});

const chatItems = defineTool({
  name: "chat_items",
  title: "Read what a chat said and did",
  description: "Give a page of a chat's prompts, replies and commands, or of its files or subagents.",
  effect: { readOnly: true },
  input: itemsInput,
  output: itemsPage,
  run: ({ watch }, call, input) => watch.items(call, input),
});

export const chatPageTools = [listChats, readChat, chatItems];
