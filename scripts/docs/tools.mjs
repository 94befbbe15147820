import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { InMemoryTransport } from "@modelcontextprotocol/sdk/inMemory.js";
import { createServer } from "../../cli/mcp/server.ts";
import { keysOf, keyTable } from "./keys.mjs";
import { page, prose } from "./markdown.mjs";

/** Asks the server as a client does, so that the page has what a model is told. */
export async function toolsPage() {
  const [near, far] = InMemoryTransport.createLinkedPair();
  const client = new Client({ name: "reference", version: "1" });
  await createServer({}).connect(far);
  await client.connect(near);
  const { tools } = await client.listTools();
  await client.close();
  return page(
    "MCP tools",
    "cli/mcp/tools/",
    "These are the words that a calling model reads. [The MCP server](../mcp.md) explains the rest.",
    tools.map(({ name, description, inputSchema }) => [
      `## ${name}`,
      prose(description),
      keyTable(keysOf(inputSchema)),
    ]),
  );
}
