// An app written for upstream: it uses nothing that the fork adds.
import {
  Chat,
  LiveKitRoom,
  useConnectionState,
  useDataChannel,
  useLocalParticipant,
} from '@livekit/components-react';
import { ConnectionState } from 'livekit-client';
import { useEffect, useRef, useState } from 'react';
import { createRoot } from 'react-dom/client';

const query = new URLSearchParams(location.search);
const connectOptions = { rtcConfig: { iceServers: [] } };

/** Waves and says hello the moment the room connects, and lists who else waved. */
function Greetings() {
  const state = useConnectionState();
  const { localParticipant } = useLocalParticipant();
  const [wavers, setWavers] = useState<string[]>([]);
  const { send } = useDataChannel('wave', ({ from }) =>
    setWavers((earlier) => [...earlier, from?.identity ?? 'somebody']),
  );
  const greeted = useRef(false);

  useEffect(() => {
    if (state !== ConnectionState.Connected || greeted.current) return;
    greeted.current = true;
    send(new Uint8Array(1), { reliable: true });
    localParticipant.sendText('hello', { topic: 'lk.chat' });
  }, [state, send, localParticipant]);

  return (
    <>
      <p id="state">{state}</p>
      <p id="wavers">{wavers.join()}</p>
    </>
  );
}

createRoot(document.getElementById('root')!).render(
  <LiveKitRoom
    serverUrl={query.get('url')!}
    token={query.get('token')!}
    connectOptions={connectOptions}
  >
    <Greetings />
    <Chat />
  </LiveKitRoom>,
);
