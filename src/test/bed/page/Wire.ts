/** Spies on the browser's own objects, below the SDK. Create it before the SDK loads. */
export class Wire {
  readonly connections: RTCPeerConnection[] = [];
  /** The channels that the page opened, oldest first. */
  readonly channels: RTCDataChannel[] = [];
  /** The channels that the server opened, oldest first. */
  readonly serverChannels: RTCDataChannel[] = [];
  readonly sockets: WebSocket[] = [];

  /** What reliable channels took and gave since {@link record}. */
  readonly written: Uint8Array[] = [];
  readonly read: Uint8Array[] = [];

  private loses?: (packet: Uint8Array) => boolean;
  private recording = false;

  constructor() {
    const { sockets } = this;
    window.WebSocket = new Proxy(WebSocket, {
      construct(target, args) {
        sockets.push(Reflect.construct(target, args));
        return sockets[sockets.length - 1];
      },
    });
    window.RTCPeerConnection = new Proxy(RTCPeerConnection, {
      construct: (target, args) => this.watchConnection(Reflect.construct(target, args)),
    });
  }

  /** The channel on which the page now sends reliable data. */
  get reliable() {
    return this.channels.filter(isReliable).pop()!;
  }

  /** Starts to fill `written` and `read`. Until then, the spies add nothing to a message's cost. */
  record() {
    this.recording = true;
    const { written } = this;
    const send: (data: never) => void = RTCDataChannel.prototype.send;
    RTCDataChannel.prototype.send = function (data: unknown) {
      send.call(this, data as never);
      if (isReliable(this)) written.push(copy(data as BufferSource));
    };
  }

  /** Hides the incoming reliable packets that `loses` picks, as if the server had dropped them. */
  loseIncoming(loses?: (packet: Uint8Array) => boolean) {
    this.loses = loses;
  }

  /** Hands the SDK a reliable packet as if the server had forwarded it. */
  injectPacket(bytes: ArrayLike<number>) {
    const channel = this.serverChannels.filter(isReliable).pop() ?? this.reliable;
    channel.dispatchEvent(new MessageEvent('message', { data: Uint8Array.from(bytes).buffer }));
  }

  /** Hands the SDK a signal response as if the server had sent it. */
  injectSignal(bytes: ArrayLike<number>) {
    const socket = this.sockets[this.sockets.length - 1];
    socket.dispatchEvent(new MessageEvent('message', { data: Uint8Array.from(bytes).buffer }));
  }

  private watchConnection(connection: RTCPeerConnection) {
    this.connections.push(connection);
    connection.createDataChannel = (...args) => {
      const channel = RTCPeerConnection.prototype.createDataChannel.apply(connection, args);
      this.channels.push(this.watchChannel(channel));
      return channel;
    };
    connection.addEventListener('datachannel', ({ channel }) => {
      this.serverChannels.push(this.watchChannel(channel));
    });
    return connection;
  }

  private watchChannel(channel: RTCDataChannel) {
    if (!isReliable(channel)) return channel;
    channel.addEventListener('message', (event) => {
      if (this.loses?.(copy(event.data))) event.stopImmediatePropagation();
      else if (this.recording) this.read.push(copy(event.data));
    });
    return channel;
  }
}

function isReliable(channel: RTCDataChannel) {
  return channel.label === '_reliable';
}

function copy(data: BufferSource) {
  return ArrayBuffer.isView(data)
    ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength).slice()
    : new Uint8Array(data).slice();
}
