// Prints the names in each list that an official TypeScript SDK reads from an endpoint.
// Usage: node sdk_lists.ts v1|v2-legacy|v2-modern URL

import { connect } from "./sdk_session.ts";

const [kind, url] = process.argv.slice(2);
if (!kind || !url) throw new Error("expected a kind of client and a URL");

const [session] = await connect(kind, new URL(url));
const lists = {
  tools: (await session.listTools()).tools,
  prompts: (await session.listPrompts()).prompts,
  resources: (await session.listResources()).resources,
  resourceTemplates: (await session.listResourceTemplates()).resourceTemplates,
};
await session.close();
const names = Object.entries(lists).map(([key, items]) => [key, items.map((item) => item.name)]);
console.log(JSON.stringify(Object.fromEntries(names)));
