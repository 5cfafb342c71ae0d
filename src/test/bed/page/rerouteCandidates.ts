/**
 * Makes the page's peer connections dial a link's relay in place of the server. In a page with
 * several links, pass a function that picks the relay port for a connection.
 */
export function rerouteCandidates(
  serverPort: number,
  relayPort: number | ((connection: RTCPeerConnection) => number),
) {
  const serverCandidate = new RegExp(`(candidate:(?:\\S+ ){5})${serverPort}\\b`, 'g');
  const reroute = (text: string | undefined, connection: RTCPeerConnection) => {
    const port = typeof relayPort === 'number' ? relayPort : relayPort(connection);
    return text?.replace(serverCandidate, (_, head) => head + port);
  };
  const prototype: {
    addIceCandidate(candidate?: RTCIceCandidateInit | null): Promise<void>;
    setRemoteDescription(description: RTCSessionDescriptionInit): Promise<void>;
  } = RTCPeerConnection.prototype;
  const { addIceCandidate, setRemoteDescription } = prototype;

  prototype.addIceCandidate = function (this: RTCPeerConnection, init) {
    if (!init) return addIceCandidate.call(this, init);
    const { sdpMid, sdpMLineIndex, usernameFragment } = init;
    const candidate = reroute(init.candidate, this);
    return addIceCandidate.call(this, { candidate, sdpMid, sdpMLineIndex, usernameFragment });
  };
  prototype.setRemoteDescription = function (this: RTCPeerConnection, { type, sdp }) {
    return setRemoteDescription.call(this, { type, sdp: reroute(sdp, this) });
  };
}
