// Mocha for the suite that runs native SDKs. They bind every interface, so they get a network of their
// own where the system can make one. Elsewhere they still talk only to a server on loopback.
import { spawnSync } from 'node:child_process';
import { canIsolate, runMochaIsolated } from '../src/test/slow/clients/isolate';

const args = process.argv.slice(2);
const mocha = ['node_modules/mocha/bin/mocha.js', ...args];
const status = canIsolate()
  ? runMochaIsolated(args)
  : spawnSync(process.execPath, mocha, { stdio: 'inherit' }).status;
process.exitCode = status ?? 1;
