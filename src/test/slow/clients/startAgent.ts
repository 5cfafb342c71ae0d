import type { Server } from '../../bed';
import { ForeignClient } from './ForeignClient';
import { onRtcNode } from './programs';

export interface AgentSettings {
  /** Turns E2EE on. */
  key?: string;
  /** Publishes a steady tone. */
  voice?: boolean;
}

/** Puts ./node/agent.mjs in a room, with the identity `agent`. */
export async function startAgent(server: Server, room: string, settings: AgentSettings = {}) {
  const agent = new ForeignClient([
    ...onRtcNode('agent.mjs'),
    JSON.stringify(settings),
    server.url,
    await server.token(room, 'agent', { canUpdateOwnMetadata: true }, 'agent'),
  ]);
  await agent.reported('connected');
  return agent;
}

export async function say(agent: ForeignClient, text: string) {
  agent.command('say', text);
  await agent.reported('said', text);
}
