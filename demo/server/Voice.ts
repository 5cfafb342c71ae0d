import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { WASI } from 'node:wasi';

export const SAMPLE_RATE = 16_000;
const WAV_HEADER_BYTES = 44;

/** Turns text into mono samples with Flite, a speech synthesizer that runs here as WebAssembly. */
export class Voice {
  private readonly flite: WebAssembly.Module;
  private readonly known = new Map<string, Int16Array>();

  constructor(wasmPath: string) {
    this.flite = new WebAssembly.Module(readFileSync(wasmPath));
  }

  samplesOf(text: string) {
    const samples = this.known.get(text) ?? this.synthesize(text);
    this.known.set(text, samples);
    return samples;
  }

  /** Flite is a command-line program, so it runs once for each text and writes a file. */
  private synthesize(text: string) {
    const folder = mkdtempSync(join(tmpdir(), 'livekit-voice-'));
    try {
      const args = ['flite', '-voice', 'rms', '-t', text, '-o', 'line.wav'];
      const wasi = new WASI({ version: 'preview1', args, preopens: { '.': folder } });
      wasi.start(new WebAssembly.Instance(this.flite, { wasi_snapshot_preview1: wasi.wasiImport }));
      const pcm = readFileSync(join(folder, 'line.wav')).subarray(WAV_HEADER_BYTES);
      return new Int16Array(Uint8Array.from(pcm).buffer);
    } finally {
      rmSync(folder, { recursive: true });
    }
  }
}
