import { type Content, Purpose, Role } from '../core/Message';
import { Writer } from '../core/wire/protobuf';
import { PacketField, wrap } from '../core/wire/stamp';

/** A trailer that ends the stream of this packet with an error. It says nothing worth encrypting. */
export function abortTrailer(part: Pick<Content, 'streamId' | 'destinations' | 'sentAt'>): Content {
  const { streamId = '', destinations, sentAt } = part;
  const trailer = new Writer().string(1, streamId).string(2, 'part of it could not be delivered');
  const bytes = wrap(PacketField.Trailer, trailer);
  const kind = { role: Role.Whole, purpose: Purpose.Data, isUser: false, selfAddressed: false };
  return { bytes, destinations, sentAt, ...kind };
}
