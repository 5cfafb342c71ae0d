import { BinaryWriter, ScalarType, WireType, proto3 } from '@bufbuild/protobuf';
import { DataPacket, EncryptedPacketPayload, UserPacket } from '@livekit/protocol';
import { expect } from 'chai';
import fc from 'fast-check';
import { MAX_RANGES } from '../../room/core/wire/Ranges';
import { Kind, MAX_SIDS, MAX_TAGS, readFrame } from '../../room/core/wire/frame';
import { hashMessageId } from '../../room/core/wire/messageId';
import { PING_PREFIX, writePing, writePingAnswer } from '../../room/core/wire/ping';
import { Reader } from '../../room/core/wire/protobuf';
import { CARRIER, frameSize, stamp } from '../../room/core/wire/stamp';
import { writeUserPacket } from '../../room/core/wire/userPacket';
import { blankDataPacket, blankUserPacket } from '../../room/livekit/codec/blank';
import { readPacket } from '../../room/livekit/codec/incoming';
import { toContent } from '../../room/livekit/codec/outgoing';

const FRAME_FIELD = 50001;
const RUNS = { numRuns: 2000, seed: 1 };
const { UINT32, UINT64, FIXED32, STRING } = ScalarType;

/** The schema of docs/wire-format.md, for the reference implementation. */
const ReferenceFrame = proto3.makeMessageType<any>(
  'Frame',
  (
    [
      ['version', UINT32],
      ['kind', UINT32],
      ['epoch', FIXED32],
      ['n', UINT64],
      ['skip', UINT64],
      ['run', UINT64],
      ['to', FIXED32],
      ['key', FIXED32],
      ['from', UINT64],
      ['lost', UINT64],
      ['until', UINT64],
      ['tags', FIXED32, true],
      ['sids', STRING, true],
      ['holes', UINT64, true],
      ['exact', UINT32],
      ['round', UINT64],
      ['id', UINT64],
      ['part', UINT32],
      ['dropped', UINT64, true],
      ['waiting', UINT64, true],
      ['clock', UINT64],
      ['at', UINT64],
      ['deadline', UINT64],
    ] as const
  ).map(([name, T, repeated], i) => ({ no: i + 1, name, kind: 'scalar' as const, T, repeated })),
);
const reference = (fields: any) => {
  const exact = +[Kind.Ask, Kind.Ack].includes(fields.kind);
  return new ReferenceFrame({ version: 1, exact, ...fields }).toBinary();
};
const decode = (bytes: Uint8Array) => readFrame(new Reader(bytes));

const text = fc.oneof(
  fc.string({ maxLength: 200 }),
  fc.string({ unit: 'grapheme' }),
  fc.constant('\ufeffbom'),
);
const uint32 = fc.integer({ min: 1, max: 2 ** 32 - 1 });
const count = fc.oneof(fc.integer({ min: 1, max: 300 }), fc.integer({ min: 1, max: 2 ** 52 }));
const ranges = fc.array(count, { minLength: 1, maxLength: 2 * MAX_RANGES });
const frames = fc
  .record(
    {
      kind: fc.nat(Kind.Bye),
      epoch: uint32,
      n: count,
      skip: count,
      run: count,
      to: uint32,
      key: uint32,
      from: count,
      lost: count,
      until: count,
      holes: ranges,
      dropped: ranges,
      waiting: ranges,
      clock: count,
      at: count,
      deadline: count,
      round: count,
      id: count,
      part: uint32,
      tags: fc.array(uint32, { minLength: 1, maxLength: 50 }),
      sids: fc.array(fc.string({ maxLength: 20 }), { minLength: 1, maxLength: MAX_SIDS }),
    },
    { requiredKeys: ['kind', 'epoch', 'n'], noNullPrototype: true },
  )
  .filter(({ n, skip = 0 }) => skip < n);
const users = fc.record({
  payload: fc.uint8Array({ maxLength: 300, size: 'max' }),
  participantIdentity: text,
  destinationIdentities: fc.array(text, { maxLength: 4 }),
  topic: fc.option(text, { nil: undefined }),
});

describe('the hand-written codec', () => {
  it('makes blank packets that equal what the constructors make', () => {
    expect(blankDataPacket()).to.eql(new DataPacket()).and.be.instanceOf(DataPacket);
    expect(blankUserPacket()).to.eql(new UserPacket()).and.be.instanceOf(UserPacket);
  });

  it('writes a user packet byte for byte as @bufbuild/protobuf does', () => {
    fc.assert(
      fc.property(users, (user) => {
        const expected = new DataPacket({ value: { case: 'user', value: new UserPacket(user) } });
        expect(writeUserPacket(user, user.destinationIdentities)).to.eql(expected.toBinary());
      }),
      RUNS,
    );
  });

  it('reads a packet as @bufbuild/protobuf does', () => {
    const packets = fc.record({
      kind: fc.nat(1),
      participantIdentity: text,
      participantSid: text,
      destinationIdentities: fc.array(text, { maxLength: 3 }),
      sequence: uint32,
      value: fc.oneof(
        fc
          .tuple(users, text, fc.option(text, { nil: undefined }))
          .map(([user, participantSid, id]) => ({
            case: 'user' as const,
            value: { ...user, participantSid, id },
          })),
        text.map((digit) => ({ case: 'sipDtmf' as const, value: { digit } })),
      ),
    });
    fc.assert(
      fc.property(packets, (fields) => {
        const bytes = new DataPacket(fields).toBinary();
        const expected = DataPacket.fromBinary(bytes);
        // As upstream, for old servers.
        if (expected.value.case === 'user')
          expected.participantIdentity ||= expected.value.value.participantIdentity;
        expect(readPacket(bytes).packet).to.eql(expected);
      }),
      RUNS,
    );
  });

  it('stamps destinations, sequence and frame so that @bufbuild/protobuf reads them', () => {
    fc.assert(
      fc.property(frames, fc.array(fc.string()), uint32, (frame, destinations, sequence) => {
        const bytes = stamp(CARRIER, destinations, sequence, frame);
        const packet = DataPacket.fromBinary(bytes);
        const [unknown] = proto3.bin.listUnknownFields(packet);
        expect(packet).to.deep.include({ destinationIdentities: destinations, sequence });
        expect(packet.value.case).to.equal('streamTrailer');
        expect(unknown.no).to.equal(FRAME_FIELD);
        expect(new Reader(unknown.data).bytes()).to.eql(reference(frame));
        expect(readPacket(bytes).frame).to.eql(frame);
        expect(bytes.length - stamp(CARRIER, destinations, sequence, undefined).length).to.equal(
          frameSize(frame),
        );
      }),
      RUNS,
    );
  });

  it('gives the E2EE worker what upstream gives it, for every kind of packet', () => {
    for (const { localName } of DataPacket.fields.list().filter(({ oneof }) => oneof)) {
      const packet = new DataPacket({ value: { case: localName as 'user', value: {} } });
      const isPlain = [
        'sipDtmf',
        'metrics',
        'speaker',
        'transcription',
        'encryptedPacket',
      ].includes(localName);
      const expected = isPlain
        ? undefined
        : new EncryptedPacketPayload({ value: packet.value as any }).toBinary();
      expect(toContent(packet, true).plaintext, localName).to.eql(expected);
    }
  });

  it('writes a ping as a version 1 RPC request, and knows it and its answer again', () => {
    const id = `${PING_PREFIX}1`;
    const { packet, ping } = readPacket(writePing(id));
    expect(packet.value.value).to.include({ id, version: 1, method: 'lk.reliable.ping' });
    expect([ping, readPacket(writePingAnswer(id)).ping]).to.eql([
      { id, isAnswer: false },
      { id, isAnswer: true },
    ]);
    expect(readPacket(writePing('an RPC of the app')).ping).to.equal(undefined);
  });

  it('hashes message ids as docs/wire-format.md says, and keeps similar ones apart', () => {
    expect(hashMessageId('line-17')).to.equal(7746086794281213);
    const hashes = new Set(Array.from({ length: 200_000 }, (_, i) => hashMessageId(`line-${i}`)));
    expect(hashes.size).to.equal(200_000);
  });

  it('keeps an untagged envelope within 32 bytes for the first 2^35 packets', () => {
    const n = 2 ** 35 - 1;
    expect(
      frameSize({ kind: Kind.Data, epoch: 2 ** 32 - 1, n, skip: n - 1, run: n }),
    ).to.be.at.most(32);
  });

  it('skips unknown fields of a frame', () => {
    const extra = new BinaryWriter()
      .tag(40, WireType.LengthDelimited)
      .string('later')
      .tag(41, WireType.Bit64)
      .fixed64(7);
    const bytes = Uint8Array.of(...extra.finish(), ...reference({ epoch: 1, n: 2 }));
    expect(decode(bytes)).to.eql({ kind: Kind.Data, epoch: 1, n: 2 });
  });

  for (const [flaw, fields] of Object.entries({
    'another version': { version: 2 },
    'no version': { version: 0 },
    'an unknown kind': { kind: Kind.Bye + 1 },
    'no epoch': { epoch: 0 },
    'a skip past the start': { skip: 5 },
    'a number past 2^53': { n: 2n ** 60n },
    'too many tags': { tags: new Array(MAX_TAGS + 1).fill(1) },
    'too many holes': { holes: new Array(2 * MAX_RANGES + 1).fill(1) },
    'too many SIDs': { sids: new Array(MAX_SIDS + 1).fill('PA_a') },
    'an overlong SID': { sids: ['x'.repeat(65)] },
  })) {
    it(`ignores a frame with ${flaw}`, () => {
      expect(decode(reference({ epoch: 1, n: 5 }))).to.not.equal(undefined);
      expect(decode(reference({ epoch: 1, n: 5, ...fields }))).to.equal(undefined);
    });
  }

  it('never throws on a damaged frame, and lets through only safe numbers', () => {
    const damaged = fc
      .tuple(frames, fc.array(fc.tuple(fc.nat(), fc.nat(255))), fc.nat(3))
      .map(([frame, flips, cut]) => {
        const bytes = reference(frame);
        flips.forEach(([at, value]) => (bytes[at % bytes.length] = value));
        return bytes.subarray(0, bytes.length - cut);
      });
    fc.assert(
      fc.property(fc.oneof(damaged, fc.uint8Array()), (bytes) => {
        const { sids: _, ...numbers } = decode(bytes) ?? {};
        expect(
          Object.values(numbers)
            .flat()
            .every((value) => Number.isSafeInteger(value)),
        ).to.equal(true);
      }),
      { ...RUNS, numRuns: 10_000 },
    );
  });

  it('still delivers a packet whose frame is malformed', () => {
    const junk = new BinaryWriter()
      .tag(FRAME_FIELD, WireType.LengthDelimited)
      .bytes(Uint8Array.of(255, 255));
    const user = writeUserPacket({ payload: Uint8Array.of(7), participantIdentity: 'alice' }, []);
    const { packet, frame } = readPacket(Uint8Array.of(...user, ...junk.finish()));
    expect(frame).to.equal(undefined);
    expect((packet.value.value as UserPacket).payload).to.eql(Uint8Array.of(7));
  });
});
