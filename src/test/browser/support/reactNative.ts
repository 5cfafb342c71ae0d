import type { PeerOptions } from '../../bed';

/**
 * Data channels as react-native-webrtc has them: `bufferedAmount` is the size of the last piece
 * that drained. It says nothing of the backlog, and never returns to 0.
 */
export const REACT_NATIVE: PeerOptions = {
  beforeSdk() {
    const { prototype } = RTCDataChannel;
    const backlog = Object.getOwnPropertyDescriptor(prototype, 'bufferedAmount')!.get!;
    const send: (data: never) => void = prototype.send;
    const ledgers = new Map<RTCDataChannel, { lastSent: number; piece: number }>();

    Object.defineProperty(prototype, 'bufferedAmount', {
      get() {
        return ledgers.get(this)?.piece ?? 0;
      },
    });
    prototype.send = function (data: any) {
      send.call(this, data as never);
      ledgers.set(this, { lastSent: data.byteLength, piece: this.bufferedAmount });
    };
    // At worst, the native side says nothing until the whole backlog has gone.
    setInterval(() => {
      for (const [channel, { lastSent }] of ledgers) {
        if (lastSent === 0 || backlog.call(channel) > 0) continue;
        ledgers.set(channel, { lastSent: 0, piece: lastSent });
        if (lastSent < channel.bufferedAmountLowThreshold) {
          channel.dispatchEvent(new Event('bufferedamountlow'));
        }
      }
    }, 10);
  },
};
