// What the page and its server say to each other.

export const BUILDS = ['stock', 'fork'] as const;
export type Build = (typeof BUILDS)[number];

export const ENDS = ['sender', 'receiver'] as const;
export type End = (typeof ENDS)[number];

/** Whose network a fault can hit. */
export const TARGETS = [...ENDS, 'caller'] as const;
export type Target = (typeof TARGETS)[number];

export const LINK_ACTIONS = ['drop-signalling', 'switchPath', 'cut', 'restore'] as const;
export type LinkAction = (typeof LINK_ACTIONS)[number];

/** All that a participant needs to join. */
export interface Ticket {
  identity: string;
  url: string;
  token: string;
  serverPort: number;
  relayPort: number;
}

export type Tickets = Record<Build, Ticket>;

/** One open page: for each build, a room with a sender and a receiver, and a call with an agent. */
export type Visit = { id: string } & Record<Target, Tickets>;

/** What an agent tells the page by HTTP, since the call itself may be cut. */
export type Report = { build: Build } & (
  | { kind: 'line'; n: number; text: string }
  | { kind: 'presence'; isAway: boolean }
  | { kind: 'output'; isPaused: boolean }
);

export const SPEECH_ACTIONS = ['play', 'pause'] as const;
export type SpeechAction = (typeof SPEECH_ACTIONS)[number];
