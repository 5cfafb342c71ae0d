import { type Message, completes } from '../Message';
import { type Frame, Kind } from '../wire/frame';

/**
 * Stamps the last packet of an RPC request with the time of this write and the caller's deadline,
 * both by the callee's clock. If we do not know that clock yet, `at` is 1 with no deadline: a fork
 * then asks for the packet again, and its Ask carries its clock.
 */
export function stampDeadline(frame: Frame, message: Message, now: number): Frame {
  const { origin, content, audience } = message;
  if (origin.deadline === undefined || frame.kind !== Kind.Data) return frame;
  const [callee] = audience;
  if (!completes(content!) || !(callee?.clock || callee?.present)) return frame;
  return { ...frame, at: callee.clockAt(now) ?? 1, deadline: callee.clockAt(origin.deadline) };
}
