import type { TransportSample } from '../../core/events';
import type PCTransport from '../../PCTransport';
import type StockRTCEngine from '../../StockRTCEngine';
import type { InboundStats } from '../../reconnect/Liveness';

export const requiredTransports = ({ pcManager }: StockRTCEngine): PCTransport[] =>
  pcManager?.['requiredTransports'] ?? [];

/** Empty if the transport is closed or `getStats()` fails. */
async function statsOf(transport: PCTransport): Promise<RTCStats[]> {
  const all: RTCStats[] = [];
  (await transport.getStats()?.catch(() => undefined))?.forEach((stats) => all.push(stats));
  return all;
}

const pairsIn = (all: RTCStats[]): RTCIceCandidatePairStats[] =>
  all.filter(({ type }) => type === 'candidate-pair') as RTCIceCandidatePairStats[];

function sum(values: Array<number | undefined>): number | undefined {
  const known = values.filter((value) => value !== undefined);
  return known.length ? known.reduce((a, b) => a + b) : undefined;
}

function roundTripOf(pairs: RTCIceCandidatePairStats[]): number | undefined {
  const seconds = Math.max(0, ...pairs.map((pair) => pair.currentRoundTripTime ?? 0));
  return seconds ? Math.round(1000 * seconds) : undefined;
}

export async function sampleTransport(transport: PCTransport): Promise<TransportSample> {
  const all = await statsOf(transport);
  const pairs = pairsIn(all).filter(({ nominated }) => nominated);
  const media = all.filter(({ type }) => type === 'outbound-rtp') as RTCOutboundRtpStreamStats[];
  const mediaBytes = sum(media.map((each) => sum([each.bytesSent, each.headerBytesSent]))) ?? 0;
  const bytes = sum(pairs.map(({ bytesSent }) => bytesSent));
  return {
    answers: sum(pairs.map(({ responsesReceived }) => responsesReceived)),
    bytesSent: bytes === undefined ? undefined : bytes - mediaBytes,
    roundTrip: roundTripOf(pairs),
  };
}

export async function inboundStatsOf(transports: PCTransport[]): Promise<InboundStats> {
  const reports = await Promise.all(transports.map(statsOf));
  const pairs = pairsIn(([] as RTCStats[]).concat(...reports));
  const idle = pairs
    .filter((pair) => pair.lastPacketReceivedTimestamp)
    .map((pair) => pair.timestamp - pair.lastPacketReceivedTimestamp!);
  return {
    bytes: sum(pairs.map(({ bytesReceived }) => bytesReceived)) ?? 0,
    answers: sum(pairs.map(({ responsesReceived }) => responsesReceived)) ?? 0,
    idle: idle.length ? Math.min(...idle) : undefined,
    roundTrip: roundTripOf(pairs.filter(({ nominated }) => nominated)),
  };
}

/** How many ICE checks the server has answered on each path, where the platform says. */
export async function answersByPath(transport: PCTransport): Promise<Map<string, number>> {
  const pairs = pairsIn(await statsOf(transport));
  const counted = pairs.filter(({ responsesReceived }) => responsesReceived !== undefined);
  return new Map(counted.map(({ id, responsesReceived }) => [id, responsesReceived!]));
}
