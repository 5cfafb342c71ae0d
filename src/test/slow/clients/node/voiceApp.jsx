// A voice assistant written for upstream. `seamlessReconnect` is all that it takes from the fork.
import {
  RoomAudioRenderer,
  SessionProvider,
  useAgent,
  useChat,
  useSession,
  useTranscriptions,
} from '@livekit/components-react';
import { ExternalE2EEKeyProvider, Room, TokenSource } from 'livekit-client';
import { useEffect } from 'react';
import { createRoot } from 'react-dom/client';

function Call({ session }) {
  const agent = useAgent();
  const { send } = useChat();
  const transcriptions = useTranscriptions();

  useEffect(() => {
    if (agent.state === 'failed') session.end();
  }, [agent.state]);

  return (
    <>
      <p id="connection">{session.connectionState}</p>
      <p id="agent">{agent.state}</p>
      <ol>
        {transcriptions.map(({ streamInfo, text }) => (
          <li key={streamInfo.id}>{text}</li>
        ))}
      </ol>
      <form action={(form) => void send(form.get('line'))}>
        <input name="line" />
      </form>
      <RoomAudioRenderer />
    </>
  );
}

function App({ room, tokenSource }) {
  const session = useSession(tokenSource, { room });
  useEffect(() => {
    session.start({ roomConnectOptions: { rtcConfig: { iceServers: [] } } });
  }, []);

  return (
    <SessionProvider session={session}>
      <Call session={session} />
    </SessionProvider>
  );
}

export async function start({ serverUrl, participantToken, key, workerUrl }) {
  const encryption = key && {
    keyProvider: new ExternalE2EEKeyProvider(),
    worker: new Worker(workerUrl),
  };
  const room = new Room({ seamlessReconnect: true, encryption });
  if (key) {
    await encryption.keyProvider.setKey(key);
    await room.setE2EEEnabled(true);
  }
  const tokenSource = TokenSource.literal({ serverUrl, participantToken });
  createRoot(document.body).render(<App room={room} tokenSource={tokenSource} />);
  return room;
}
