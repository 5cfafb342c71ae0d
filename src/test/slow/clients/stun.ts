import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { LOOPBACK } from '../../bed/ports';

// RFC 8489
const HEADER_BYTES = 20;
const BINDING_REQUEST = 0x0001;
const BINDING_SUCCESS = 0x0101;
const MAPPED_ADDRESS = 0x0020;
const IPV4 = 1;
const COOKIE = [0x21, 0x12, 0xa4, 0x42];

const uint16 = (value: number) => [value >> 8, value & 0xff];
const masked = (bytes: number[]) => bytes.map((byte, index) => byte ^ COOKIE[index]);

/** The Go SDK does not connect until its STUN server has answered, nor rtc-node if that is the media port. */
export async function startStun() {
  const socket = createSocket('udp4').on('message', (request, { address, port }) => {
    if (request.length < HEADER_BYTES || request.readUInt16BE() !== BINDING_REQUEST) return;
    const value = [
      ...uint16(IPV4),
      ...masked(uint16(port)),
      ...masked(address.split('.').map(Number)),
    ];
    const attribute = [...uint16(MAPPED_ADDRESS), ...uint16(value.length), ...value];
    const transaction = request.subarray(4, HEADER_BYTES);
    const header = [...uint16(BINDING_SUCCESS), ...uint16(attribute.length), ...transaction];
    socket.send(Buffer.from([...header, ...attribute]), port, address);
  });
  await once(socket.bind(0, LOOPBACK).unref(), 'listening');
  return `${LOOPBACK}:${socket.address().port}`;
}
