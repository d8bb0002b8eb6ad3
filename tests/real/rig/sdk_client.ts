// Connects with an official TypeScript SDK, lists the tools, makes some calls, and prints all that as JSON.
// Usage: node sdk_client.ts v1|v2-legacy|v2-modern URL '[{"name": …, "arguments": …}]'

import { type Call, connect } from "./sdk_session.ts";

const [kind, url, calls] = process.argv.slice(2);
if (!kind || !url || !calls) throw new Error("expected a kind of client, a URL and a list of calls");

const [session, revision] = await connect(kind, new URL(url));
const { tools } = await session.listTools();
const results: unknown[] = [];
for (const call of JSON.parse(calls) as Call[]) {
  results.push(await session.callTool(call));
}
await session.close();
console.log(JSON.stringify({ revision, tools: tools.map((tool) => tool.name), results }));
