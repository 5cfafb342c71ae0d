// A voice assistant written for upstream.
import {
  RoomAudioRenderer,
  SessionProvider,
  useAgent,
  useRpc,
  useSession,
  useSessionMessages,
  useTranscriptions,
} from '@livekit/components-react';
import { ExternalE2EEKeyProvider, Room, TokenSource, serializers } from 'livekit-client';
import { useEffect, useState } from 'react';
import { createRoot } from 'react-dom/client';
// ../VoiceApp.ts takes it from docs/agents.md.
import { TypedLines } from './node_modules/TypedLines.jsx';

function Call({ session }) {
  const agent = useAgent();
  const { messages } = useSessionMessages();
  const [runs, setRuns] = useState(0);
  const tool = async () => (setRuns((runs) => runs + 1), `run ${runs + 1}`);
  useRpc('tool', tool, { serializer: serializers.raw() });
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
      {messages.map(({ id, message }) => (
        <p key={id} className="message">
          {message.trim()}
        </p>
      ))}
      <p id="runs">{runs}</p>
      <TypedLines />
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
  const room = new Room({ encryption });
  if (key) {
    await encryption.keyProvider.setKey(key);
    await room.setE2EEEnabled(true);
  }
  const tokenSource = TokenSource.literal({ serverUrl, participantToken });
  createRoot(document.body).render(<App room={room} tokenSource={tokenSource} />);
  return room;
}
