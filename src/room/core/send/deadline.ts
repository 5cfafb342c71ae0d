import { type Message, completes } from '../Message';
import { type Frame, Kind } from '../wire/frame';

/**
 * Puts on the packet that completes a request when it was written and when its caller gives up, by
 * the callee's own clock. If we have not seen that clock, a fork asks for the packet and so shows it.
 */
export function stampDeadline(frame: Frame, message: Message, now: number): Frame {
  const { origin, content, audience } = message;
  if (origin.deadline === undefined || frame.kind !== Kind.Data) return frame;
  const [callee] = audience;
  if (!completes(content!) || !(callee?.clock || callee?.present)) return frame;
  return { ...frame, at: callee.clockAt(now) ?? 1, deadline: callee.clockAt(origin.deadline) };
}
