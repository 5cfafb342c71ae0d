import { Role } from '../../room/core/Message';
import { type Frame, readFrame } from '../../room/core/wire/frame';
import type { Ping } from '../../room/core/wire/ping';
import { Reader, Writer } from '../../room/core/wire/protobuf';
import { PacketField, wrap } from '../../room/core/wire/stamp';
import { UserField, writeUserPacket } from '../../room/core/wire/userPacket';
import type { Incoming } from '../../room/session/ports';

const ENCRYPTED_FIELD = 18 as PacketField;

/** A DataPacket as the server and its receivers see it. */
export interface Packet extends Incoming {
  /** The serial number of the message that it carries. Unset for a control packet. */
  id?: number;
  destinations: string[];
  /** The node that its sender's path led to. */
  node?: number;
}

export function userPacket(id: number, size: number, destinations: string[]) {
  const payload = new Uint8Array(4 + size);
  new DataView(payload.buffer).setUint32(0, id, true);
  return writeUserPacket({ payload, participantIdentity: '' }, destinations);
}

/** Stands for encryption: the server cannot read the destinations inside. */
export function seal(plain: Uint8Array) {
  const { id, digest = 0 } = parse(plain);
  const sealed = new Writer().uint(1, id! + 1).uint(2, digest + 1);
  return wrap(ENCRYPTED_FIELD, sealed.string(3, ' '.repeat(plain.length)));
}

export function packetOf(fields: Partial<Packet>): Packet {
  const flags = { isOnBehalf: false, isEncrypted: false, isAbort: false, needsSender: false };
  return {
    role: Role.Whole,
    size: 50,
    destinations: [],
    sequence: 0,
    identity: '',
    sid: '',
    ...flags,
    ...fields,
  };
}

export function parse(bytes: Uint8Array): Packet {
  const outer: string[] = [];
  const inner: string[] = [];
  let id: number | undefined;
  let digest: number | undefined;
  let frame: Frame | undefined;
  let ping: Ping | undefined;
  let sequence = 0;
  let isEncrypted = false;
  let streamId: string | undefined;
  for (const reader = new Reader(bytes); reader.more;) {
    const field = Math.floor(reader.varint() / 8);
    if (field === PacketField.Sequence) sequence = reader.varint();
    else if (field === PacketField.Destination) outer.push(reader.string());
    else if (field === PacketField.Digest) digest = reader.fixed32();
    else if (field === PacketField.Frame) frame = readFrame(reader.nested());
    else if (field === PacketField.Trailer) {
      const trailer = reader.nested();
      if (trailer.more && trailer.varint()) streamId = trailer.string();
    } else if (field === PacketField.User) {
      for (const user = reader.nested(); user.more;) {
        if (Math.floor(user.varint() / 8) === UserField.Payload) id = user.nested().fixed32();
        else inner.push(user.string());
      }
    } else {
      const content = reader.nested();
      content.varint();
      isEncrypted = field === ENCRYPTED_FIELD;
      if (isEncrypted) [id, , digest] = [0, 1, 2].map(() => content.varint() - 1);
      else ping = { id: content.string(), isAnswer: field !== PacketField.RpcRequest };
    }
  }
  // As at the server, the outer list wins.
  const destinations = outer.length ? outer : inner;
  const needsSender = id !== undefined;
  return packetOf({
    size: bytes.length,
    id,
    digest,
    destinations,
    sequence,
    frame,
    ping,
    isEncrypted,
    streamId,
    role: streamId ? Role.Trailer : Role.Whole,
    isAbort: !!streamId,
    needsSender,
  });
}
