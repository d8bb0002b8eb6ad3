// A connection through either version of the official TypeScript SDK.

export type Call = { name: string; arguments: Record<string, unknown> };

interface Session {
  listTools(): Promise<{ tools: { name: string }[] }>;
  listPrompts(): Promise<{ prompts: { name: string }[] }>;
  listResources(): Promise<{ resources: { name: string }[] }>;
  listResourceTemplates(): Promise<{ resourceTemplates: { name: string }[] }>;
  callTool(call: Call): Promise<unknown>;
  close(): Promise<void>;
}

const identity = { name: "toolgate-tests", version: "1" };

export async function connect(kind: string, url: URL): Promise<[Session, string | undefined]> {
  if (kind === "v1") {
    const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
    const { StreamableHTTPClientTransport } = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
    const client = new Client(identity);
    const transport = new StreamableHTTPClientTransport(url);
    await client.connect(transport);
    return [client, transport.protocolVersion];
  }
  const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
  const client = new Client(identity, kind === "v2-modern" ? { versionNegotiation: { mode: "auto" } } : {});
  await client.connect(new StreamableHTTPClientTransport(url));
  return [client, client.getNegotiatedProtocolVersion()];
}
