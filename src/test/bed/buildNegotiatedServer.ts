import { spawnSync } from 'node:child_process';
import {
  mkdirSync,
  mkdtempSync,
  readFileSync,
  readdirSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { SetupError, install } from './programs';

/** On a single peer connection, a client of protocol 18 expects channels with these fixed ids. */
const OPEN_CHANNELS = `
if params.ProtocolVersion >= 18 && params.UseSinglePeerConnection {
	for index, label := range []string{ReliableDataChannel, LossyDataChannel, DataTrackDataChannel} {
		id, agreed, inOrder := uint16(100+index), true, label == ReliableDataChannel
		settings := webrtc.DataChannelInit{ID: &id, Negotiated: &agreed, Ordered: &inOrder}
		if !inOrder {
			settings.MaxRetransmits = new(uint16)
		}
		if err := publisher.CreateDataChannel(label, &settings); err != nil {
			return nil, err
		}
	}
}
`;

/** Builds a copy of `module`, a server of protocol 17, that negotiates its data channels. */
export function buildNegotiatedServer(go: string, module: string, binary: string) {
  const copy = mkdtempSync(join(tmpdir(), 'livekit-server-'));
  try {
    const download = spawnSync(go, ['mod', 'download', '-json', module], { cwd: copy });
    if (download.status !== 0) {
      console.error(`${download.stdout}${download.stderr}`);
      return false;
    }
    copyWritable(JSON.parse(`${download.stdout}`).Dir, copy);
    const edit = (file: string, old: string, replacement: string) => {
      const source = readFileSync(join(copy, file), 'utf8');
      if (!source.includes(old)) throw new SetupError(`${file} of ${module} has no "${old}".`);
      writeFileSync(join(copy, file), source.replace(old, replacement));
    };
    edit('pkg/rtc/types/protocol_version.go', 'CurrentProtocol = 17', 'CurrentProtocol = 18');
    edit('pkg/rtc/transportmanager.go', 't.publisher = publisher', `$&${OPEN_CHANNELS}`);
    const build = ['build', '-C', copy, '-buildvcs=false', '-o', binary, './cmd/server'];
    return install(go, build, { CGO_ENABLED: '0' });
  } finally {
    rmSync(copy, { recursive: true });
  }
}

/** Go's module cache is read-only, and `cpSync` would keep it so. */
function copyWritable(from: string, to: string) {
  for (const name of readdirSync(from, { recursive: true, encoding: 'utf8' })) {
    if (statSync(join(from, name)).isDirectory()) mkdirSync(join(to, name), { recursive: true });
    else writeFileSync(join(to, name), readFileSync(join(from, name)));
  }
}
